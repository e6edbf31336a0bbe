# Sourced by `rank`: puts a container runtime before its `command`, and hands its `variables` to the container.
# Like `rank`, it keeps going after errors. It only puts a command together.
# shellcheck disable=SC2154 # `rank` and device.sh set these variables.

# What the launchers, the rank wrapper and env.sh set for the libraries.
_PASSED='^(RANK|LOCAL_|WORLD_SIZE|MASTER_|GROUP_|CROSS_|TORCHELASTIC_|TF_CONFIG|NCCL_|GLOO_|TP_SOCKET_|HCCL_|HSA_|CM_|'
_PASSED+='UCX_|FI_|ASCEND_DEVICE_ID|CUDA_DEVICE_ORDER|CLUSTER_SETUP_|PYTHON(UNBUFFERED|NOUSERSITE)|USER$|HOME$)'
_PASSED+='|_VISIBLE_DEVICES$'

in_apptainer() {
    local run=("${option[runtime]}" exec --pwd "$PWD") each
    [ "$accelerator" != nvidia ] || run+=(--nv) # The other vendors' devices come with /dev.
    for each in "${binds[@]}"; do run+=(--bind "$each"); done
    unset PYTHONPATH PYTHONHOME LD_PRELOAD
    # Only by these names do they win over the image's own. NO_EVAL keeps its shell from running what they hold.
    for each in "${variables[@]}"; do export "APPTAINERENV_$each" "SINGULARITYENV_$each"; done
    export APPTAINER_NO_EVAL=1 SINGULARITY_NO_EVAL=1
    command=("${run[@]}" "${container_arguments[@]}" "${option[container]}" "${command[@]}")
}

in_docker_or_podman() {
    local run=("${option[runtime]}" run --rm --uts=host --workdir "$PWD") each
    [[ " ${container_arguments[*]}" == *" --net"* ]] || run+=(--network=host)
    run+=("--ulimit=memlock=$(ulimit -Hl | awk '{ print $1 == "unlimited" ? -1 : $1 * 1024 }')")
    # Ranks on one node talk through shared memory, so by default they all have the node's.
    [ "${option[shm-size]}" ] && run+=("--shm-size=${option[shm-size]}") || run+=(--ipc=host)
    if [ "${option[record]}" ]; then
        run+=("--label=$CLUSTER_SETUP_JOB")
        : >"${option[record]}/${option[runtime]}" # Tells the guard to look for that label.
    fi
    if [ "${option[runtime]}" = docker ]; then
        run+=(--init --user "$(id -u):$(id -g)")
        for each in $(id -G); do run+=(--group-add "$each"); done
        [ "$accelerator" != nvidia ] || run+=(--gpus=all)
    else
        run+=(--group-add=keep-groups --security-opt=label=disable)
        [ "$(id -u)" = 0 ] || run+=(--userns=keep-id)
        [ -z "$SLURM_JOB_ID" ] || run+=(--cgroups=disabled) # Or it would leave the job's, and its limits.
        [ "$accelerator" != nvidia ] || run+=(--device=nvidia.com/gpu=all)
    fi
    [ "${accelerator:-nvidia}" = nvidia ] || for each in "${all_files[@]}"; do run+=(--device "$each"); done
    [[ $CLUSTER_SETUP_RDMA != *NCCL_IB_HCA=* ]] || for each in /dev/infiniband/{uverbs*,rdma_cm}; do
        [ ! -c "$each" ] || run+=(--device "$each")
    done
    [[ "${binds[*]/%/:}" == *":$HOME:"* ]] || binds+=("$HOME:$HOME") # For the frameworks' caches.
    for each in "${binds[@]}"; do run+=(--volume "$each"); done
    for each in $(compgen -e | grep -E "$_PASSED"); do run+=(--env "$each=${!each}"); done
    for each in "${variables[@]}"; do run+=(--env "$each"); done
    # Podman leaves a helper for all of the user's containers, which must not bear the name of this job.
    unset CLUSTER_SETUP_JOB
    command=("${run[@]}" "${container_arguments[@]}" "${option[container]}" "${command[@]}")
}

export PYTHONNOUSERSITE=1
for each in /etc/cluster-setup ${accelerator:+"${driver[@]}"}; do [ ! -e "$each" ] || binds+=("$each:$each:ro"); done
case ${option[runtime]:=apptainer} in
apptainer | singularity) in_apptainer ;;
*) in_docker_or_podman ;;
esac
variables=()
