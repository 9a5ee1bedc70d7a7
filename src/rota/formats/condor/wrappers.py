"""What HTCondor's starter and DAGMan do around a program, as commands that wrap it.

Each function gives the words to put before a command, so they nest. Users' text is only ever an
argument. The scripts' variables start with `_r`, as they share the task's environment.
"""

# ruff: noqa: E501

from collections.abc import Sequence

RETURN, SUCCESS = "$RETURN", "$SUCCESS"
"""Words of a POST script that are replaced once the job has ended."""

# A stop reaches every process of a task. The wrapper waits for the program, and then does no more.
_PATIENT = "trap _r_stopped=1 TERM INT\n"
_STOPPED = "[[ $_r_stopped ]] && exit $_r_code\n"
_FAIL = '_r_fail() { echo "rota: $1" >&2; exit 1; }\n'

_SCRATCH = r"""_r_home=$PWD _r_in=$ROTA_SCRATCH _r_stamp=$ROTA_SCRATCH/.rota-start
_r_ops=("${@:2:$1}"); shift $(($1 + 1)); _r_argv=("$@"); set -- "${_r_ops[@]}"
_r_fetch() { if type -P curl >/dev/null; then curl -fsSLo "$2" -- "$1"; else wget -qO "$2" -- "$1"; fi; }
_r_copy() { mkdir -p -- "$(dirname -- "$2.")" || return
  if [[ -d $1 ]]; then cp -RLfT $3 -- "$1" "$2"; else cp -Lf $3 -- "$1" "$2"; fi; }
while (($#)); do case $1 in
  in) _r_copy "$2" "$_r_in/$3" -p || _r_fail "cannot transfer the input $2";;
  url) _r_fetch "$2" "$_r_in/$3" && touch -t 200001010000 "$_r_in/$3" || _r_fail "cannot fetch $2";;
  run) [[ $2 == /* && -x $2 ]] || {
    _r_copy "$2" "$_r_in/$3" -p && chmod u+x "$_r_in/$3" || _r_fail "cannot transfer the executable $2"
    for _r in "${!_r_argv[@]}"; do [[ ${_r_argv[_r]} == "$2" ]] && _r_argv[_r]=./$3; done; };;
esac; shift 3; done
declare -A _r_had; shopt -s nullglob dotglob; : >"$_r_stamp"
for _r in "$_r_in"/*; do _r_had[$_r]=1; done
cd "$_r_in" || exit; "${_r_argv[@]}"; _r_code=$?
[[ $_r_stopped ]] && exit $_r_code
cd "$_r_home" || exit; set -- "${_r_ops[@]}"
_r_lost() { echo "rota: cannot transfer the output $1" >&2; ((_r_code)) || _r_code=1; }
while (($#)); do case $1 in
  out) [[ -e $_r_in/$2 ]] && _r_copy "$_r_in/$2" "$3" || _r_lost "$2";;
  map) [[ ! -e $_r_in/$2 ]] || { _r_copy "$_r_in/$2" "$3" && rm -rf "${_r_in:?}/$2"; } || _r_lost "$2";;
  new) for _r in "$_r_in"/*; do
    [[ ! -f $_r || $_r == "$_r_stamp" || ${_r_had[$_r]} && $_r -ot $_r_stamp ]] ||
      cp -Lf -- "$_r" . || _r_lost "${_r##*/}"; done;;
esac; shift 3; done
exit $_r_code"""

_CHECKPOINT = r"""_r_saved=$1 _r_again=$2 _r_files=("${@:4:$3}"); shift $(($3 + 3))
if [[ -d $_r_saved ]]; then
  if ((ROTA_ATTEMPT > 1)); then cp -RfT -- "$_r_saved" . || exit; else rm -rf -- "$_r_saved"; fi
fi
while "$@"; _r_code=$?; ((_r_code == _r_again)); do
  if [[ $_r_saved ]]; then
    rm -rf -- "$_r_saved.new"; mkdir -p -- "$_r_saved.new" &&
      cp -Rp --parents -- "${_r_files[@]}" "$_r_saved.new" && rm -f "$_r_saved.new/.rota-start" &&
      rm -rf -- "$_r_saved" && mv -- "$_r_saved.new" "$_r_saved"
  fi
  [[ $_r_stopped ]] && exit $_r_code
done
[[ $_r_stopped || $_r_code != 0 || ! $_r_saved ]] || rm -rf -- "$_r_saved"
exit $_r_code"""

_AS_RETURN = r"""_r_told() { local _r_word _r_words=() _r_return=$1; shift
  ((_r_return > 128 && _r_return < 160)) && _r_return=$((128 - _r_return))
  for _r_word; do case $_r_word in
    '$RETURN') _r_word=$_r_return;; '$SUCCESS') ((_r_return)) && _r_word=False || _r_word=True;;
  esac; _r_words+=("$_r_word"); done; "${_r_words[@]}"; }
"""
_TWO_COMMANDS = """_r_pre=("${@:2:$1}"); shift $(($1 + 1)); _r_post=("${@:2:$1}"); shift $(($1 + 1))
"""
_NODE = f"""_r_skip=$1; shift; {_TWO_COMMANDS}"${{_r_pre[@]}}"; _r_code=$?
((_r_code && _r_code == _r_skip)) && exit 0
((_r_code)) && {{ echo "rota: the PRE script exited with code $_r_code" >&2; exit $_r_code; }}
{_STOPPED}"$@"; _r_code=$?
{_STOPPED}((${{#_r_post[@]}})) || exit $_r_code
_r_told $_r_code "${{_r_post[@]}}"; _r_code=$?
((_r_code)) && echo "rota: the POST script exited with code $_r_code" >&2
exit $_r_code"""
_AROUND = f"""{_TWO_COMMANDS}for _r in "$_r_pre" "$_r_post"; do [[ -f $_r && ! -x $_r ]] && chmod u+x "$_r"; done
"${{_r_pre[@]}}" || exit; "$@"; _r_code=$?
{_STOPPED}"${{_r_post[@]}}"; exit $_r_code"""

