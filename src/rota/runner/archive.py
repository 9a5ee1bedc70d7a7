"""This package as one file that any Python 3.9 runs, so that nothing is installed on a cluster."""

from __future__ import annotations

import hashlib
import io
import zipfile
from functools import cache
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
    """The same sources give the same bytes, on any machine."""
    here = Path(__file__).parent
    sources = {f"{_PACKAGE}/{p.relative_to(here)}": p.read_bytes() for p in here.rglob("*.py")}
    sources["__main__.py"] = _MAIN.encode()
    buffer = io.BytesIO()
    # Stored, not deflated: zlib's output varies by version, and a node's Python may lack it.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(sources):
            archive.writestr(zipfile.ZipInfo(name), sources[name])
    data = buffer.getvalue()
    return Archive(f"runner-{hashlib.sha256(data).hexdigest()[:16]}.pyz", data)
