"""What tasks get of the submitter's environment."""

import re
from collections.abc import Mapping

from rota.model.command import ATTEMPT_VARIABLES, RUNNER_VARIABLES
from rota.model.draft import Export, Setting

_ALWAYS = ("HOME", "USER", "LOGNAME")
# These describe an enclosing job, or the submitter's own shell. A token is never stored.
_STALE = re.compile(r"SLURM_(?!CONF$).*|ROTA_(PORT_.*|CONFIG_KEYS|TOKEN)|PWD|OLDPWD|_", re.DOTALL)
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Environments:
    """Captures each distinct environment once."""

    def __init__(self, environ: Mapping[str, str], warnings: list[str]) -> None:
        self.captured: list[dict[str, str]] = []
        self._environ = environ
        self._warnings = warnings
        self._places: dict[Export, int] = {}

    def place(self, setting: Setting | None) -> int:
        """Where in `captured` the environment for this `export` is."""
        export = setting.value if setting else Export()
        if export not in self._places:
            for name in export.names:
                if setting and name not in self._environ:
                    self._warnings.append(
                        f"{setting.origin}: {name} is not set, so is not exported."
                    )
            variables = self._capture(export)
            if variables not in self.captured:
                self.captured.append(variables)
            self._places[export] = self.captured.index(variables)
        return self._places[export]

    def _capture(self, export: Export) -> dict[str, str]:
        environ = self._environ
        inherited = [name for name in environ if export.everything and not self._stale(name)]
        variables = {}
        for name in dict.fromkeys([*inherited, *_ALWAYS, *export.names]):
            if _NOT_UTF8.search(name + environ.get(name, "")):
                self._warnings.append(f"the variable {name!a} is not UTF-8, so is not exported.")
            elif name and name in environ:
                variables[name] = environ[name]
        return variables | dict(export.values)

    def _stale(self, name: str) -> bool:
        if name == "OMP_NUM_THREADS":  # An enclosing task was given it, unless its owner set it.
            return self._environ[name] == self._environ.get("ROTA_CPUS")
        return name in ATTEMPT_VARIABLES or name in RUNNER_VARIABLES or bool(_STALE.fullmatch(name))
