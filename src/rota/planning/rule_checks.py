"""What in a rules file is wrong for one job, or goes unused by it."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from rota.model.draft import Chain, Rule, Rules
from rota.model.errors import InputError
from rota.model.job import Dependency
from rota.model.slips import Slips, slip_for


def workflows_of(rules: Rules) -> set[str]:
    listed = (rule for chain in rules.chains for rule in chain.tasks)
    return {*rules.workflows, *(rule.workflow for rule in (*rules.skipped, *listed))}


class RuleChecks:
    """`named` has each step's rule. The chains' tasks all have their workflows."""

    def __init__(
        self, rules: Rules, named: Mapping[str, Rule], after: Mapping[str, list[Dependency]]
    ) -> None:
        self._rules = rules
        self._named = named
        self._after = after
        self._ours = set(named.values())
        self._workflows = {rule.workflow for rule in self._ours}

    def warnings(self) -> list[str]:
        """Raises InputError for what is worse."""
        return [*self._values(), *self._chain_names(), *self._block_names()]

    def unused(self) -> Iterator[str]:
        """What would be a warning on every run of some jobs, but explains a plan that surprises."""
        known = workflows_of(self._rules)
        if known and known.isdisjoint(self._workflows):
            yield (
                f"The rules are for {', '.join(sorted(known)[:10])}, and not for "
                f"{', '.join(sorted(self._workflows)[:10])}. "
                'Set the job\'s "name", or a step\'s "rule".'
            )
        for chain in self._rules.chains:
            if self._concerns_us(chain) and self._ours.isdisjoint(chain.tasks):
                yield f'{chain.origin}: chain "{chain.name}" lists no step of this job.'

    def _concerns_us(self, chain: Chain) -> bool:
        named = {rule.workflow for rule in chain.tasks} or {chain.workflow}
        return not self._workflows.isdisjoint(named)

    def _values(self) -> Iterator[str]:
        """A site's file serves many workflows, and a slip in one must not stop the others."""
        rules, ours = self._rules, self._workflows
        blocks = [
            *((block, True) for block in rules.defaults),
            *((block, name in ours) for name, some in rules.workflows.items() for block in some),
            *((block, rule.workflow in ours) for rule, (block, _) in rules.tasks.items()),
            *((chain.block, self._concerns_us(chain)) for chain in rules.chains),
        ]
        for block, matters in blocks:
            if block.error and matters:
                raise block.error
            if block.error:
                yield f"{block.error.origin}: {block.error.cause} This job does not use that block."

    def _chain_names(self) -> Iterator[str]:
        """A job may hold only part of a workflow, so an absent task is wrong only if it is a slip.

        In a chain that has no step of the job, even a near name may well be another job's.
        """
        for chain in self._rules.chains:
            in_use = not self._ours.isdisjoint(chain.tasks)
            for rule, origin in chain.tasks.items():
                if rule in self._ours or self._is_known(rule):
                    continue
                cause = f'chain "{chain.name}" lists "{rule}", but no step has that rule.'
                meant = self._slip_for(rule, chain.tasks)
                if in_use and rule.workflow in self._workflows:
                    if meant := meant or self._other_form(rule, chain):
                        raise InputError(cause, f'Did you mean "{meant.task}"?', origin)
                    yield f"{origin}: {cause} The chain goes on without it."
                elif meant:
                    yield f'{origin}: {cause} Did you mean "{meant}"?'

    def _block_names(self) -> Iterator[str]:
        for rule, (_, origin) in self._rules.tasks.items():
            if rule in self._ours:
                continue
            meant: object = self._slip_for(rule, self._rules.tasks)
            if not meant and rule.workflow in self._workflows:
                meant = slip_for(rule.task, ("defaults", "chains"))
            if meant:
                yield f'{origin}: no step has the rule "{rule}". Did you mean "{meant}"?'

    def _is_known(self, rule: Rule) -> bool:
        return rule in self._rules.tasks or rule in self._rules.skipped

    def _slip_for(self, written: Rule, taken: Collection[Rule]) -> Rule | None:
        workflows, tasks = self._slips
        near = [
            *(Rule(written.workflow, task) for task in tasks.near(written.task)),
            *(Rule(workflow, written.task) for workflow in workflows.near(written.workflow)),
        ]
        return min((one for one in near if one in self._ours and one not in taken), default=None)

    def _other_form(self, written: Rule, chain: Chain) -> Rule | None:
        """A step next to the chain whose name is the same word, as `map` is for `mapping`."""
        beside = {other for rule in chain.tasks for other in self._neighbours.get(rule, ())}
        for rule in sorted(beside.difference(chain.tasks)):
            stem, longer = sorted((rule.task.lower(), written.task.lower()), key=len)
            alike = len(stem) > 2 and longer.startswith(stem) and longer[len(stem) :].isalpha()
            if alike and rule.workflow == written.workflow:
                return rule
        return None

    @cached_property
    def _slips(self) -> tuple[Slips, Slips]:
        return Slips(self._workflows), Slips({rule.task for rule in self._ours})

    @cached_property
    def _neighbours(self) -> dict[Rule, set[Rule]]:
        found: dict[Rule, set[Rule]] = {rule: set() for rule in self._ours}
        for step, rule in self._named.items():
            for on in self._after[step]:
                found[rule].add(self._named[on.step])
                found[self._named[on.step]].add(rule)
        return found
