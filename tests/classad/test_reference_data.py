"""Answers recorded from HTCondor's own library."""

import json

from rota.classad import describe, evaluate, match, parse, parse_ad, parse_ads
from tests.support.needs import shared


def records(name):
    return [json.loads(line) for line in shared(f"data/classads/{name}").read_text().splitlines()]


def ads(*names):
    return [ad for name in names for ad in parse_ads(shared(f"data/classads/{name}").read_text())]


def test_every_recorded_case_agrees():
    cases = records("cases.jsonl")
    wrong = []
    for case in cases:
        found = describe(parse(case["expr"]), parse_ad(case["my"]), parse_ad(case["target"]), now=0)
        if found != {"type": case["type"], "value": case["value"]}:
            wrong.append((case["expr"], found, case["type"], case["value"]))
    assert len(cases) == 1000
    assert wrong == []


def test_every_recorded_match_agrees():
    machines = {}
    for ad in ads("ospool-machines.ads", "desktop-machines.ads"):
        machines.setdefault(evaluate(parse("Name"), ad, now=0), ad)
    jobs = {
        evaluate(parse('SubmitFile ?: "ce-job.ad"'), ad, now=0): ad
        for ad in ads("submitted-jobs.ads", "ce-job.ad")
    }

    def answer(name, my, target, now):
        found = describe(parse(f"MY.{name}"), my, target, now=now)
        return found["type"] if found["value"] is None else found["value"]

    pairs = records("matches.jsonl")
    for pair in pairs:
        machine, job, now = machines[pair["machine"]], jobs[pair["job"]], pair["now"]
        assert pair == pair | {
            "machine_start": answer("START", machine, job, now),
            "machine_requirements": answer("Requirements", machine, job, now),
            "machine_rank": answer("Rank", machine, job, now),
            "job_requirements": answer("Requirements", job, machine, now),
            "match": match(job, machine, now=now).matched,
        }
    assert len(pairs) == 348


def test_real_ads_survive_both_syntaxes():
    for ad in ads("ospool-machines.ads", "submitted-jobs.ads", "ce-job.ad"):
        assert parse_ad(ad.to_old_text()) == ad
    assert parse_ad(str(ad)) == ad
