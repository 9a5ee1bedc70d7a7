"""Seeded random submit files must queue what `condor_submit -dry-run` queues.

For a long run: ROTA_CONDOR_FILES=3000 pytest tests/condor_files/test_against_condor_submit.py
"""

import math
import os
import random
import re
import shlex

from rota.classad import Ad, evaluate, parse
from rota.classad.oldsyntax import to_new_syntax
from tests.support.clusters import on

WORDS = [
    "x",
    "a.b",
    "-v",
    "--k=1",
    "$HOME",
    "${y}",
    "100%",
    "a\\b",
    "é",
    "$(DOLLAR)(n)",
    "*",
    "[1]",
]
USES = """
$(n) $(N) $(path) $(later) $(nothing) $(nothing:7) $(nothing:$(n)) $(n:9) $(Process) $(ProcId)
$(Step) $(Row) $(ItemIndex) $(Cluster) $(ClusterId).$(Process) $(IsLinux) $(grown) $(branch)
$INT(sum) $INT(sum,%04d) $INT(Process) $INT(Process,%x) $REAL(sum) $REAL(n,%.2f) $INT(7/2)
$ENV(ROTA_TEST_WORD) $ENV(ROTA_TEST_NONE) $ENV(ROTA_TEST_NONE:d) $CHOICE(n,list) $CHOICE(1,p,q)
$SUBSTR(path,2) $SUBSTR(path,-3) $SUBSTR(path,1,-2) $SUBSTR(path,1,3) $RANDOM_CHOICE(7,7)
$RANDOM_INTEGER(4,4) $BASENAME(path) $DIRNAME(path) $(included) $(MY.Count) $UNKNOWN(n)
"""
PARTS = ["p", "d", "db", "pb", "n", "x", "xb", "nx", "dn", "dnx", "pn", "pnx", "f", "fp"]
CONDITIONS = ["defined n", "! defined n", "defined nothing", "$(n)", "true", "no", "version >= 8.1"]
SLICES = ["", "", "[1:]", "[:2]", "[::2]", "[-2:]", "[1:-1]", "[0:3:2]"]


def submit_file(chance):
    pick = chance.choice
    new_syntax = pick([True, False])  # Mixed in one cluster, HTCondor keeps the first.
    lines = [
        f"n = {chance.randint(0, 2)}",
        f"path = {pick(['/a/b/c.tar.gz', 'in/data.txt', 'plain', 'a/b/c/.rc'])}",
        "list = red, green,blue",
        "sum = $(n) * 10 + $(Process) + 0.5",
        "grown = 1",
        "GROWN = $(grown)2",
        "+Count = $(n)",
        "include : more.inc",
        *(f"if {pick(CONDITIONS)}", "branch = first", f"elif {pick(CONDITIONS)}"),
        *(f"  if {pick(CONDITIONS)}", "  branch = inner", "  endif", "else", "branch = z", "endif"),
        f"{pick(['executable', 'Executable'])} = /bin/echo",
    ]
    for _ in range(chance.randint(1, 3)):
        names, queue = queue_statement(chance)
        uses = [
            *USES.split(),
            *[f"$({name})" for name in names] * 8,
            *(f"$F{p}(path)" for p in PARTS),
        ]

        def word(uses=uses):
            return "".join(pick(pick([WORDS, uses, uses])) for _ in range(chance.randint(1, 2)))

        quoted = [word(), f"'{word()} {word()}'", f'""{word()}', f"'it''s {word()}'", "''"]
        plain = [word(), word(), '\\"q', "it's"]
        lines += [
            f'arguments = "{" ".join(chance.sample(quoted, 3))}"'
            if new_syntax
            else "arguments = first " + pick([" ", " \\\n  ", "\t"]).join(chance.sample(plain, 3)),
            pick(
                [f'environment = "A=\'{word()} z\' B=""b"""', f"environment = A=.{word()}.;B=x y"]
            ),
            f"{pick(['request_memory', 'RequestMemory'])} = "
            + pick(["100", "1.5G", "2 GB", "70000k", "512m", "64 * ($(n) + 1)", "6$(Process)"]),
            f"request_disk = {pick(['5000', '1G', '3 MB', '2048K', '1024 * 5'])}",
            f"request_cpus = {pick(['1', '2', '$(n) + 1'])}",
            f"priority = {pick(['0', '-3', '$(n)'])}",
            f"output = {pick(['o', 'o.$(Process)', '$(Cluster)-$(Step).o'])}",
            f"later = {chance.randint(0, 99)}",
            queue,
        ]
    return "\n".join(lines) + "\n"


