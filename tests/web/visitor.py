"""A client with a cookie jar and no browser, as a script would be."""

import ssl
import urllib.error
import urllib.request
from http.cookiejar import CookieJar
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    headers: object
    text: str


class Visitor:
    """It follows the address of a login, if it is given a whole one."""

    def __init__(self, url):
        self.base, _, code = url.partition("/login")
        self.jar = CookieJar()
        trusting = ssl.create_default_context()
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=trusting),
            urllib.request.HTTPCookieProcessor(self.jar),
        )
        self.first = self.get(f"/login{code}") if code else None

    def get(self, path, body=None, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        request = urllib.request.Request(self.base + path, body, named)
        try:
            reply = self._opener.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return Reply(reply.status, reply.headers, reply.read().decode())

    def post(self, path, body, **headers):
        usual = {"Origin": self.base, "Content_Type": "application/json"}
        return self.get(path, body.encode(), **(usual | headers))
