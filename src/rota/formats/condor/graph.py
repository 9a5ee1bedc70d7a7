"""A DAG file, with all that it includes, splices and nests, as one list of nodes."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rota.formats.condor.dagman import Dagman
from rota.formats.condor.lines import Line, block, uncommented
from rota.formats.condor.nodes import Node, Stated, Words, read_numbers, read_script, read_variables
from rota.formats.condor.proc import joined
from rota.formats.condor.reading import Reading
from rota.formats.files import lookalike
from rota.model.errors import InputError, Origin, suggest
from rota.model.limits import MAX_NUMBER, MAX_STEPS

_MOST_EDGES = 2500
"""From one PARENT line. More go through a node that does nothing."""
_USAGE = {
    **{key: f"{key} NAME FILE [DIR FOLDER] [NOOP] [DONE]" for key in ("JOB", "NODE", "FINAL")},
    **{key: f"{key} NAME FILE" for key in ("SERVICE", "PROVISIONER")},
    **{key: f"{key} FILE" for key in ("INCLUDE", "CONFIG", "DOT", "JOBSTATE_LOG")},
    **{key: f"{key} NAME 1" for key in ("PRE_SKIP", "PRIORITY", "PIN_IN", "PIN_OUT")},
    **{key: f"{key} NAME" for key in ("DONE", "NODE_STATUS_FILE", "SAVE_POINT_FILE")},
    "SPLICE": "SPLICE NAME FILE [DIR FOLDER]",
    "SUBDAG": "SUBDAG EXTERNAL NAME FILE [DIR FOLDER]",
    "SUBMIT-DESCRIPTION": "SUBMIT-DESCRIPTION NAME {",
    "PARENT": "PARENT A B CHILD C D",
    "VARS": 'VARS NAME key="value"',
    "RETRY": "RETRY NAME 3 [UNLESS-EXIT 2]",
    "SCRIPT": "SCRIPT POST NAME check.sh $RETURN",
    "ABORT-DAG-ON": "ABORT-DAG-ON NAME 10 [RETURN 1]",
    "CATEGORY": "CATEGORY NAME GROUP",
    "MAXJOBS": "MAXJOBS GROUP 10",
    "ENV": "ENV GET NAME, or ENV SET NAME=value",
    "SET_JOB_ATTR": "SET_JOB_ATTR NAME = VALUE",
    "CONNECT": "CONNECT A B",
    "REJECT": "REJECT",
}
_REPORTS = ("DOT", "JOBSTATE_LOG", "NODE_STATUS_FILE", "SAVE_POINT_FILE", "SET_JOB_ATTR")
_REFUSED = {
    **dict.fromkeys(("SERVICE", "PROVISIONER"), "Submit it as a job of its own."),
    **dict.fromkeys(("CONNECT", "PIN_IN", "PIN_OUT"), "Join the splices with PARENT and CHILD."),
    "REJECT": "Remove the line, if the DAG is meant to run.",
}


@dataclass
class Graph:
    reading: Reading
    dagman: Dagman
    nodes: list[Node] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)
    """By category."""

    def add(self, node: Node) -> Node:
        if len(self.nodes) >= MAX_STEPS:
            cause = f"the DAG has over {MAX_STEPS:,} nodes, which is the limit."
            raise InputError(cause, "Split it into several jobs.", node.origin)
        self.nodes.append(node)
        return node


class _Ends(NamedTuple):
    """What a name stands for as a child, and as a parent."""

    first: Sequence[Node]
    last: Sequence[Node]


class Dag:
    """One file's names. `root` is the prefix of the nearest DAG that is not a splice."""

    def __init__(self, graph: Graph, prefix: str = "", base: str = "", root: str = "") -> None:
        self._graph = graph
        self._reading = graph.reading
        self._prefix, self._base, self._root = prefix, base, root
        self._named: dict[str, Node] = {}
        self._ends: dict[str, _Ends] = {}
        self._nested: set[Node] = set()
        self._descriptions: dict[str, Sequence[Line]] = {}
        self._final: Node | None = None

    def read(self, lines: Sequence[Line]) -> _Ends:
        """Names may be used above the line that gives them, so nodes are declared first."""
        start = len(self._graph.nodes)
        commands = list(self._declare(lines))
        for keyword, words in commands:
            if keyword != "PARENT":
                self._command(keyword, words)
        for name, node in self._named.items():
            node.inline = self._descriptions.get(node.file, node.inline)
            if node in self._nested:
                self._nest(name, node)
        for keyword, words in commands:
            if keyword == "PARENT":
                self._link(words)
        nodes = [node for node in self._graph.nodes[start:] if node is not self._final]
        parents = {parent for node in nodes for parent in (*node.parents, *node.finishes)}
        first = [node for node in nodes if not node.parents]
        if self._final is None:
            return _Ends(first, [node for node in nodes if node not in parents])
        self._final.finishes = nodes
        return _Ends([*first, self._final], [self._final])

    def _declare(self, lines: Sequence[Line]) -> Iterator[tuple[str, Words]]:
        """Gives the commands that declare nothing."""
        following = iter(lines)
        for line in following:
            written = line.text.split(None, 1)[0]
            keyword = written if written in _USAGE else _keyword(written, line.origin)
            text = uncommented(line.text, keyword == "SCRIPT")[len(written) :].strip()
            words = Words(text, line.origin, _USAGE[keyword])
            if keyword == "INCLUDE":
                path = self._path(self._base, words.next("file"))
                words.end()
                with self._reading.files.included(path, line.origin) as included:
                    yield from self._declare(included)
            elif keyword == "SUBMIT-DESCRIPTION":
                name = words.next("name")
                if (inline := _inline(words.next("description"), words, following)) is None:
                    raise words.error("this opens no description.")
                self._descriptions[name] = inline
            elif keyword in ("JOB", "NODE", "FINAL", "SPLICE", "SUBDAG"):
                self._member(keyword, words, following)
            elif keyword in _REFUSED:
                cause = f"{keyword} cannot be honoured."
                self._reading.refuse(cause, _REFUSED[keyword], line.origin)
                if keyword in ("SERVICE", "PROVISIONER"):
                    self._member("JOB", words, following)
            elif keyword == "CONFIG" and not self._prefix:
                self._graph.dagman.configure(self._path("", words.next("file")), line.origin)
            else:
                yield keyword, words

    def _path(self, base: str, path: str) -> str:
        return posixpath.join(self._reading.folder, base, path)

    def _member(self, keyword: str, words: Words, following: Iterator[Line]) -> None:
        if keyword == "SUBDAG" and not words.keyword("EXTERNAL"):
            raise words.error("EXTERNAL must follow SUBDAG.")
        name = words.next("name")
        if name in self._ends or name.upper() in ("PARENT", "CHILD", "ALL_NODES"):
            by = "another node" if name in self._ends else "a keyword"
            raise InputError(
                f'the name "{name}" is taken by {by}.', "Choose another.", words.origin
            )
        node = Node(self._prefix + name, words.origin, self._base, words.next("file"))
        node.inline = _inline(node.file, words, following)
        options = ("DIR",) if keyword == "SPLICE" else ("DIR", "NOOP", "DONE")
        while option := words.keyword(*options):
            node.noop |= option == "NOOP"
            node.done |= option == "DONE"
            node.base = joined(self._base, words.next("folder")) if option == "DIR" else node.base
        words.end()
        if keyword == "SPLICE":
            self._ends[name] = self._inner(node, self._root)
            return
        self._named[name], self._ends[name] = node, _Ends([node], [node])
        if keyword == "SUBDAG":
            self._nested.add(node)
            return
        if keyword == "FINAL":
            if self._final or self._prefix != self._root:
                raise words.error("a DAG has one FINAL node at most, and a splice has none.")
            self._final, node.final = node, True
        self._graph.add(node)

    def _inner(self, node: Node, root: str) -> _Ends:
        with self._reading.files.included(self._path(node.base, node.file), node.origin) as lines:
            return Dag(self._graph, f"{node.name}+", node.base, root).read(lines)

    def _nest(self, name: str, node: Node) -> None:
        """A sub-DAG's nodes join this one's, between nodes for its PRE and POST scripts."""
        graph = self._graph
        if node.noop or node.done:
            node.noop = True
            graph.add(node)
            return
        loops = node.number("RETRY") and (node.scripts or node.number("UNLESS-EXIT"))
        for key in ("PRE_SKIP", "ABORT-DAG-ON", *["RETRY"] * bool(loops)):
            if stated := node.numbers.get(key):
                cause = f'{key} cannot be honoured for the sub-DAG "{node.name}" as a whole.'
                self._reading.refuse(cause, "Put it on the sub-DAG's nodes.", stated.origin)
        post = node.scripts.pop("POST", None)
        if node.category:
            self._reading.ignore("CATEGORY", node.origin, "a sub-DAG is no task")
        if not os.path.exists(self._path(node.base, node.file)):
            cause = f'the sub-DAG "{node.file}" does not exist, and rota reads it at submission.'
            self._reading.refuse(cause, "Make it first, or run it as a later job.", node.origin)
            node.noop = True
            graph.add(node)
            return
        if gated := "PRE" in node.scripts:
            self._reading.warn(f'"{node.file}" is read now, before its PRE script.', node.origin)
            node.noop = True
            graph.add(node)
        start = len(graph.nodes)
        first, last = self._inner(node, f"{node.name}+")
        members = graph.nodes[start:]
        _hand_down(node, members)
        if post:
            judge = Node(node.name, post.origin, node.base, noop=True, scripts={"POST": post})
            judge.finishes, judge.judges = members, True
            first, last = [*first, graph.add(judge)], [judge]
        for inner in first if gated else ():
            inner.parents[node] = node.origin
        self._ends[name] = _Ends([node], last or [node]) if gated else _Ends(first, last)

    def _targets(self, name: str, words: Words) -> list[Node]:
        if name.upper() == "ALL_NODES":
            return [node for node in self._named.values() if not node.final]
        if name not in self._named and name in self._ends:
            raise InputError(f'"{name}" is a splice, not a node.', "Name a node.", words.origin)
        if name not in self._named:
            self._find(name, words.origin)
        return [self._named[name]]

    def _find(self, name: str, origin: Origin) -> _Ends:
        if name not in self._ends:
            mend = suggest(name, list(self._ends)[:5000], f"Declare it, like JOB {name} job.sub.")
            raise InputError(f'no node is called "{name[:80]}".', mend, origin)
        return self._ends[name]

    def _category(self, name: str) -> str:
        """One that starts with `+` is shared with the splices."""
        return self._root + name if name.startswith("+") else self._prefix + name

    def _command(self, keyword: str, words: Words) -> None:
        if keyword in _REPORTS or keyword == "CONFIG":
            self._reading.ignore(keyword, words.origin)
        elif keyword == "ENV":
            self._graph.dagman.add_variables(words)
        elif keyword == "MAXJOBS":
            category = self._category(words.next("category"))
            self._graph.limits[category] = words.number("limit")
            words.end()
        elif keyword == "SCRIPT":
            kind, name, script = read_script(words)
            if kind == "HOLD":
                self._reading.ignore("SCRIPT HOLD", words.origin, "a task that fails is not held")
            for node in self._targets(name, words) if kind != "HOLD" else ():
                node.scripts[kind] = script
        else:
            self._change(keyword, self._targets(words.next("node"), words), words)

    def _change(self, keyword: str, nodes: list[Node], words: Words) -> None:
        if keyword == "VARS":
            where = words.keyword("PREPEND", "APPEND")
            appended = where == "APPEND" if where else self._graph.dagman.appends
            definitions = read_variables(words)
            self._graph.dagman.definitions += definitions
            for node in nodes:
                (node.after if appended else node.before).extend(definitions)
        elif keyword in ("CATEGORY", "DONE"):
            category = self._category(words.next("category")) if keyword == "CATEGORY" else ""
            words.end()
            for node in nodes:
                node.category, node.done = category or node.category, node.done or not category
        else:
            numbers = read_numbers(keyword, words)
            if keyword == "ABORT-DAG-ON" and self._root:
                cause = "ABORT-DAG-ON cannot stop only the sub-DAG that it is in."
                self._reading.refuse(cause, "Use SPLICE, to stop the whole job.", words.origin)
            for node in nodes:
                node.numbers |= numbers

    def _link(self, words: Words) -> None:
        names, origin = words.rest.split(), words.origin
        capitals = words.rest.upper().split()
        at = capitals.index("CHILD") if "CHILD" in capitals else 0
        if not 0 < at < len(names) - 1:
            raise words.error("this needs parents, the word CHILD, and children.")
        if self._final and any(self._named.get(name) is self._final for name in names):
            raise InputError("a FINAL node has no parent or child.", "Leave it out.", origin)
        parents = [node for name in names[:at] for node in self._find(name, origin).last]
        children = [node for name in names[at + 1 :] for node in self._find(name, origin).first]
        edges = dict.fromkeys(parents, origin)
        if len(edges) * len(children) > _MOST_EDGES and min(len(edges), len(children)) > 2:
            join = Node(f"{self._prefix}join", origin, noop=True, parents=edges)
            edges = {self._graph.add(join): origin}
        for child in children:
            child.parents |= edges


