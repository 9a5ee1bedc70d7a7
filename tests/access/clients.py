"""A client in the test's own process, which costs far less than a command."""

import pytest

from rota.client.api import Client
from rota.client.connection import Connection


def client(**env):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, str(value))
        return Client(Connection(may_start=False))
