"""Finding the provider and the mailbox that a runner's request is for."""

from typing import Protocol, runtime_checkable

from rota.model.access import Caller
from rota.model.errors import InputError, suggest
from rota.model.mailbox import Admission, Application
from rota.service.remote.calls import Counter
from rota.service.remote.joined import JoinedMachines
from rota.service.remote.office import PostOffice
from rota.service.service import Service


@runtime_checkable
class HasOffice(Protocol):
    office: PostOffice


async def join(service: Service, application: Application, caller: Caller) -> Admission:
    joinable = {n: p for n, p in service.providers.items() if isinstance(p, JoinedMachines)}
    if application.provider not in joinable or not service.config.provider(application.provider):
        mend = f'Those with engine = "runner" can be joined: {", ".join(joinable) or "none"}.'
        raise InputError(
            f'machines cannot join a provider named "{application.provider}".',
            suggest(application.provider, joinable, mend),
        )
    return await joinable[application.provider].admit(application, caller)


def mailbox_of(service: Service, caller: Caller) -> tuple[PostOffice, Counter] | None:
    """The one that the caller's token was made for, if it is still open."""
    name, _, mailbox = caller.scope.partition("/")
    provider = service.providers.get(name)
    if not isinstance(provider, HasOffice):
        return None
    counter = provider.office.counter(mailbox)
    return (provider.office, counter) if counter else None