def _keyword(written: str, origin: Origin) -> str:
    keyword = written.upper().replace("_", "-")
    keyword = keyword if keyword in _USAGE else keyword.replace("-", "_")
    if keyword not in _USAGE:
        mend = lookalike(written, 1) or suggest(written, _USAGE, "Start it with JOB.")
        raise InputError(f'"{written[:40]}" is not a command of a DAG.', mend, origin)
    return keyword


def _hand_down(whole: Node, members: Sequence[Node]) -> None:
    """DAGMan tries a sub-DAG again from its rescue file, so only the nodes that failed rerun."""
    raised, retry = whole.numbers.get("PRIORITY"), whole.numbers.get("RETRY")
    for member in members:
        if raised:
            total = member.number("PRIORITY") + raised.value
            member.numbers["PRIORITY"] = Stated(total, raised.origin)
        if retry and retry.value:
            tries = (member.number("RETRY") + 1) * (retry.value + 1)
            member.numbers["RETRY"] = Stated(min(tries - 1, MAX_NUMBER), retry.origin)


def _inline(opener: str, words: Words, following: Iterator[Line]) -> Sequence[Line] | None:
    """The description that a line opens, if it does. Its options may follow the end."""
    if opener != "{" and not opener.startswith("@="):
        return None
    lines, rest = block(following, "}" if opener == "{" else f"@{opener[2:]}", words.origin)
    words.rest = f"{words.rest} {rest}".strip()
    return lines
