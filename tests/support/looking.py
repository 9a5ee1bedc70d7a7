"""Looking at a server from this process, which costs far less than a command does."""

import os
from unittest import mock

from rota.client.api import Client
from rota.client.connection import Connection
from rota.model.requests import Selection
from tests.support.waiting import until


def asking(question, what="the answer"):
    """`until`, with the patience that an engine needs."""
    return until(question, what, 120)


def client_of(rota):
    """It never starts the server."""
    with mock.patch.dict(os.environ, rota.env, clear=True):
        return Client(Connection(may_start=False))


def tasks_of(rota, *references):
    return list(client_of(rota).tasks(Selection(ids=list(map(str, references)))))


def stdout_of(rota, reference):
    """Of its first task's latest attempt, so far."""
    task = tasks_of(rota, reference)[0]
    if not task.attempts:
        return b""
    return client_of(rota).log_data(task.id, "stdout", task.attempts[-1].number, 0)