def queue_statement(chance):
    count, part = chance.choice(["", "", "2", "$(n)+1"]), chance.choice(SLICES)
    names, form = chance.choice(
        [
            ([], "{count}"),
            (["Item"], "{count} in {part} (a, b c,d)"),
            (["v"], "{count} v in {part} a b,c"),
            (["v"], "{count} v IN {part} (\n  a b\n  # no\n  c\n)"),
            (["v", "w"], "{count} v, w from {part} (\n a b\n c,d e\n f, g, h\n)"),
            (["v", "w"], "{count} v w from {part} rows.txt"),
            (["v"], "{count} v from {part} rows.txt"),
            (["v"], "{count} v matching {part} *.dat"),
            (["v"], "{count} v matching files {part} *.dat *.txt"),
            (["v"], "{count} v matching dirs *.dat"),
        ]
    )
    return names, f"{chance.choice(['queue', 'Queue'])} {form.format(count=count, part=part)}"


def dry_run(htcondor, folder):
    """The first ad is whole, and each later one has what differs from it."""
    script = 'cd "$0" && ROTA_TEST_WORD=hello condor_submit -dry-run - job.sub'
    printed, ads, ad = htcondor.run("sh", "-c", script, folder), [], {}
    for text in re.split(r"^\.$", printed, flags=re.MULTILINE)[:-1]:
        ad = (ads[0] if ads else {}) | dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))
        ads.append(ad)
    return ads


def value(ad, name):
    return evaluate(parse(to_new_syntax(ad.get(name, "undefined"))), Ad(), now=0)


def split(text):
    """The new syntax, as ads hold it, is the shell's with a doubled quote for one."""
    lexer = shlex.shlex(re.sub(r"'((?:[^']|'')*)'", _hide_quotes, text), posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, "'", "", ""
    return [word.replace("\0", "'") for word in lexer]


def _hide_quotes(quoted):
    return "'" + quoted[1].replace("''", "\0") + "'"


def theirs(ad):
    new = value(ad, "Arguments")
    return {
        "argv": split(new) if isinstance(new, str) else value(ad, "Args").split(),
        "env": dict(word.split("=", 1) for word in split(value(ad, "Environment"))),
        "requests": [value(ad, "RequestCpus"), value(ad, "RequestMemory")],
        "disk": math.ceil(value(ad, "RequestDisk") / 1024),
        "priority": value(ad, "JobPrio"),
        "output": value(ad, "Out"),
    }


def ours(task, step):
    def cluster_1(text):
        return text.replace("${ROTA_JOB}", "1")

    return {
        "argv": list(map(cluster_1, task.argv[1:])),
        "env": {name: cluster_1(task.env[name]) for name in "AB"},
        "requests": [task.cpus, task.mem_mib],
        "disk": step.request.disk_mib,
        "priority": step.priority,
        "output": cluster_1(os.path.basename(task.stdout)),
    }


@on("htcondor")
def test_random_files_queue_what_condor_submit_queues(htcondor, plan, monkeypatch):
    monkeypatch.setenv("ROTA_TEST_WORD", "hello")
    folder = htcondor.folder()
    (folder / "more.inc").write_text("included = in$(n)\n")
    (folder / "rows.txt").write_text("one 1\ntwo, 2 2\n  three\t3\n")
    (folder / "folder.dat").mkdir()
    for name in "abc":
        (folder / f"{name}.dat").touch()
    for seed in range(int(os.environ.get("ROTA_CONDOR_FILES", "40"))):
        (folder / "job.sub").write_text(text := submit_file(random.Random(seed)))
        planned = plan(folder / "job.sub")
        found = [ours(task, planned.steps[task.step]) for task in planned.tasks]
        assert found == [theirs(ad) for ad in dry_run(htcondor, folder)], f"{seed}:\n{text}"
