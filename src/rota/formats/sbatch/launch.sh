# Runs the command in "$@" with the variables and commands that a script expects of Slurm.
# It is given $rota_script, its $rota_copy, $rota_job_id, $rota_tasks, $rota_srun and rota_export_stated.
chmod u+x "$rota_copy"
rota_folder=${rota_copy%/*}/.bin

# In a Slurm job that was asked for on the script's behalf, all else is already real.
if [ "${SLURM_JOB_ID-}" != "${ROTA_SLURM_JOB:-none}" ]; then
    rota_host=$(uname -n)
    rota_host=${rota_host%%.*}
    unset SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE SLURM_GPUS_ON_NODE SLURM_JOB_GPUS
    export SLURM_JOB_ID="$rota_job_id" SLURM_JOBID="$rota_job_id" SLURM_TASK_PID=$$ \
        SLURM_JOB_NODELIST="$rota_host" SLURM_NODELIST="$rota_host" SLURMD_NODENAME="$rota_host" \
        SLURM_JOB_NUM_NODES=1 SLURM_NNODES=1 SLURM_NODEID=0 SLURM_PROCID=0 SLURM_LOCALID=0 \
        SLURM_GTIDS=0 SLURM_NTASKS="$rota_tasks" SLURM_NPROCS="$rota_tasks" \
        SLURM_TASKS_PER_NODE="$rota_tasks" SLURM_CPUS_ON_NODE="$ROTA_CPUS" \
        SLURM_JOB_CPUS_PER_NODE="$ROTA_CPUS" SLURM_JOB_USER="${USER-}" SLURM_CLUSTER_NAME=rota \
        SLURM_CPUS_PER_TASK=$((ROTA_CPUS > rota_tasks ? ROTA_CPUS / rota_tasks : 1))
    # Some sites set SLURM_TMPDIR, and their scripts empty it without looking.
    export SLURM_JOB_PARTITION=rota SLURM_JOB_QOS=normal SLURM_TMPDIR="$ROTA_SCRATCH"
    rota_export_stated
    [ "$ROTA_MEM_MIB" = 0 ] || export SLURM_MEM_PER_NODE="$ROTA_MEM_MIB"
    [ "$ROTA_ATTEMPT" = 1 ] || export SLURM_RESTART_COUNT=$((ROTA_ATTEMPT - 1))
    if [ -n "${CUDA_VISIBLE_DEVICES-}" ]; then
        export SLURM_JOB_GPUS="$CUDA_VISIBLE_DEVICES"
        export SLURM_GPUS_ON_NODE="$(IFS=,; set -- $CUDA_VISIBLE_DEVICES; echo $#)"
    fi

    for rota_name in srun scontrol; do
        printf %s "$rota_srun" >"$rota_folder/$rota_name" && chmod u+x "$rota_folder/$rota_name"
        # A login shell starts its PATH afresh, but bash keeps the functions that it is given.
        set -- "BASH_FUNC_$rota_name%%=() { \"\$ROTA_SCRATCH/.slurm/.bin/$rota_name\" \"\$@\"; }" "$@"
    done
    PATH=$rota_folder:$PATH
    {
        printf 'JobId=%s JobName=%s\n' "$SLURM_JOB_ID" "$SLURM_JOB_NAME"
        printf '   %s\n' JobState=RUNNING "Partition=$SLURM_JOB_PARTITION" "NodeList=$rota_host" \
            "NumNodes=1 NumCPUs=$ROTA_CPUS NumTasks=$rota_tasks CPUs/Task=$SLURM_CPUS_PER_TASK" \
            "Command=$rota_script" "WorkDir=$PWD"
    } >"$rota_folder/.job"
fi
# Each task of the script would otherwise start a thread for every CPU of the job.
[ "${OMP_NUM_THREADS-}" != "$ROTA_CPUS" ] || OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}
exec env "$@"
