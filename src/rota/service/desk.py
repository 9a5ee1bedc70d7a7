"""Everything that a client can ask of a service, in one place for the routes to call."""

from rota.model.home import Home
from rota.service.actions import Actions
from rota.service.analyses import Analyses
from rota.service.drains import Drains
from rota.service.hook_calls import HookCalls
from rota.service.logs import Logs
from rota.service.lookup import Lookup
from rota.service.peers.lending import Lending
from rota.service.reports import Reports
from rota.service.retention import Retention
from rota.service.service import Service
from rota.service.submissions import Submissions
from rota.service.tokens import Tokens
from rota.service.why.answers import Why


class Desk:
    def __init__(self, service: Service, hooks: HookCalls, home: Home, tokens: Tokens) -> None:
        self.service = service
        self.tokens = tokens
        self.lookup = Lookup(service)
        self.logs = Logs(service.store, home.logs)
        self.reports = Reports(service, self.lookup)
        self.drains = Drains(service)
        self.why = Why(service, self.logs)
        self.submissions = Submissions(service, self.lookup, hooks)
        self.lending = Lending(service, self.submissions, home, tokens)
        self.retention = Retention(service, self.logs, self.lending.open_jobs)
        self.actions = Actions(service, self.lookup, self.retention, hooks)
        self.analyses = Analyses(service, home)
