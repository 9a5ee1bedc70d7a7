"""Small changes to a text that keep most of its structure, so that they get past a lexer."""

import json
import re
from functools import cache, partial
from pathlib import Path

import rota

NUMBERS = [
    *("0", "1", "2", "-1", "007", "+3", "-0", "0.5", "1.5", ".5", "1.", "256", "65536", "1e-320"),
    *("2147483647", "2147483648", "-2147483649", "9223372036854775807", "9223372036854775808"),
    *("999999999999999999", "1e18", "1e308", "1e999", "nan", "inf", "0x10", "1_0", "9" * 5000),
    *("\u00b2", "\u0663", "1-3", "3-1", "0-4:0", "1:30", "2-12", "0s", "9999999w", "4G", "99999P"),
]
MARKS = [
    *"\"'`\\/()[]{}<>,;:.=+-*?!&|^~#%@$ \t\n",
    *("", '""', "[]", "{}", "..", "//", "$$", "${", "$(", "$x", "${x}", "%s", "{0}", "\\\n", "\r"),
    *("\0", "\\0", "\\u0000", "\\ud800", "\\xff", "\\377", "\udcff", "\x1b[2J", "\x0c", "\x85"),
    *("\u2028", "\ufeff", "\xa0", "\u0130", "\u017f", "\u212a", "\u00df", "\U0001f600", "x" * 300),
    *("null", "true", "false", "~nobody", "<b>"),
]
_VALUES = [
    *(None, True, False, [], {}, [[]], [None], {"": {}}, 0, 1, 2, -1, 0.5, 1e-320, 1e308),
    *(65536, 2**31 - 1, 2**31, 2**53 - 1, 2**63 - 1, 2**63, 10**30, 10**18 - 1),
]
_TOKEN = re.compile(r"[A-Za-z_]\w*|[0-9]+(?:\.[0-9]+)?|\s+|.", re.DOTALL)
_VALUE = re.compile(
    r"(?<=[:=] )[^\n]+|(?<==)[^\s,]+|(?<=[\[(,])[^\n,()\[\]]+|(?<=\")[^\"\n]+(?=\")"
)
_QUOTED = re.compile(r'"([^\s"\\]{1,40})"')
_LONGEST = 60_000


@cache
def words_in(*patterns):
    """The short strings in a parser's source, so that no keyword has to be listed here."""
    source = Path(rota.__file__).parent
    files = [file for pattern in patterns for file in source.glob(pattern)]
    assert files, f"no source matches {patterns}"
    return sorted({word for file in files for word in _QUOTED.findall(file.read_text())})


def extremes(text):
    """Each number in turn at the limits, and then all of a line's at once."""
    for edge in ("0", "2147483647", "99999999999999999999"):
        for found in re.finditer("[0-9]+", text):
            yield text[: found.start()] + edge + text[found.end() :]
    for line in text.split("\n"):
        yield text.replace(line, re.sub("[0-9]+", "2147483647", line))


def stretches(text):
    """For each place, a function that repeats its token, or puts in spaces, so many times."""
    places = {}
    for found in _TOKEN.finditer(text):
        places.setdefault(text[max(found.start() - 3, 0) : found.end()], found)
    for found in places.values():
        for piece in {found[0][0], " "}:
            yield partial(_stretched, text, found.start(), piece)


def _stretched(text, at, piece, times):
    return text[:at] + piece * times + text[at:]


