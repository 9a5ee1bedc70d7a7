"""What a rules file says about one job: each step's blocks, and its chain."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from rota.model.draft import Block, Chain, JobDraft, Layer, Overrides, Rule, Rules, Setting
from rota.model.errors import InputError
from rota.planning.chains import Shape, assign_chains
from rota.planning.layers import settle_step


class Ruled(NamedTuple):
    settings: dict[str, Layer]
    chains: dict[str, Chain]
    warnings: list[str]
    remarks: list[str]


def apply_rules(
    rules: Rules, draft: JobDraft, overrides: Overrides, unruled: Mapping[str, Layer], shape: Shape
) -> Ruled:
    """Settle the steps again, with the rules among their layers."""
    workflow = _job_workflow(rules, draft, overrides)
    named = {
        step: Rule.parse(settings["rule"].value if "rule" in settings else step, workflow)
        for step, settings in unruled.items()
    }
    steps: dict[Rule, list[str]] = {}
    for name, rule in named.items():
        steps.setdefault(rule, []).append(name)
    chains = [_qualified(chain, workflow) for chain in rules.chains]
    warnings = [
        *rules.warnings,
        *_check_names(rules, chains, steps),
        *_check_values(rules, chains, steps),
    ]
    listed = [[step for rule in chain.tasks for step in steps.get(rule, ())] for chain in chains]
    chain_of = assign_chains(chains, listed, shape)
    settled = {}
    for step in draft.steps:
        above, below = _blocks(rules, named[step.name], chain_of.get(step.name))
        warnings += [warning for block in (*above, *below) for warning in block.warnings]
        settled[step.name] = settle_step(
            draft, step, overrides, [one.layer for one in above], [one.layer for one in below]
        )
    return Ruled(settled, chain_of, warnings, list(_unused(rules, chains, steps)))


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
    if label and label.value in _workflows(rules, rules.chains):
        return str(label.value)
    return str(draft.settings["name"].value)


def _workflows(rules: Rules, chains: list[Chain]) -> set[str]:
    listed = (rule for chain in chains for rule in chain.tasks)
    return {*rules.workflows, *(rule.workflow for rule in (*rules.skipped, *listed))}


def _qualified(chain: Chain, workflow: str) -> Chain:
    tasks = {Rule(rule.workflow or workflow, rule.task): at for rule, at in chain.tasks.items()}
    return chain._replace(tasks=tasks)


def _check_values(rules: Rules, chains: list[Chain], ours: Collection[Rule]) -> Iterable[str]:
    """A site's file serves many workflows, and a slip in one must not stop the others."""
    workflows = {rule.workflow for rule in ours}
    blocks = [
        *((block, True) for block in rules.defaults),
        *((block, name in workflows) for name, some in rules.workflows.items() for block in some),
        *((block, rule.workflow in workflows) for rule, (block, _) in rules.tasks.items()),
        *((one.block, any(rule.workflow in workflows for rule in one.tasks)) for one in chains),
    ]
    for block, matters in blocks:
        if block.error and matters:
            raise block.error
        if block.error:
            yield f"{block.error.origin}: {block.error.cause} This job does not use that block."


def _check_names(rules: Rules, chains: list[Chain], ours: Collection[Rule]) -> Iterable[str]:
    """A job may hold only part of a workflow, so an absent task is wrong only if it is a slip."""
    workflows = {rule.workflow for rule in ours}
    for chain in chains:
        for rule, origin in chain.tasks.items():
            if rule in ours or rule in rules.tasks or rule in rules.skipped:
                continue
            cause = f'chain "{chain.name}" lists "{rule}", but no step has that rule.'
            meant = _slip_for(rule, (other for other in ours if other not in chain.tasks))
            if meant and rule.workflow in workflows:
                raise InputError(cause, f'Did you mean "{meant.task}"?', origin)
            if meant:
                yield f'{origin}: {cause} Did you mean "{meant}"?'
            elif rule.workflow in workflows and any(other in ours for other in chain.tasks):
                yield f"{origin}: {cause} The chain goes on without it."
    unruled = [rule for rule in ours if rule not in rules.tasks]
    for rule, (_, origin) in rules.tasks.items():
        if rule not in ours and (meant := _slip_for(rule, unruled)):
            yield f'{origin}: no step has the rule "{rule}". Did you mean "{meant}"?'


def _unused(rules: Rules, chains: list[Chain], ours: Collection[Rule]) -> Iterable[str]:
    """What would be a warning on every run of some jobs, but explains a plan that surprises."""
    workflows = {rule.workflow for rule in ours}
    known = _workflows(rules, chains)
    if known and known.isdisjoint(workflows):
        yield (
            f"The rules are for {', '.join(sorted(known)[:10])}, and not for "
            f'{", ".join(sorted(workflows)[:10])}. Set the job\'s "name", or a step\'s "rule".'
        )
    for chain in chains:
        concerns_us = any(rule.workflow in workflows for rule in chain.tasks)
        if concerns_us and not any(rule in ours for rule in chain.tasks):
            yield f'{chain.origin}: chain "{chain.name}" lists no step of this job.'


def _slip_for(written: Rule, candidates: Iterable[Rule]) -> Rule | None:
    near = (
        rule
        for rule in candidates
        if (rule.workflow == written.workflow and _is_slip(written.task, rule.task))
        or (rule.task == written.task and _is_slip(written.workflow, rule.workflow))
    )
    return min(near, default=None)


def _is_slip(written: str, name: str) -> bool:
    """Whether they differ in case, or by one letter that is added, lost, changed or swapped."""
    one, two = written.lower(), name.lower()
    if one == two:
        return True
    if len(two) < 3 or abs(len(one) - len(two)) > 1:
        return False
    if re.sub("[0-9]", "", one) == re.sub("[0-9]", "", two):  # As pass1 and pass2, or mutect2.
        return False
    at = next((at for at, (a, b) in enumerate(zip(one, two, strict=False)) if a != b), None)
    if at is None:
        return True
    one, two = one[at:], two[at:]
    return one[1:] in (two, two[1:]) or one == two[1:] or one[1::-1] + one[2:] == two
