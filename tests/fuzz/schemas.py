"""Schemathesis's requests, valid and not. Only long campaigns need it installed."""

import json
from contextlib import suppress

import hypothesis
import schemathesis

from tests.fuzz.api import LEFT_OUT, hurried
from tests.fuzz.server import Request


def explore(campaign, seed, examples):
    schema = schemathesis.openapi.from_dict(campaign.description.document)
    for operation in campaign.description.operations.values():
        if operation.path not in LEFT_OUT:
            for mode in schemathesis.GenerationMode:
                cases = schema[operation.path][operation.method].as_strategy(generation_mode=mode)
                _send(campaign, operation, cases, seed, examples // 2)


def _send(campaign, operation, cases, seed, examples):
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases)
    def send(case):
        query = [
            (name, str(one))
            for name, value in (case.query or {}).items()
            for one in (value if isinstance(value, list) else [value])
            if name != "wait_s"
        ]
        body = None
        if "requestBody" in operation.details:
            body = hurried(json.dumps(case.body, default=repr))
        token = campaign.token_for(operation.path)
        request = Request(operation.method, case.formatted_path, tuple(query), body, token)
        campaign.judge("schemathesis", request, operation)

    # A route that takes nothing cannot be sent anything wrong.
    with suppress(hypothesis.errors.Unsatisfiable):
        send()
