"""This package as one file that any Python 3.9 runs, so that nothing is installed on a cluster."""

from __future__ import annotations

import hashlib
import io
import marshal
import zipfile
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import NamedTuple

_PACKAGE = "rota_runner"
# Any Python can read this much, and so say that it is too old.
_MAIN = f"""\
import sys
if sys.version_info < (3, 9):
    sys.stderr.write(
        "rota: %s is Python %d.%d, and the runner needs 3.9 or newer. "
        "Name another with `python` in the provider's settings.\\n"
        % (sys.executable, sys.version_info[0], sys.version_info[1])
    )
    sys.exit(3)
from {_PACKAGE}.relay.main import main
sys.exit(main(sys.argv[1:]))
"""


class Archive(NamedTuple):
    name: str
    """Follows from the content, so that an upgrade leaves waiting engine jobs their own."""
    data: bytes


@cache
def build() -> Archive:
    """One installation always gives the same bytes."""
    here, files = Path(__file__).parent, {"__main__.py": _MAIN.encode()}
    for path in here.rglob("*.py"):
        name = f"{_PACKAGE}/{path.relative_to(here)}"
        files[name], files[f"{name}c"] = path.read_bytes(), _compiled(path)
    buffer = io.BytesIO()
    # Stored, not deflated: zlib's output varies by version, and a node's Python may lack it.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    data = buffer.getvalue()
    return Archive(f"runner-{hashlib.sha256(data).hexdigest()[:16]}.pyz", data)


def _compiled(path: Path) -> bytes:
    """Compiling is most of a job's start. A Python of another version passes over this."""
    code = SourceFileLoader(path.stem, str(path)).get_code(path.stem)
    unchecked = (1).to_bytes(4, "little") + bytes(8)
    # Later formats depend on reference counts, and so vary from run to run.
    return MAGIC_NUMBER + unchecked + marshal.dumps(code, 2)
