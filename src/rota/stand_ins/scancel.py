"""It takes ids, -n, -u, --me and -t. Of signals it takes only those that end a job."""

import sys
from itertools import groupby

from rota.client.api import Client
from rota.model.errors import InputError
from rota.model.requests import Action, Selection, Verb
from rota.stand_ins import rows
from rota.stand_ins.options import Options

_OPTIONS = """n:name,jobname= u:user= me t:state= s:signal= M:clusters,cluster= Q:quiet v:verbose
b:batch f:full"""
_ENDING = ("KILL", "TERM", "9", "15")


def main(words: list[str]) -> int:
    options = Options(words, _OPTIONS)
    ids = [one for word in options.rest for one in word.split(",") if one]
    if not (ids or "me" in options or any(map(options.listed, ("name", "user", "state")))):
        raise InputError("No job identification provided")
    if options.last("signal", "KILL").upper().removeprefix("SIG") not in _ENDING:
        raise InputError(f"rota cannot send {options.last('signal')} to a job, only end it.")
    if step := next((one for one in ids if "." in one), None):
        raise InputError(f"{step} is a step, and rota can end only a whole job.")
    states = rows.states_named(options.listed("state")) or set(rows.UNENDED)
    client = Client()
    if ids:
        found = rows.named(client, ids)
    else:  # Another's jobs are cancelled only by their ids or their owner's name.
        jobs = [job for job in client.jobs(limit=0) if "user" in options or job.owner == rows.me()]
        found = rows.rows_of(client, jobs)
    doomed = [row for row in found if row.state in states and rows.matches(row.job, options)]
    selected = []
    for _, group in groupby(doomed, lambda row: row.job.id):
        its = list(group)
        whole = len(its) == its[0].job.tasks
        selected += [str(its[0].job.id)] if whole else [row.task.id for row in its]
    if selected:
        client.act(Verb.CANCEL, Action(selection=Selection(ids=selected)))
    elif "verbose" in options:
        print("scancel: error: No active jobs match", file=sys.stderr)
    return 0
