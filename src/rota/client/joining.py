"""Applying for this machine to join a server: by calling it, or through a shared folder."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from rota.client import wire
from rota.client.api import Client
from rota.client.connection import Connection
from rota.model.errors import InputError, Origin
from rota.model.mailbox import Admission, Application, mailbox_name
from rota.runner import errands, scratch
from rota.runner.relay import folder
from rota.runner.relay.https import HttpsMailbox
from rota.runner.relay.mailbox import Mailbox
from rota.runner.relay.messages import Callback, Terms

_LOOK_S = 0.1
_WORTH_A_WORD_S = 3

Membership = tuple[Admission, Mailbox, Terms]


@contextmanager
def by_calling(connection: Connection, application: Application) -> Iterator[Membership]:
    if isinstance(route := connection.route, wire.Tunnel):
        raise InputError(
            "a machine cannot join by ssh://.",
            "Use the server's https:// address and a token, or --dir.",
            Origin("ROTA_SERVER"),
        )
    admission = Client(connection).post(Admission, "/v1/runners", application)
    callback = Callback(server=route.name, token=admission.token)
    mailbox = HttpsMailbox(callback)
    try:
        yield admission, mailbox, Terms(beat_s=admission.beat_s, callback=callback)
    finally:
        mailbox.close()


@contextmanager
def by_folder(
    root: str, application: Application, say: Callable[[str], None]
) -> Iterator[Membership]:
    path = f"{os.path.abspath(root)}/mail/{mailbox_name(application)}"
    try:
        os.mkdir(path, 0o700)
        errands.Write(f"{path}/{folder.APPLICATION}", msgspec.json.encode(application)).perform()
    except OSError as error:
        raise InputError(
            f"cannot leave a mailbox in {root}/mail: {error.strerror}.",
            'Name the `dir` of a provider with engine = "runner", as the account of its server, '
            "once that has started.",
            Origin("--dir"),
        ) from None
    try:
        admission = _answer(path, lambda: say(f"Waiting for a server to look in {root}."))
    except BaseException:
        scratch.remove(path)
        raise
    yield admission, folder.FolderMailbox(path), Terms(beat_s=admission.beat_s)


def _answer(path: str, on_delay: Callable[[], None]) -> Admission:
    waited = 0
    # Listing the folder makes NFS look again.
    while not {folder.TERMS, folder.REFUSAL} & (names := set(os.listdir(path))):
        time.sleep(_LOOK_S)
        if (waited := waited + 1) == round(_WORTH_A_WORD_S / _LOOK_S):
            on_delay()
    if folder.REFUSAL in names:
        cause, _, mend = errands.Read(f"{path}/{folder.REFUSAL}").perform().decode().partition("\n")
        raise InputError(cause, mend)
    return msgspec.convert(folder.claim(path), Admission)
