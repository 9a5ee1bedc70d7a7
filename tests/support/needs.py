"""What a test needs beyond a user's clone. Each helper skips the test and says what is missing."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the reference data ../shared/{relative}")
    return path


def program(name):
    path = shutil.which(name)
    if path is None:
        pytest.skip(f"needs {name} on PATH")
    return path


def root(why):
    if os.geteuid() != 0:
        pytest.skip(f"needs root, {why}")
