"""Which of a member's files travel: those whose paths were written as relative ones."""

import posixpath
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from rota.core.job import Step
from rota.model import command, text
from rota.model.records import Member
from rota.runner.protocol import Fingerprint, Launch, Text
from rota.runner.staging import Stage
from rota.service import launch


class Needs(NamedTuple):
    """Relative paths start from the job's folder."""

    required: list[str]
    scripts: list[str]
    saved: list[str]
    """Outputs that a checkpoint leaves, and the next attempt goes on from."""
    outputs: list[str]
    always: list[str]
    paths: dict[str, Any]
    """The launch's keys that hold paths, as they were written."""
    image: str | None
    fingerprint: Fingerprint | None

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.scripts, *self.saved]))

    @property
    def returning(self) -> list[str]:
        return list(dict.fromkeys([*self.outputs, *self.always]))

    def staged(self, usual: Launch, stage: Stage) -> Launch:
        """Fingerprints are left at home, and a stand-in keeps racing copies apart by itself."""
        made = {key: value for key, value in usual.items() if key not in ("fingerprint", "apart")}
        if not posixpath.isabs(start := self.paths["dir"]):
            made["argv"] = [self._restate(word, stage, start) for word in usual["argv"]]
        if self.image:
            made["container"] = {**usual["container"], "image": self.image}
        return cast(Launch, {**made, "outputs": [], **self.paths, "stage": stage})

    def _restate(self, word: Text, stage: Stage, start: str) -> Text:
        """A script that was submitted by itself is named by its whole path, and is sent too."""
        folder = stage["folder"]
        if not isinstance(word, str) or not posixpath.isabs(word):
            return word
        if (name := command.relative(folder, word)) in self.scripts and name in stage["inputs"]:
            return f"./{posixpath.relpath(word, posixpath.join(folder, start))}"
        return word


def needs_of(step: Step, member: Member) -> Needs:
    spec, job, values = step.spec, step.job, launch.resolve(step, member).values

    def written(key: str) -> str | None:
        template = getattr(spec, key)
        return getattr(member.amendment, key, None) or (template and text.fill(template, values))

    paths: dict[str, Any] = {key: written(key) for key in ("stdin", "stdout", "stderr", "venv")}
    paths["dir"] = _spell(written("dir") or ".")
    paths["inputs"] = command.inputs(job.parameters, spec, member.position, values)
    paths["outputs"] = [text.fill(output, values) for output in spec.outputs]
    image = written("container")
    images = _relative([image] if image and not command.is_address(image) else [])
    recipe = command.Recipe(job.spec, job.parameters, spec)
    outputs = _relative(paths["outputs"])
    saved = outputs if spec.checkpoint else []
    return Needs(
        required=_relative([*paths["inputs"], paths["stdin"], *images]),
        scripts=_relative(recipe.scripts(member.position, values, but=outputs)),
        saved=saved,
        outputs=outputs,
        always=_relative([paths["stdout"], paths["stderr"]]) + saved,
        paths={key: value for key, value in paths.items() if value},
        image=images[0] if images else None,
        fingerprint=launch.fingerprint(job.spec, job.parameters, spec, member.position, values),
    )


def _relative(paths: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(_spell(path) for path in paths if path and not posixpath.isabs(path)))


def _spell(path: str) -> str:
    return path if posixpath.isabs(path) else command.relative("/", path)
