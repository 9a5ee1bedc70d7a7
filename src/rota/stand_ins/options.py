"""The arguments of squeue, sacct and scancel, read by getopt as theirs are."""

import getopt

from rota.model.errors import InputError


class Options:
    """`known` has a word for each option: `j:jobs=` takes a value, `h:noheader` none."""

    def __init__(self, words: list[str], known: str) -> None:
        letters, longs = "", []
        names: dict[str, str] = {}
        for entry in known.split():
            letter, _, spellings = entry.rpartition(":")
            valued = "=" if spellings.endswith("=") else ""
            spelled = spellings.removesuffix("=").split(",")
            letters += letter + ":" * bool(letter and valued)
            longs += [name + valued for name in spelled]
            names |= dict.fromkeys([f"-{letter}", *(f"--{name}" for name in spelled)], spelled[0])
        try:
            pairs, self.rest = getopt.gnu_getopt(words, letters, longs)
        except getopt.GetoptError as error:
            raise InputError(f"{error.msg}.", "This is rota's stand-in: see its --help.") from None
        self._values: dict[str, list[str]] = {}
        for flag, value in pairs:
            self._values.setdefault(names[flag], []).append(value)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def last(self, name: str, default: str = "") -> str:
        return self._values.get(name, [default])[-1]

    def listed(self, name: str) -> list[str]:
        """Each item of each list that it was given."""
        items = (item.strip() for value in self._values.get(name, ()) for item in value.split(","))
        return [item for item in items if item]
