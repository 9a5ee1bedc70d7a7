"""The least that an adapter can be: its "engine" is the shell's `&`, and a folder of pid files."""

import shlex

from rota.engines import commands, launch
from rota.engines.interface import INDEX_VARIABLE, Phase, Sighting, output
from rota.model.description import Description

_LIST = (
    'cd "$1" && for f in *; do kill -0 "$(cat "$f")" && echo "$f running" || echo "$f ended"; done'
)


class Background:
    commands = ("setsid",)

    def __init__(self, config, shell):
        self._shell, self._folder = shell, config.options["folder"]

    @staticmethod
    def render(submission):
        return "\n".join(launch.lines(submission))

    async def submit(self, submission):
        for element in submission.elements:
            out, err = map(shlex.quote, output(submission.folder, element))
            start = f'setsid sh -c "$1" >{out} 2>{err} </dev/null & echo $! >"$2"'
            env = {INDEX_VARIABLE: str(element.number)}
            await self._sh(start, self.render(submission), self._file(element), env=env)
        return list(map(_name, submission.elements))

    async def observe(self, elements):
        listed = dict(map(str.split, (await self._sh(_LIST, self._folder)).splitlines()))
        return {
            element: Sighting(native_id=name, phase=Phase(listed[name]))
            for element in elements
            if (name := _name(element)) in listed
        }

    explain = observe

    async def cancel(self, elements):
        await self._sh('for f; do kill "$(cat "$f")"; done; true', *map(self._file, elements))

    async def purge(self, elements):
        await self._sh('rm -f "$@"', *map(self._file, elements))

    async def describe(self):
        return Description()

    def _file(self, element):
        return f"{self._folder}/{_name(element)}"

    async def _sh(self, script, *words, env=None):
        argv = ["sh", "-c", script, "sh", *words]
        return commands.answer(await commands.run(self._shell, argv, env=env))


def _name(element):
    return f"{element.tag}.{element.number}"
