#!/bin/sh
# Stands in for srun, and for `scontrol show`, in a script on one node without Slurm.
fail() { echo "${0##*/}: error: $1 needs Slurm, and rota is running this job without it" >&2; exit 1; }
if [ "${0##*/}" = scontrol ]; then
    case " $* " in
        " show hostname"* | " show hostlist "*) echo "${3:-$SLURM_JOB_NODELIST}" | tr , '\n' ;;
        *" show"*" job"*[\ =]"$SLURM_JOB_ID "*) cat "${0%/*}/.job" ;;
        *) fail "\"$*\"" ;;
    esac
    exit
fi

tasks=$SLURM_NTASKS cpus=$SLURM_CPUS_PER_TASK input='' output='' error='' mpi=none label='' adds=''
while [ $# -gt 0 ]; do
    case $1 in
        --) shift; break ;;
        --*=*) option=${1%%=*} value=${1#*=} ;;
        -[AbBcCdDeGiJLmMnNopqrStTwx]?*) value=${1#??}; option=${1%"$value"} ;;
        -[AbBcCdDeGiJLmMnNopqrStTwx] | --account | --chdir | --comment | --constraint | --cpu-bind | \
            --cpu_bind | --cpus-per-* | --distribution | --err* | --exclude | --export | --gpu* | \
            --gres* | --hint | --input | --job* | --mem* | --mpi | --nodelist | --nodes | --ntasks* | \
            --open-mode | --out* | --partition | --qos | --tasks* | --threads-per-core | --time | --wait)
            option=$1 value=${2-}; shift ;;
        -*) option=$1 value='' ;;
        *) break ;;
    esac
    shift
    case $option in
        -n | --ntasks | --tasks) tasks=$value counted=1 ;;
        --ntasks-per-node | --tasks-per-node) [ -n "${counted-}" ] || tasks=$value ;;
        -c | --cpus-per-task) cpus=$value ;;
        -N | --nodes) [ "${value%%-*}" = 1 ] || fail "more than one node" ;;
        -D | --chdir) cd -- "$value" || exit ;;
        -i | --input) input=$value ;;
        -o | --out*) output=$value ;;
        -e | --err*) error=$value ;;
        -l | --label) label=1 ;;
        --open-mode) [ "$value" != append ] || adds=1 ;;
        --mpi) mpi=$value ;;
        --export)
            IFS=,; set -f
            for pair in $value; do case $pair in *=*) export "${pair?}" ;; esac; done
            unset IFS; set +f ;;
        --multi-prog | --container* | --het-group | --*prolog | --*epilog) fail "$option" ;;
    esac
done
[ $# -gt 0 ] || { echo "srun: fatal: no command given" >&2; exit 1; }
[ "$tasks" -ge 1 ] || exit
[ "$tasks" = 1 ] || [ "$mpi" = none ] || fail "--mpi=$mpi"

step=0
while ! mkdir "${0%/*}/step$step" 2>/dev/null; do
    [ -d "${0%/*}/step$step" ] || break
    step=$((step + 1))
done
export SLURM_NTASKS="$tasks" SLURM_NPROCS="$tasks" SLURM_STEP_NUM_TASKS="$tasks" \
    SLURM_CPUS_PER_TASK="$cpus" SLURM_STEP_ID=$step SLURM_STEPID=$step \
    SLURM_STEP_NUM_NODES=1 SLURM_STEP_NODELIST="$SLURM_JOB_NODELIST"

named() {
    rest=$1 file=''
    [ "$rest" != none ] || rest=/dev/null
    while [ "${rest#*%?}" != "$rest" ]; do
        file=$file${rest%%\%*} rest=${rest#*%}
        case $rest in
            j*) file=$file$SLURM_JOB_ID ;;
            J*) file=$file$SLURM_JOB_ID.$step ;;
            A*) file=$file${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID} ;;
            a*) file=$file$ROTA_INDEX ;;
            x*) file=$file$SLURM_JOB_NAME ;;
            u*) file=$file$SLURM_JOB_USER ;;
            N*) file=$file$SLURM_JOB_NODELIST ;;
            n*) file=${file}0 ;;
            s*) file=$file$step ;;
            t*) file=$file$rank ;;
            %*) file=$file% ;;
            *) file=$file%${rest%"${rest#?}"} ;;
        esac
        rest=${rest#?}
    done
    file=$file$rest
}

one() {
    export SLURM_PROCID=$rank SLURM_LOCALID=$rank
    case $input in '' | all | 0) ;; *) named "$input"; exec <"$file" ;; esac
    [ -z "$output" ] || { named "$output"; exec >>"$file" 2>&1; }
    [ -z "$error" ] || { named "$error"; exec 2>>"$file"; }
    [ -n "$label" ] || exec "$@"
    exec 3>&1
    exit "$({ { "$@" 4>&-; echo $? >&4; } | sed "s/^/$rank: /" >&3; } 4>&1)"
}

rank=0
while [ -z "$adds" ] && [ $rank -lt "$tasks" ]; do
    for name in "$output" "$error"; do [ -z "$name" ] || { named "$name"; : >"$file"; }; done
    rank=$((rank + 1))
done
rank=0 others='' worst=0
[ "$tasks" -gt 1 ] || one "$@"
exec 5<&0
while [ $rank -lt "$tasks" ]; do
    if [ $rank = 0 ]; then one "$@" <&5 & else one "$@" & fi
    others="$others $!" rank=$((rank + 1))
done
trap 'kill $others' TERM
for pid in $others; do
    wait "$pid"
    status=$?
    [ $status -le $worst ] || worst=$status
done
exit $worst
