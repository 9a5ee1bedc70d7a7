"""The list of jobs, undecoded. Workflow tools poll for it, so it is had without msgspec."""

from collections.abc import Sequence

from rota.client.connection import Connection


def encoded_jobs(
    connection: Connection,
    ids: Sequence[str],
    states: Sequence[str],
    limit: int | None,
    *,
    steps: bool,
    namespace: str | None = None,
) -> bytes:
    """A JSON list of `JobView`. With no ids: the unfinished, and the latest `limit` others."""
    query = [
        *(("id", text) for text in ids),
        *(("state", state) for state in states),
        ("limit", limit),
        ("namespace", namespace),
        ("steps", "true" if steps else None),
    ]
    return connection.send("/v1/jobs", query)
