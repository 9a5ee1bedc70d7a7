"""What a rules file says about one job: each step's blocks, and its chain."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from rota.model.draft import Block, Chain, JobDraft, Layer, Overrides, Rule, Rules, Setting
from rota.planning.chains import Shape, assign_chains
from rota.planning.rule_checks import RuleChecks, workflows_of


class Ruled(NamedTuple):
    layers: dict[str, list[list[Layer]]]
    """By step. Steps that have the same blocks share one list."""
    chains: dict[str, Chain]
    warnings: list[str]
    remarks: list[str]


def apply_rules(
    rules: Rules, draft: JobDraft, overrides: Overrides, places: Mapping[str, Layer], shape: Shape
) -> Ruled:
    """`places` has an entry for every step."""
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
    alike: dict[tuple[tuple[int, ...], ...], list[list[Layer]]] = {}
    found = {}
    for step, rule in named.items():
        chain = chain_of.get(step)
        if (key := (rule, id(chain))) not in layers:
            sides = _blocks(rules, rule, chain)
            warnings += [said for side in sides for block in side for said in block.warnings]
            ruling = [[block.layer for block in side] for side in sides]
            layers[key] = alike.setdefault(tuple(tuple(map(id, side)) for side in ruling), ruling)
        found[step] = layers[key]
    return Ruled(found, chain_of, warnings, list(checks.unused()))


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
