"""HTTP calls to Nomad, over one connection.

Over ssh this file is run as a program on the far side, so it keeps to Python 3.9's own library.
It follows no redirect and uses no proxy: the token goes to the address given, or nowhere.
"""

from __future__ import annotations

import http.client
import json
import os
import ssl
import sys
from typing import Any
from urllib.parse import urlencode, urlsplit

NO_ANSWER = 0
"""In place of an HTTP status."""


def exchange(site: dict[str, Any], calls: list[list[Any]]) -> list[tuple[int, str]]:
    """The status and text for each method, path, query and body, up to the first with no answer.

    What `site` leaves open comes from the variables that Nomad's own command reads.
    """
    address, token, namespace, region = (
        site.get(name) or os.environ.get(f"NOMAD_{name.upper()}", "")
        for name in ("addr", "token", "namespace", "region")
    )
    headers = {"X-Nomad-Token": token} if token else {}
    scope = {name: text for name, text in (("namespace", namespace), ("region", region)) if text}
    if not (token.isascii() and token.isprintable()):
        return [(NO_ANSWER, "The token for Nomad is not one line of plain text.")]
    replies: list[tuple[int, str]] = []
    try:
        connection, base = _connect(address, site.get("authority"), site["timeout_s"])
        try:
            for method, path, query, body in calls:
                target = f"{base}/v1/{path}?{urlencode({**scope, **query})}"
                connection.request(method, target, body and body.encode(), headers)
                reply = connection.getresponse()
                replies.append((reply.status, reply.read().decode(errors="replace")))
        finally:
            connection.close()
    except (OSError, TypeError, ValueError, http.client.HTTPException) as error:
        replies.append((NO_ANSWER, f"No answer from Nomad at {address!r}: {error}"))
    return replies


def _connect(
    address: str, authority: str | None, timeout_s: float
) -> tuple[http.client.HTTPConnection, str]:
    url = urlsplit(address)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError('give the provider an address, such as "http://nomad.example:4646"')
    base = url.path.rstrip("/")
    if url.scheme == "http":
        return http.client.HTTPConnection(url.hostname, url.port, timeout_s), base
    variable = os.environ.get
    cafile = None if authority else variable("NOMAD_CACERT") or None
    trust = ssl.create_default_context(cafile=cafile, cadata=authority)
    if certificate := variable("NOMAD_CLIENT_CERT"):
        trust.load_cert_chain(certificate, variable("NOMAD_CLIENT_KEY") or None)
    return http.client.HTTPSConnection(
        url.hostname, url.port, timeout=timeout_s, context=trust
    ), base


if __name__ == "__main__":
    json.dump(exchange(*json.load(sys.stdin)), sys.stdout)