class Mutator:
    def __init__(self, random, samples, words=()):
        self._random, self._pick = random, random.choice
        self._samples = samples
        self._tokens = sorted({token for text in samples for token in _TOKEN.findall(text)})
        self._words = list(words) or self._tokens
        self._values = [value for text in samples for value in _VALUE.findall(text)] or [""]
        self._slots = [slot for text in samples for slot in _slots(_documents(text) or [])]

    def mutate(self, text):
        for _ in range(self._pick((1, 1, 1, 2, 2, 4))):
            if self._random.random() < 0.9 and (documents := _documents(text)):
                self.change_tree(documents)
                text = "\n".join(map(json.dumps, documents))
            else:
                changes = (self._token, self._token, self._value, self._value, self._line)
                text = self._pick((*changes, self._number, self._keyword, self._bulk))(text)
        return text[:_LONGEST]

    def atom(self):
        return self._pick(self._pick((NUMBERS, MARKS, MARKS, self._words, self._tokens)))

    def change_tree(self, documents):
        """Mostly to a value of the same type, since any other is refused at the door."""
        parent, key = self._pick(_slots(documents))
        old, chance = parent[key], self._random.random()
        donor, name = self._pick(self._slots or [(parent, key)])
        if chance < 0.1 and parent is not documents:
            del parent[key]
        elif chance < 0.25 and isinstance(parent, dict):
            self._graft(parent)
        elif chance < 0.25:
            parent.append(_copy(old))
        elif chance < 0.35:
            parent[key] = _copy(self._pick((donor[name], self._pick(_VALUES))))
        elif isinstance(old, str):
            parent[key] = self._pick((self._token, self._number, lambda _: self.atom()))(old)
        elif isinstance(old, dict) and old:
            renamed = self._pick(list(old))
            old[self._token(renamed)] = old.pop(renamed)
        else:
            alike = [value for value in _VALUES if type(value) is type(old)]
            parent[key] = _copy(self._pick(alike if old and alike else _VALUES))

    def _graft(self, mapping):
        """A key from another object of its kind, or one that the parser's source names."""
        kin = [
            (other, key)
            for other, key in self._slots
            if isinstance(other, dict) and other.keys() & mapping.keys()
        ]
        if kin and self._random.random() < 0.7:
            other, key = self._pick(kin)
            mapping[key] = _copy(other[key])
        else:
            mapping[self._pick(self._words)] = _copy(self._pick((self.atom(), *_VALUES[:12])))

    def _token(self, text):
        tokens = _TOKEN.findall(text)
        at = self._random.randint(0, len(tokens))
        tokens[at : at + self._pick((0, 1, 1, 2))] = [self.atom()]
        return "".join(tokens)

    def _number(self, text):
        return self._replace(text, r"[0-9]+", self._pick(NUMBERS))

    def _keyword(self, text):
        return self._replace(text, r"[A-Za-z_][\w-]*", self._pick(self._words))

    def _value(self, text):
        return self._replace(text, _VALUE, self._pick((self.atom(), self._pick(self._values))))

    def _replace(self, text, pattern, new):
        if not (found := list(re.finditer(pattern, text))):
            return self._token(text)
        start, stop = self._pick(found).span()
        return text[:start] + new + text[stop:]

    def _line(self, text):
        lines = text.split("\n")
        other = self._pick(self._pick((text, self._pick(self._samples))).split("\n"))
        at = self._random.randrange(len(lines))
        lines[at : at + self._pick((0, 1))] = self._pick(([], [other], [self._keyword(other)]))
        return "\n".join(lines)

    def _bulk(self, text):
        """Cut it short, or repeat a little of it until a stack or a pattern would give way."""
        tokens = _TOKEN.findall(text)
        at = self._random.randint(0, len(tokens))
        before, after = "".join(tokens[:at]), "".join(tokens[at:])
        piece = "".join(tokens[at : at + self._pick((1, 1, 2, 3))])
        times = min(self._pick((2, 40, 1500, 30_000)), _LONGEST // 2 // (len(piece) or 1))
        return before + self._pick((piece * times + after, piece * times + after, ""))


def _documents(text):
    """Of JSON, or of JSON lines. None for any other text."""
    if not text.startswith(("{", "[")):
        return None
    for parts in ([text], text.strip().split("\n")):
        try:
            documents = list(map(json.loads, parts))
            return documents if text.count("[") + text.count("{") < 500 else None
        except (ValueError, RecursionError):
            continue
    return None


def _slots(tree):
    """Each place that holds a value, as its container and its key."""
    slots, pending = [], [tree]
    while pending:
        parent = pending.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            slots.append((parent, key))
            if isinstance(parent[key], dict | list):
                pending.append(parent[key])
    return slots


def _copy(value):
    return json.loads(json.dumps(value))
