"""The routes about providers, as typed calls."""

from collections.abc import Sequence

from rota.client.api import Client
from rota.model.errors import NotFoundError, suggest
from rota.model.provider_views import Check, ProviderView


def providers(
    client: Client, names: Sequence[str] = (), *, fresh: bool = False
) -> list[ProviderView]:
    """Those that are named, or all. With `fresh`, the server asks their engines first."""
    query = [("fresh", "true"), *(("name", name) for name in names)] if fresh else []
    views = client.get(list[ProviderView], "/v1/providers", query)
    known = {view.name: view for view in views}
    for name in names:
        if name not in known:
            mend = suggest(name, known, "`rota providers` lists them.")
            raise NotFoundError(f'no provider is named "{name}".', mend)
    return [known[name] for name in names or known]


def checks(client: Client, name: str) -> list[Check]:
    return client.get(list[Check], "/v1/providers/checks", [("name", name)])
