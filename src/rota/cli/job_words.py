"""Where a job's own words start and end among the options, which Click cannot tell alone."""

import os
from collections.abc import Callable
from typing import Any

import click

_IS_COMMAND = "rota.is_command"


def came_after_dashes() -> bool:
    """Whether the current command's words followed a `--`."""
    return bool(click.get_current_context().meta.get(_IS_COMMAND))


class JobWords(click.Argument):
    """Notes a `--`, which Click drops, and lets options follow a job file."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        super().add_to_parser(parser, ctx)
        parse = parser.parse_args

        def words_of(args: list[str]) -> tuple[str, ...]:
            try:
                words = parse(list(args))[0].get(self.name)
            except click.UsageError:
                return ()
            return words if isinstance(words, tuple) else ()

        def parse_args(args: list[str]) -> Any:
            args = _spare_the_job(args, words_of)
            parsed = parse(list(args))
            words = parsed[0].get(self.name)
            if not isinstance(words, tuple) or not words or ctx.resilient_parsing:
                return parsed
            ctx.meta[_IS_COMMAND] = args[: -len(words)][-1:] == ["--"]
            if ctx.meta[_IS_COMMAND] or len(words) == 1:
                return parsed
            from rota.formats.command_line import names_job_file

            # A misspelt script is to be reported as missing, not its options as unknown.
            exists = words[0] == "-" or os.path.exists(words[0])
            parser.allow_interspersed_args = exists and names_job_file(words[0])
            return parse(list(args))

        parser.parse_args = parse_args


def _spare_the_job(args: list[str], words_of: Callable[[list[str]], tuple[str, ...]]) -> list[str]:
    """Ahead of the job, the word after `--force` is a step only if a job file is still to come."""
    if "--force" not in args[:-1]:
        return args
    from rota.formats.detect import is_script

    at = args.index("--force")
    if "--" in args[:at] or words_of(args[:at]):
        return args
    word, rest = args[at + 1], args[at + 2 :]
    if word.startswith("-") and word != "-":
        return [*args[: at + 1], *_spare_the_job(args[at + 1 :], words_of)]
    spared = _spare_the_job(rest, words_of)
    later = "" if "--" in rest else next(iter(words_of(spared)), "")
    is_file = word == "-" or "/" in word or ("." in word and os.path.isfile(word))
    if not is_file and (
        later == "-"
        or later.endswith((".yaml", ".yml", ".json"))
        or (os.path.exists(later) and not is_script(later))
    ):
        return [*args[:at], f"--force={word}", *spared]
    return [*args[:at], "--force=*", word, *rest]
