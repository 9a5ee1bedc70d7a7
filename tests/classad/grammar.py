"""Random expressions for every operator and function, mostly with arguments of the right type.

It steers clear of the differences from HTCondor that docs/classads.md lists.
"""

import json
import random

MY = """[
    Cpus = 8; Load = 0.25; Name = "slot1@Node7"; Yes = true; Both = "mine"; Tags = {"a", "B", Name};
    Free = Cpus - Used; Fits = TARGET.Want <= Cpus; Gpu = [Mem = 40; Each = Mem / Cpus; Far = Want];
    Gpus = {Gpu, [Mem = 16]}; Loop = Loop + 1; Ping = TARGET.Pong
]"""
TARGET = """[
    Want = 2; Used = 3; Owner = "ann"; Both = "theirs"; Back = Cpus * 10; Peek = TARGET.Both;
    Opts = [Mem = 1; Own = MY.Both]; Pong = TARGET.Ping
]"""

_NAMES = """Cpus Load Name Yes Both Tags Free Fits Gpu Gpus Loop Ping Want Owner Back Peek Opts
    Mem Each Far Own Nothing cpus"""
_INTEGERS = """0 1 2 3 7 10 63 64 65 100 1024 -1 -2 -7 -100 86400 90061 2147483647 2147483648
    4294967296 3037000500 9007199254740993 9223372036854775807 -9223372036854775807
    (-9223372036854775807-1)"""
_REALS = """0.0 -0.0 0.5 1.0 1.5 2.5 -0.5 -2.5 2.7 0.1 1e3 1e-9 1e19 1e308 -1e308 real("INF")
    real("-INF") real("NaN")"""
_WORDS = {
    "text": ["", "a", "A", "b", "abc", "aBcb", "a b", "true", "FALSE", "12", "-4", "2.7", " 1e2x",
             "0x1A", "x@y", "a@b@c", "a\nb", 'q"\\', "it's", "_", "Z"],
    "entries": ["", "a", "a,b,c", "A, B", ",a,,b,", "a b  c", "a;b c", "1,2,4", "-3 7", "1, 2.5",
                "-1,-2", "1;2", " ", "a, ;b", "a,;,b", ",,a", "a\tb", "a ,, b,,"],
    "marks": [",", ";", " ", ", ", ",;", "", "b"],
    "pattern": ["a", "^a", "b$", "[a-c]+", "(a)(b)?", "(x)?(b)", r"\d+", r"\s", "a.b", "^b", "[",
                "a b", "(?i)B", "a|c", "[[:upper:]]", r"(\w)\1", "b{1,2}", "x*", r"\bb",
                r"\Qa\E", r"b\Z", r"\x{41}", "a{,2}b", "a{e}", r"(?<n>b).\k<n>"],
    "template": ["", "X", r"\0", r"<\1>", r"\2\1", "\\\\", r"\q", "\\"],
    "options": ["", "i", "m", "s", "x", "f", "g", "fg", "I", "iq"],
    "version": ["1.2", "1.10", "1.2.0", "1.02", "10.0", "8.9.12", "1.2a", "1.2b", "000", "00", "01",
                "010", "09", "0", "1", "9", "10", "100", "1.", "a", "", "1.0", "1.00", "1a"],
    "comparison": ["<", "<=", "==", "!=", ">", ">=", "is", "isnt", "=?=", "??"],
    "source": ["1 + 2", "Cpus", "TARGET.Want", "Owner", "1 +", "{1, Cpus}", '"a"', ""],
    "arguments": ["", "a b", "a 'b c' d", "'x''y' ''", "'a", 'a"b', " a\tb "],
    "variables": ["", "A=1", "B=2 A=3", "B=x;A=y z", "A", "=1", "A=", "A='a b'", "a=1; B=2;;"],
    "date": ["2020-03-01T12:30:45-00:00", "2020-03-01T12:30:45+01:00", "1999-12-31T23:59:59-08:00"],
    "format": ["%H", "%Y-%m-%d %H:%M:%S", "%a %b %j %w", "%c", "%%", ""],
}  # fmt: skip
_EXACT = ("plain", "condition", "moment", "time", "style")
_OPERATORS = "|| && | ^ & == != =?= =!= is isnt < <= > >= << >> >>> + - * / %"

# Each function's arguments. Those after a "|" are optional.
SIGNATURES = {
    name: arguments
    for names, arguments in {
        "isUndefined isError isBoolean isInteger isReal isString isList isClassAd": "any",
        "isAbsTime isRelTime int real string bool debug size toUpper toLower": "any",
        "floor ceil ceiling round interval": "number",
        "pow": "number number",
        "quantize": "number step",
        "ifThenElse": "any any any",
        "strcat": "| any any any",
        "join": "any | any any",
        "substr": "text integer | integer",
        "strcmp stricmp": "text text",
        "split": "entries | marks",
        "splitUserName splitSlotName": "text",
        "versioncmp versionLT versionLE versionEQ versionGE versionGT": "version version",
        "version_in_range": "version version version",
        "member identicalMember": "any list",
        "anyCompare allCompare": "comparison list any",
        "sum avg min max": "list",
        "stringListSize stringListSum stringListAvg stringListMin stringListMax": "entries | marks",
        "stringListMember stringListIMember": "text entries | marks",
        "stringListSubsetMatch stringListISubsetMatch": "entries entries | marks",
        "stringListsIntersect": "entries entries | marks",
        "regexp": "pattern text | options",
        "regexpMember": "pattern list | options",
        "regexps replace replaceAll": "pattern text template | options",
        "stringList_regexpMember": "pattern entries | marks options",
        "eval": "source",
        "unparse": "plain",
        "unresolved": "plain | pattern",
        "evalInEachContext countMatches": "condition ads",
        "argsToList": "arguments | style",
        "listToArgs": "list | style",
        "envV1ToV2": "variables",
        "mergeEnvironment": "| variables variables",
        "userHome": "text | text",
        "userMap": "text text | text text",
        "absTime": "moment",
        "relTime splitTime": "time",
        "formatTime": "time | format",
        "getYear getMonth getDayOfYear getDayOfMonth getDayOfWeek": "time",
        "getDays getHours getMinutes getSeconds": "time",
    }.items()
    for name in names.split()
}


