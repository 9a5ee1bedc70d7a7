"""The one error that reading ClassAd text can raise."""

from typing import Self


class ClassAdSyntaxError(ValueError):
    """What is wrong, how to mend it, and where. Lines and columns count from 1."""

    def __init__(self, cause: str, mend: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause, mend, line, column)
        self.cause = cause
        self.mend = mend
        self.line = line
        self.column = column

    @classmethod
    def at(cls, text: str, offset: int, cause: str, mend: str) -> Self:
        line = text.count("\n", 0, offset) + 1
        return cls(cause, mend, line, offset - text.rfind("\n", 0, offset))

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.cause}\n  {self.mend}"
