"""Nomad's constraints and affinities, as ClassAd expressions about a machine."""

import re
from collections.abc import Iterable

from rota import classad
from rota.formats import nodes
from rota.formats.nomad.stanza import Stanza

_ARCH = (
    'toLower(TARGET.Arch == "X86_64" ? "amd64" : TARGET.Arch == "AARCH64" ? "arm64" : TARGET.Arch)'
)
_ATTRIBUTES = {
    "attr.kernel.name": "toLower(TARGET.OpSys)",
    "attr.kernel.arch": "toLower(TARGET.Arch)",
    "attr.cpu.arch": _ARCH,
    "attr.cpu.numcores": "TARGET.Cpus",
    "attr.memory.totalbytes": "(TARGET.Memory * 1048576)",
    "attr.os.name": "toLower(TARGET.OpSysName)",
    "attr.unique.hostname": "TARGET.Machine",
    "node.unique.name": "TARGET.Machine",
    "node.class": "TARGET.NodeClass",
    "node.datacenter": "TARGET.Datacenter",
    "node.pool": "TARGET.NodePool",
}
_OF_THE_CLUSTER = re.compile(r"\$\{attr\.(nomad|consul|vault|driver|plugins|os\.signals)\b")
"""What Nomad itself needs of a node. It adds many of these to a job that it has accepted."""
_FORMS = {
    **dict.fromkeys(("=", "==", "is"), "string({0}) =?= string({1})"),
    **dict.fromkeys(("!=", "not"), "string({0}) =!= string({1})"),
    **dict.fromkeys(
        ("set_contains", "set_contains_all"), 'stringListSubsetMatch({1}, string({0}), ", ")'
    ),
    "set_contains_any": 'stringListsIntersect({1}, string({0}), ", ")',
    "regexp": "regexp({1}, string({0}))",
    "is_set": "!isUndefined({0})",
    "is_not_set": "isUndefined({0})",
}
_ORDERS = ("<", "<=", ">", ">=")
_VERSION = re.compile(r"\s*(~>|[<>!]?=|[<>])?\s*v?([0-9]+(?:\.[0-9]+)*)\s*")
_REMOVE = "Remove it, or give --requires in its place."


def requirements(constraints: Iterable[Stanza], copies: int) -> list[str]:
    tests = []
    for constraint in constraints:
        if (operand := constraint.text("Operand")).startswith("distinct_"):
            if copies > 1 and constraint.text("RTarget") != "false":
                cause = f'"{operand}" cannot be honoured: tasks may share a machine.'
                constraint.source.refuse(cause, "Remove it.", constraint.origin)
        elif _OF_THE_CLUSTER.match(constraint.text("LTarget")):
            constraint.source.ignore(f"the constraint {_shown(constraint)}", constraint.origin)
        elif (test := _test(constraint)) is not None:
            tests.append(test)
        else:
            cause = f"the constraint {_shown(constraint)} cannot be tested."
            constraint.source.refuse(cause, _REMOVE, constraint.origin)
    return list(dict.fromkeys(tests))


def preferences(affinities: Iterable[Stanza]) -> list[str]:
    terms = []
    for affinity in affinities:
        weight = nodes.whole(found, -100, 100) if (found := affinity.get("Weight")) else 50
        if (test := _test(affinity)) is None:
            affinity.source.ignore(f"the affinity {_shown(affinity)}", affinity.origin)
        else:
            terms.append(f"(({test}) =?= true ? {weight} : 0)")
    return terms


def _shown(stanza: Stanza) -> str:
    words = (stanza.text(key) for key in ("LTarget", "Operand", "RTarget"))
    return f'"{" ".join(filter(None, words))[:100]}"'


def _test(stanza: Stanza) -> str | None:
    operand, wanted = stanza.text("Operand", "="), stanza.text("RTarget")
    left, right = _side(stanza.text("LTarget")), _side(wanted)
    if left is None or right is None:
        return None
    if operand in _FORMS:
        return _FORMS[operand].format(left, right)
    if operand in _ORDERS:
        if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", wanted):
            return f"real({left}) {operand} real({right})"
        return f"strcmp({left}, {right}) {operand} 0"
    return _versions(left, wanted) if operand in ("version", "semver") else None


def _side(written: str) -> str | None:
    if not (found := re.fullmatch(r"\$\{(.*)\}", written)):
        return classad.format_value(written)
    own = re.sub(r"[.-]", "_", found[1].removeprefix("meta."))
    if found[1].startswith("meta.") and classad.is_name(own):
        return f"TARGET.{own}"
    return _ATTRIBUTES.get(found[1])


def _versions(version: str, wanted: str) -> str | None:
    tests = []
    for part in wanted.split(","):
        if not (found := _VERSION.fullmatch(part)):
            return None
        operator = {None: "==", "=": "==", "~>": ">="}.get(found[1], found[1])
        tests.append(f'versioncmp(string({version}), "{found[2]}") {operator} 0')
        if found[1] == "~>" and (kept := found[2].rpartition(".")[0]):
            tests.append(f'substr(string({version}), 0, {len(kept) + 1}) == "{kept}."')
    return " && ".join(tests)