_SCRIPT = r"""_r_defer=$1 _r_wait=$2
[[ $3 ]] && exec >>"$3"; [[ $4 ]] && exec 2>>"$4"; shift 4
while "$@"; _r_code=$?; [[ $_r_code == "$_r_defer" ]]; do sleep "$_r_wait"; done; exit $_r_code"""

_ENTER = r"""cd -- "$1" || exit
for _r in "$3" "$4"; do [[ ! $_r ]] || { mkdir -p -- "$(dirname -- "$_r")" && : >"$_r"; } || exit; done
[[ ! $2 ]] || exec <"$2" || exit; [[ $3 ]] && exec >>"$3"; [[ $4 ]] && exec 2>>"$4"; exec "${@:5}" """

_REPEAT = r"""_r_left=$1 _r_final=$2; shift 2
until "$@"; do _r_code=$?
  [[ $_r_stopped || " $_r_final " == *" $_r_code "* ]] || ((_r_left-- == 0)) && exit $_r_code
  find "$ROTA_SCRATCH" -mindepth 1 -delete
done; exit 0"""

_SUCCEED = r""""${@:2}"; _r_code=$?; exit $((_r_code == $1 ? 0 : _r_code ? _r_code : 1))"""

_RECORD = f""""${{@:2}}"; _r_code=$?
{_STOPPED}((_r_code)) && [[ ! -e $1 ]] || exit 0
mkdir -p -- "${{1%/*}}" && echo $_r_code >"$1" """
_RECORDED = r"""_r_code=0; [[ -e $1 ]] && _r_code=$(head -n 1 -- "$1")
_r_told "$_r_code" "${@:2}" && rm -f -- "$1" """

_HOST = r"""_r_fill() { _r=${1//'$$(Name)'/$HOSTNAME}; _r=${_r//'$$(Machine)'/$HOSTNAME}; }
for _r_name in $(compgen -e); do _r_fill "${!_r_name}"; [[ $_r == "${!_r_name}" ]] || export "$_r_name=$_r"; done
_r_argv=(); for _r_word; do _r_fill "$_r_word"; _r_argv+=("$_r"); done; exec "${_r_argv[@]}" """


def _bash(script: str, *arguments: str) -> list[str]:
    return ["/bin/bash", "--norc", "-c", script, "rota", *arguments]


def _counted(words: Sequence[str]) -> list[str]:
    return [str(len(words)), *words]


def in_scratch(transfers: Sequence[tuple[str, str, str]]) -> list[str]:
    """Run in the scratch folder. A transfer is a kind, a source and a destination.

    `in`, `url` and `run` (the executable) come before. `out` (which must exist), `map` (which may
    not) and `new` (every new or changed file at the top) come after, in the order given.
    """
    words = [word for transfer in transfers for word in transfer]
    return _bash(_PATIENT + _FAIL + _SCRATCH, *_counted(words))


def checkpointing(code: int, saved: str, files: Sequence[str]) -> list[str]:
    """Start again at once after this exit code. A later attempt starts from the files `saved`."""
    return _bash(_PATIENT + _CHECKPOINT, saved, str(code), *_counted(files))


def node(pre: Sequence[str], post: Sequence[str], skip_code: int) -> list[str]:
    """DAGMan's rule: whichever ran last decides, and nothing runs after a PRE script fails."""
    return _bash(_PATIENT + _AS_RETURN + _NODE, str(skip_code), *_counted(pre), *_counted(post))


def around(before: Sequence[str], after: Sequence[str]) -> list[str]:
    """`+PreCmd` and `+PostCmd`. The program's own exit code decides."""
    return _bash(_PATIENT + _AROUND, *_counted(before), *_counted(after))


def script(defer: tuple[int, int] | None, stdout: str, stderr: str) -> list[str]:
    """A DAG's script, which may add its output to files, and be run again after a wait."""
    return _bash(_SCRIPT, *(map(str, defer) if defer else ("", "")), stdout, stderr)


def entering(folder: str, stdin: str, stdout: str, stderr: str) -> list[str]:
    """Open these late, since a PRE script may make them, or look at what they held."""
    return _bash(_ENTER, folder, stdin, stdout, stderr)


def repeating(retries: int, final_codes: Sequence[int]) -> list[str]:
    """A job's own retries, within one try of its node."""
    return _bash(_PATIENT + _REPEAT, str(retries), " ".join(map(str, final_codes)))


def succeeding(code: int) -> list[str]:
    """This exit code is the one success."""
    return _bash(_PATIENT + _SUCCEED, str(code))


def recording(path: str) -> list[str]:
    """Succeed, and leave the first failure of a node's jobs for `recorded`."""
    return _bash(_PATIENT + _RECORD, path)


def recorded(path: str) -> list[str]:
    return _bash(_AS_RETURN + _RECORDED, path)


def naming_host() -> list[str]:
    """Fill `$$(Name)` and `$$(Machine)`, in arguments and variables."""
    return _bash(_HOST)


def pinning_folder() -> list[str]:
    """A container that is kept apart from its host would otherwise start in its home."""
    return _bash('export APPTAINER_PWD=$PWD SINGULARITY_PWD=$PWD; exec "$@"')
