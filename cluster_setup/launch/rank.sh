#!/bin/bash
# One rank of a job, under any launcher: rank.sh ENV MASTER_ADDR MASTER_PORT COMMAND...
# ENV is a conda environment's directory, or "-" for none.
environment=$1
export MASTER_ADDR=$2 MASTER_PORT=$3
command=("${@:4}")
set -- # Or the scripts sourced below would take these arguments for theirs.

[ ! -r /etc/cluster-setup/env.sh ] || . /etc/cluster-setup/env.sh

if [ -n "$OMPI_COMM_WORLD_RANK" ]; then
    export RANK=$OMPI_COMM_WORLD_RANK LOCAL_RANK=$OMPI_COMM_WORLD_LOCAL_RANK WORLD_SIZE=$OMPI_COMM_WORLD_SIZE
elif [ -n "$SLURM_PROCID" ]; then
    export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
    # Slurm puts rank 0 on the first node in its own order.
    MASTER_ADDR=$(scontrol show hostnames "$SLURM_STEP_NODELIST" | head -n 1)
fi

if [ "$environment" != - ]; then
    unset PYTHONPATH PYTHONHOME
    export PYTHONNOUSERSITE=1
    . "${environment%/envs/*}/etc/profile.d/conda.sh" && conda activate "$environment" || exit
fi

exec "${command[@]}"
