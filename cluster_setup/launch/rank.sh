#!/bin/bash
# One rank of a job, under mpirun or srun: rank [--env NAME] [--master HOST] [--port PORT] [--cpu] [--] COMMAND...
# It sets RANK, LOCAL_RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. The rank's device is the one numbered LOCAL_RANK.
environment= master= port=${MASTER_PORT:-29500} on_cpu=
while :; do
    case $1 in
    --env) environment=$2 ;;
    --master) master=$2 ;;
    --port) port=$2 ;;
    --cpu) on_cpu=yes && shift && continue ;;
    --) shift && break ;;
    -* | '') echo "usage: $0 [--env NAME] [--master HOST] [--port PORT] [--cpu] [--] COMMAND..." >&2 && exit 2 ;;
    *) break ;;
    esac
    shift 2 || set --
done
command=("$@")
set -- # Or the scripts sourced below would take these arguments for theirs.

if [ "$environment" ]; then
    unset PYTHONPATH PYTHONHOME # Before env.sh, in which a toolkit may add its own modules.
    export PYTHONNOUSERSITE=1
fi
[ ! -r /etc/cluster-setup/env.sh ] || . /etc/cluster-setup/env.sh

if [ "$OMPI_COMM_WORLD_RANK" ]; then
    export RANK=$OMPI_COMM_WORLD_RANK LOCAL_RANK=$OMPI_COMM_WORLD_LOCAL_RANK WORLD_SIZE=$OMPI_COMM_WORLD_SIZE
    [ "$master" ] || read -r master _ </etc/cluster-setup/hostfile
elif [ "$SLURM_STEP_NODELIST" ]; then
    export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=${SLURM_STEP_NUM_TASKS:-$SLURM_NTASKS}
    # Slurm puts rank 0 on the first node in its own order.
    master=$(scontrol show hostnames "$SLURM_STEP_NODELIST" | head -n 1)
else
    export RANK=0 LOCAL_RANK=0 WORLD_SIZE=1
fi
export MASTER_ADDR=${master:-$HOSTNAME} MASTER_PORT=$port

[ "$on_cpu" ] || [ ! -r /etc/cluster-setup/device.sh ] || . /etc/cluster-setup/device.sh

if [ "$environment" ]; then
    [[ $environment != /*/envs/* ]] || . "${environment%/envs/*}/etc/profile.d/conda.sh"
    conda activate "$environment" || exit
fi

exec "${command[@]}"
