"""Who may use this server, and who may do everything on it."""

import grp
import os
import pwd
from collections.abc import Collection
from contextlib import suppress

from rota.model.access import AccessConfig, Caller, Kind, TokenRecord
from rota.model.errors import ForbiddenError
from rota.model.peers import PeerConfig
from rota.model.sharing import PEER_PREFIX
from rota.service.peers.lodging import Lodging


class Roster:
    """The system is asked each time, so a change to an account or a Unix group counts at once."""

    def __init__(
        self, config: AccessConfig, users: Collection[str], peers: Collection[PeerConfig] = ()
    ) -> None:
        """`users` are those who have a table of their own in the config."""
        self._config = config
        self._peers = peers
        self._uid = os.geteuid()
        self.owner = _name_of(self._uid) or str(self._uid)  # Containers often run with no name.
        named = [name for name in users if not name.startswith(PEER_PREFIX)]
        self.allowed = named if config.allow is None and self._uid else config.allow
        """None is every account of this machine."""

    def local(self, uid: int) -> Caller:
        """Root could become the server's account anyway."""
        if uid == self._uid or (uid == 0 and not self._config.shared):
            return Caller(name=self.owner, admin=True)
        if name := _name_of(uid):
            return Caller(name=name, admin=True) if uid == 0 else self.user(name)
        raise ForbiddenError(f"the server knows no account with the user id {uid}.")

    def bearer(self, token: TokenRecord) -> Caller:
        admin = token.kind is Kind.USER and self.user(token.name).admin
        name = PEER_PREFIX + token.name if token.kind is Kind.PEER else token.name
        return Caller(name=name, kind=token.kind, admin=admin, scope=token.scope, token=token.id)

    def user(self, name: str) -> Caller:
        if name == self.owner:
            return Caller(name=name, admin=True)
        if not self._config.shared:
            raise ForbiddenError(
                f"this server is for {self.owner} alone.",
                "To share it, set `shared = true` under [server] in its config.",
            )
        account = _account(name)
        if account is None and self._uid == 0:
            raise ForbiddenError(
                f"{name} has no account on the server's machine.",
                "A server that is root runs each user's tasks under that user's account.",
            )
        if account and account.pw_uid == self._uid == 0:
            raise ForbiddenError(f"{name} is another name for {self.owner}.")
        if any(peer.account == name and not Lodging.of(peer).sandbox for peer in self._peers):
            raise ForbiddenError(f"{name} is the account of a peer's guests, and no user.")
        admin = _is_among(name, account, self._config.admins)
        if admin or self.allowed is None or _is_among(name, account, self.allowed):
            return Caller(name=name, admin=admin)
        raise ForbiddenError(
            f"{name} may not use this server.",
            "An admin can add the name to `allow` in its config.",
        )


def _name_of(uid: int) -> str | None:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return None


def _account(name: str) -> pwd.struct_passwd | None:
    with suppress(KeyError):
        return pwd.getpwnam(name)
    return None


def _is_among(name: str, account: pwd.struct_passwd | None, entries: list[str]) -> bool:
    groups = [entry[1:] for entry in entries if entry.startswith("@")]
    if name in entries or account is None or not groups:
        return name in entries
    its = os.getgrouplist(name, account.pw_gid)
    for group in groups:
        with suppress(KeyError):
            if grp.getgrnam(group).gr_gid in its:
                return True
    return False
