"""What a rules file says about one job: each step's blocks, and its chain."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from rota.model.draft import Block, Chain, JobDraft, Layer, Overrides, Rule, Rules, Setting
from rota.planning.chains import Shape, assign_chains
from rota.planning.layers import settle_step
from rota.planning.rule_checks import RuleChecks, workflows_of


class Ruled(NamedTuple):
    settings: dict[str, Layer]
    chains: dict[str, Chain]
    warnings: list[str]
    remarks: list[str]


def apply_rules(
    rules: Rules, draft: JobDraft, overrides: Overrides, places: Mapping[str, Layer], shape: Shape
) -> Ruled:
    """Settle the steps, with the rules among their layers."""
    workflow = _job_workflow(rules, draft, overrides)
    parse = cache(Rule.parse)
    named = {
        step: parse(place["rule"].value if "rule" in place else step, workflow)
        for step, place in places.items()
    }
    steps: dict[Rule, list[str]] = {}
    for name, rule in named.items():
        steps.setdefault(rule, []).append(name)
    chains = [_qualified(chain, workflow) for chain in rules.chains]
    checks = RuleChecks(rules._replace(chains=chains), named, shape.after)
    warnings = [*rules.warnings, *checks.warnings()]
    listed = [[step for rule in chain.tasks for step in steps.get(rule, ())] for chain in chains]
    chain_of = assign_chains(chains, listed, shape)
    layers: dict[tuple[Rule, int], list[list[Layer]]] = {}
    settled = {}
    for step in draft.steps:
        rule, chain = named[step.name], chain_of.get(step.name)
        if (key := (rule, id(chain))) not in layers:
            sides = _blocks(rules, rule, chain)
            warnings += [said for side in sides for block in side for said in block.warnings]
            layers[key] = [[block.layer for block in side] for side in sides]
        settled[step.name] = settle_step(draft, step, overrides, *layers[key])
    return Ruled(settled, chain_of, warnings, list(checks.unused()))


def _blocks(rules: Rules, rule: Rule, chain: Chain | None) -> tuple[list[Block], list[Block]]:
    """Those that beat the job file, and the rest, the strongest first."""
    above = [chain.block] if chain else []
    if rule in rules.tasks:
        above.append(rules.tasks[rule][0])
    if rule in rules.skipped:
        above.append(Block({"skip": Setting(True, rules.skipped[rule])}, []))
    return above, [*rules.workflows.get(rule.workflow, ()), *rules.defaults]


def _job_workflow(rules: Rules, draft: JobDraft, overrides: Overrides) -> str:
    """The job's name. Labelling one run with `--name` must not cost it its rules."""
    label = overrides.job.get("name")
    if label and label.value in workflows_of(rules):
        return str(label.value)
    return str(draft.settings["name"].value)


def _qualified(chain: Chain, workflow: str) -> Chain:
    tasks = {Rule(rule.workflow or workflow, rule.task): at for rule, at in chain.tasks.items()}
    return chain._replace(tasks=tasks, workflow=chain.workflow or workflow)