class Grammar:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def call(self, name, depth):
        required, _, optional = (part.split() for part in SIGNATURES[name].partition("|"))
        kinds = required + optional[: self.random.randint(0, len(optional))]
        if self.random.random() < 0.02 and name != "absTime":
            kinds = self.pick([kinds[:-1] or ["any", "any"], [*kinds, "any"]])
        return f"{name}({', '.join(self.argument(kind, depth - 1) for kind in kinds)})"

    def argument(self, kind, depth):
        chance = self.random.random()
        if chance < 0.08:
            return self.pick(["undefined", "undefined", "error"])
        return self.make("any" if chance < 0.18 and kind not in _EXACT else kind, depth)

    def make(self, kind, depth):
        if kind in _WORDS:
            return json.dumps(self.pick(_WORDS[kind]))
        return getattr(self, kind)(depth)

    def any(self, depth):
        leaves = ["number", "number", "truth", "text", "name"]
        branches = ["operation"] * 4 + ["function"] * 2 + ["list", "ad", "access", "choice", "time"]
        return self.make(self.pick(branches if depth > 0 else leaves), depth)

    def inner(self, depth):
        return self.any(self.random.randint(0, max(depth - 1, 0)))

    def operation(self, depth):
        kind = self.pick(["any", "any", "number", "integer", "truth", "time"])
        text = self.pick(["", "", "", "", "-", "+", "!", "~"]) + self.make(kind, depth - 1)
        for _ in range(self.random.randint(0, 2)):
            text += f" {self.pick(_OPERATORS.split())} {self.argument(kind, depth - 1)}"
        return self.pick([text, f"({text})"])

    def choice(self, depth):
        first, second, third = (self.inner(depth) for _ in range(3))
        return self.pick([f"{first} ? {second} : {third}", f"{first} ?: ({second})"])

    def function(self, depth):
        return self.call(self.pick(list(SIGNATURES)), depth)

    def access(self, depth):
        base = self.make(self.pick(["list", "ad", "name"]), depth - 1)
        name = self.pick(_NAMES.split())
        index = self.pick(["2", "-1", "1.0", "Want - 1", self.truth(0), self.make("text", 0)])
        return base + self.pick([f".{name}", f'["{name}"]', "[0]", "[1]", f"[{index}]"])

    def list(self, depth):
        kind = self.pick(["any", "number", "integer", "text", "truth"])
        members = (self.argument(kind, depth - 1) for _ in range(self.random.randint(0, 3)))
        return "{" + ", ".join(members) + "}"

    def ad(self, depth):
        names = self.random.sample(["Mem", "Cpus", "Own", "Want"], self.random.randint(0, 2))
        return "[" + "; ".join(f"{name} = {self.inner(depth)}" for name in names) + "]"

    def ads(self, depth):
        return self.pick(["Gpus", "{Gpu, Opts}", f"{{{self.ad(depth)}, {self.ad(depth)}}}"])

    def condition(self, depth):
        # HTCondor loses its place after a bare name that is not in MY.
        comparison = f"{self.name(depth)} {self.pick(['<', '=?=', '+'])} {self.inner(0)}"
        return self.pick(["Yes", "Free", "Fits", f"({self.name(depth)})", comparison, comparison])

    def name(self, _depth):
        return self.pick(["", "", "MY.", "TARGET."]) + self.pick(_NAMES.split())

    def plain(self, _depth):
        return self.pick(["Cpus", "Name", "Free", "Fits", "Loop", "Nothing", "Want", "1"])

    def truth(self, _depth):
        return self.pick(["true", "false", "true", "false", "undefined", "error"])

    def integer(self, _depth):
        return self.pick(_INTEGERS.split())

    def number(self, _depth):
        return self.pick(self.pick([_INTEGERS, _REALS]).split())

    def step(self, depth):
        return self.make(self.pick(["number", "list"]), depth)

    def style(self, _depth):
        return self.pick("123")

    def seconds(self, _depth):
        return self.pick(["0", "5", "75.5", "-90", "3700", "200000", "1783286345"])

    def moment(self, depth):
        date = self.make("date", depth)
        return self.pick([date, self.seconds(depth) + self.pick(["", ", 3600", ", -28800"])])

    def time(self, depth):
        seconds = self.seconds(depth)
        return self.pick([f"absTime({self.moment(depth)})", f"relTime({seconds})", seconds])
