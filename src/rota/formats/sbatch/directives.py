"""The options of `sbatch`, read as it reads them, from `#SBATCH` lines or from its arguments."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from rota.formats.nodes import Node
from rota.formats.source import Source
from rota.model.errors import InputError, Origin, suggest

Directives = dict[str, Node]
"""By long name, the last given last. A flag's value is empty."""

_WITH_A_VALUE = """
account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment constraint
container container-id core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline
delay-boot dependency distribution error exclude export export-file extra extra-node-info gid
gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input
job-name kill-on-invalid-dep licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu
mem-per-gpu mincpus network nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu
ntasks-per-node ntasks-per-socket open-mode output partition power prefer priority profile qos
reservation segment signal sockets-per-node switches thread-spec threads-per-core time time-min tmp
tres-bind tres-per-task uid wait-all-nodes wckey wrap
"""
_FLAGS = """
consolidate-segments contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue
oom-kill-step overcommit oversubscribe parsable propagate quiet reboot requeue resv-ports share
spread-job spread-segments stepmgr test-only use-min-nodes verbose wait x11
"""
"""Some may have a value, but only after "="."""
_SHORT = """
A=account a=array B=extra-node-info b=begin C=constraint c=cpus-per-task D=chdir d=dependency
e=error F=nodefile G=gpus H=hold i=input J=job-name k=no-kill L=licenses M=clusters m=distribution
N=nodes n=ntasks O=overcommit o=output p=partition Q=quiet q=qos S=core-spec s=oversubscribe t=time
v=verbose W=wait w=nodelist x=exclude
"""
_VALUED = frozenset(_WITH_A_VALUE.split())
KNOWN = _VALUED.union(_FLAGS.split())
_LETTERS = {pair[0]: pair[2:] for pair in _SHORT.split()}
_SPELLINGS = {name: name for name in sorted(KNOWN)} | {
    "tasks-per-node": "ntasks-per-node",
    "tasks": "ntasks",
    "workdir": "chdir",
    "cluster": "clusters",
}
_PIECE = re.compile(r"""\\(.?)|"((?>(?:[^"\\]|\\.)*))"|'([^']*)'|([^\s"'\\#]+)|(\s+)|(#)|(["'])""")
_NEARLY = re.compile(r"\s*#sbatch\s+(?=-)", re.IGNORECASE)
_FOREIGN = re.compile(r"#(PBS|BSUB|SLURM)\s")


def read_header(source: Source) -> Directives:
    words: list[Node] = []
    weaker: list[Node] = []
    in_header = True
    for number, line in enumerate(source.text.split("\n"), 1):
        origin = source.at(number)
        if line.startswith("#SBATCH"):
            if not in_header:
                source.warn("#SBATCH after the first command is ignored, as by Slurm.", origin)
                break
            words += _words(line.removeprefix("#SBATCH"), origin)
        elif not in_header:
            continue
        elif meant := misplaced(line):
            if not weaker:
                message = "rota reads this line, but Slurm only #SBATCH in the first column."
                source.warn(f"{message} To turn one off, start it with ##.", origin)
            weaker += (Node(word, origin) for word in meant)
        elif _NEARLY.match(line):
            source.ignore("this line", origin, "it is taken for a comment, as by Slurm")
        elif foreign := _FOREIGN.match(line):
            source.ignore(f"#{foreign[1]}", origin)
        else:
            in_header = line.lstrip()[:1] in ("", "#")
    found, rest = read_options([*weaker, *words])
    if rest and rest[0].value in ("hetjob", "packjob", ":"):
        cause = "a heterogeneous job cannot be run."
        source.refuse(cause, "Give each part a script of its own.", rest[0].origin)
    elif rest:
        mend = 'Start an option with "--", or put a value that has spaces in quotes.'
        raise rest[0].unlike("an option", mend)
    return found


def misplaced(line: str) -> list[str]:
    """The words of a directive that is indented or not in capitals, if it cannot be a comment.

    One that shows how to submit the script, as in `#sbatch -a 1-9 run.sh`, has more than options.
    """
    if not (start := _NEARLY.match(line)):
        return []
    try:
        words = list(_words(line[start.end() :], Origin("")))
        found, rest = read_options(words)
    except InputError:
        return []
    return [] if rest or not KNOWN.issuperset(found) else [str(word.value) for word in words]


def read_options(words: Iterable[Node]) -> tuple[Directives, list[Node]]:
    """The options, and the words from the first that is none. Unknown long options are kept."""
    found: Directives = {}
    rest = deque(words)
    while rest and re.match(r"--?[^-]", str(rest[0].value)):
        word = rest.popleft()
        written = str(word.value)
        for name, attached in _long(word) if written.startswith("--") else _short(word):
            value = attached
            if value is None and name in _VALUED:
                # Slurm would take an option on the next line for the value.
                if not rest or rest[0].origin != word.origin:
                    raise word.error(
                        f"{written} lacks its value.", f"Write it like --{name}=VALUE."
                    )
                value = str(rest.popleft().value)
            if name == "mail-type" and name in found:
                value = f"{found[name].value},{value}"
            found.pop(name, None)
            found[name] = Node(value or "", word.origin, quoted=True)
    return found, list(rest)


def _long(word: Node) -> Iterator[tuple[str, str | None]]:
    written, equals, value = str(word.value)[2:].partition("=")
    yield _meant(written, word), value if equals else None


def _meant(written: str, word: Node) -> str:
    """Any start of a name will do that no other has."""
    if name := _SPELLINGS.get(written.lower()):
        return name
    names = sorted({name for key, name in _SPELLINGS.items() if key.startswith(written.lower())})
    if len(names) == 1:
        return names[0]
    if names and written:
        mend = f"Write one of {', '.join(f'--{name}' for name in names[:8])}."
        raise word.error(f"--{written} could be any of several options.", mend)
    from difflib import get_close_matches

    slip = get_close_matches(written[:100].lower().replace("_", "-"), KNOWN, n=1, cutoff=0.85)
    if slip or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", written):
        mend = suggest(f"--{written}", (f"--{name}" for name in slip), "Check its spelling.")
        raise word.error(f'"--{written[:60]}" is not an option of sbatch.', mend)
    return written


def _short(word: Node) -> Iterator[tuple[str, str | None]]:
    written = str(word.value)
    for at, letter in enumerate(written[1:], 2):
        if letter not in _LETTERS:
            mend = "A long option starts with two dashes."
            raise word.error(f'"-{letter}" is not an option of sbatch.', mend)
        if (name := _LETTERS[letter]) in _VALUED:
            if len(written) > 3 and written[1:].partition("=")[0] in KNOWN:
                raise word.error(f'"{written[:60]}" has one dash.', f"Write -{written[:60]}.")
            yield name, written[at:] or None
            return
        yield name, None


def _words(line: str, origin: Origin) -> Iterator[Node]:
    word: list[str] = []
    for piece in _PIECE.finditer(f"{line} "):
        escaped, double, single, bare, space, comment, unclosed = piece.groups()
        if unclosed:
            raise InputError(
                f"this line has a {unclosed} that is never closed.", "Add one.", origin
            )
        if space or comment:
            if word:
                yield Node("".join(word), origin)
            if comment:
                return
            word.clear()
        else:
            word.append(escaped or single or bare or re.sub(r"\\(.)", r"\1", double or ""))
    if joined := "".join(word).rstrip():
        yield Node(joined, origin)
