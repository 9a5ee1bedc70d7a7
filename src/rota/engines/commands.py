"""Running an engine's own commands, free of what the server happened to inherit."""

from collections.abc import Iterable, Mapping, Sequence

from rota.engines.interface import Element, Phase, Sighting
from rota.engines.shell import Completed, Shell, UnreachableError

STAND_INS = ".rota-stand-ins"
"""A folder with this file holds rota's own `sbatch` and its kin."""
TIMEOUT_S = 60.0

# It runs where the engine is, since that is whose PATH and variables count.
_PROLOGUE = f"""\
set -f
[ -z "$1" ] || unset $(command -p awk -v drop="$1" -v keep="$2" \\
  'BEGIN {{ for (name in ENVIRON) if (name ~ drop && name !~ keep) print name }}')
shift 2
IFS=: rota_path=
for rota_dir in $PATH; do
  [ -e "$rota_dir/{STAND_INS}" ] || rota_path=${{rota_path:+$rota_path:}}$rota_dir
done
PATH=${{rota_path:-/nonexistent}}
exec "$@"
"""
_MOST_WORDS = 2000


async def run(
    shell: Shell,
    argv: Sequence[str],
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    drop: Iterable[str] = (),
    keep: Iterable[str] = (),
) -> Completed:
    """Inherited variables are unset if they start with one of `drop`, unless named in `keep`."""
    prefixes = "|".join(drop)
    dropped = prefixes and f"^({prefixes})[A-Za-z0-9_]*$"
    kept = f"^({'|'.join(['PATH', *keep, *(env or {})])})$"
    wrapped = ["/bin/sh", "-c", _PROLOGUE, "sh", dropped, kept, *argv]
    try:
        done = await shell.run(wrapped, stdin=stdin, env=env, cwd="/", timeout_s=TIMEOUT_S)
    except UnreachableError as error:
        raise UnreachableError(error.cause.replace("/bin/sh", argv[0]), error.mend) from None
    if done.status == 127:
        mend = "Put the engine's commands on the PATH of a shell that is not interactive."
        raise UnreachableError(f"{argv[0]} is not found on {shell.host or 'this machine'}.", mend)
    return done


def answer(done: Completed) -> str:
    """What a query printed. One that failed says nothing about any job."""
    if done.status:
        raise UnreachableError(words(done))
    return done.stdout


def words(done: Completed) -> str:
    """The site's own account of a failure."""
    said = (done.stderr.strip() or done.stdout.strip())[-_MOST_WORDS:]
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    return "\n".join(lines) or f"The engine's command ended with status {done.status}."


def liveliest(found: Iterable[tuple[Element, Sighting]]) -> dict[Element, Sighting]:
    """If a tag was submitted twice after all, the copy that may yet do the work speaks for it."""

    def life(pair: tuple[Element, Sighting]) -> tuple[bool, bool, bool]:
        seen = pair[1]
        return seen.phase is not Phase.ENDED, seen.cause is None, seen.phase is Phase.RUNNING

    return dict(sorted(found, key=life))
