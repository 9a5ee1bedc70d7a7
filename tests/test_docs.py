"""The manual's links lead somewhere, its reference is whole, and its tutorial is true."""

import re
import shlex
import subprocess
from glob import glob
from itertools import chain

import click
import pytest

from rota.cli.main import rota as command_line
from rota.formats import nodes
from rota.formats.config import read_config
from rota.formats.readers import read_file
from rota.formats.registry import FORMATS
from rota.formats.settings import STEP_KEYS
from tests.support.needs import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FOLDERS = ("benchmarks", "docs", "examples", "scripts", "src", "tests", ".ci")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def unnamed(page, names):
    """Those of `names` that are in none of the page's code spans."""
    code = "\n".join(re.findall(r"`([^`]+)`", prose(DOCS / page)))
    return {name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", code)}


@pytest.fixture
def keys(monkeypatch):
    """Every key that a reader would have taken, in the tables that it has met."""
    found, check = set(), nodes.check_keys

    def note(entries, where, known, *rest, **named):
        found.update(known)
        check(entries, where, known, *rest, **named)

    monkeypatch.setattr(nodes, "check_keys", note)
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_every_page_that_the_source_names_exists():
    named = {
        name.decode()
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in ("", ".py", ".html", ".yaml") and path.is_file()
        for name in re.findall(rb"docs/([\w-]+\.md)", path.read_bytes())
    }
    assert named
    assert named - {page.name for page in PAGES} == set()


def test_every_file_that_the_manual_names_exists():
    folders = "|".join(map(re.escape, FOLDERS))
    text = "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*\w", text))
    assert {path for path in named if not (ROOT / path).exists()} == set()


def test_the_reference_names_every_command_and_option():
    def names(group, prefix):
        context = click.Context(group)
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            yield prefix + name
            for option in command.params:
                if isinstance(option, click.Option) and not option.hidden:
                    yield next(flag for flag in option.opts if flag.startswith("--"))
            if isinstance(command, click.Group):
                yield from names(command, f"{name} ")

    assert unnamed("commands.md", names(command_line, "")) == set()
    assert unnamed("formats.md", FORMATS) == set()


def test_the_reference_names_every_key_of_a_job_file(keys, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "params: {n: {range: 1-2}}\nsteps:\n  a: {run: x}\n"
        "  b: {run: x, after: {step: a}, retries: {attempts: 1}, checkpoint: {max: 1}}\n"
    )
    read_file(str(tmp_path / "job.yaml"), "job", [], {})
    assert {"max_fails", "when", "grow", "before", "glob"} <= keys
    assert unnamed("job-file.md", {*keys, *STEP_KEYS}) == set()


def test_the_manuals_configs_load_and_the_reference_names_every_key(keys, tmp_path):
    for page in PAGES:
        for text in blocks(page, "toml"):
            if not text.startswith("[project"):
                (tmp_path / "config.toml").write_text(text)
                read_config(str(tmp_path / "config.toml"))
    assert {"lost_after", "via", "trust", "max_queued", "waking"} <= keys
    assert unnamed("configuration.md", keys) == set()


def typed(rota, command):
    """What a line of the tutorial prints. Only those that are not rota's need a shell."""
    program, *words = shlex.split(command)
    if program != "rota":
        return subprocess.check_output(command, shell=True, cwd=rota.work, text=True)
    globbed = (sorted(glob(word, root_dir=rota.work)) or [word] for word in words)
    done = rota(*chain(*globbed), expect=None)
    return done.stderr + done.stdout


def test_the_tutorial_prints_what_it_says(rota):
    page = DOCS / "tutorial.md"
    rota.write("words.yaml", *blocks(page, "yaml"))
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
            said = typed(rota, command)
            # A slow machine adds lines of progress, and its times are its own.
            said = re.sub(r"(?m)^Job .* done \(.*\n(  .*\n)*", "", said)
            pattern = re.escape(shown).replace(re.escape("...\n"), "(.*\n)*")
            pattern = re.sub(r"\d\\\.\ds", r"\\S+", pattern)
            assert re.fullmatch(pattern, said), f"$ {command}\n{said}"
