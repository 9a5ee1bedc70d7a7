import re

from tests.support.needs import ROOT


def test_no_pattern_has_a_possessive_group():
    """Python before 3.11.5, as in Debian 12, matches them wrongly. An atomic group does as well."""
    possessive = re.compile(r"(?<!\\)\)[*+?]\+")
    files = (ROOT / "src").rglob("*.py")
    assert [file.name for file in files if possessive.search(file.read_text())] == []
