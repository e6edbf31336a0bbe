# guard.sh JOB DIRECTORY SECONDS CLAIM...: looks after one job on one node, as root, while the controller keeps asking.
# It holds the job's claims, and answers each line with the state of the ranks. At `stop`, at the end of its input or
# after SECONDS of silence, it ends the job's processes. Then it removes the job's directory; if it was told to
# stop, only after one more line.
job=$1 directory=$2 patience=$3 claims=/run/cluster-setup/claims
shift 3
trap '' HUP PIPE
trap 'rm -rf "$directory" "$claims/$job"' EXIT

claim() {
    mkdir -p $claims
    exec 8<$claims && flock 8
    for other in $claims/*; do [ ! -e "$other" ] || flock --nonblock "$other" rm "$other"; done
    ! printf '%s\n' "$@" | grep -sxFf - $claims/* || exit
    exec 9>"$claims/$job" && flock 9
    printf '%s\n' "$@" >&9
    exec 8<&-
}

# descendants PID...: prints those of the processes that are alive, and all below them.
descendants() {
    cat /proc/[0-9]*/stat 2>/dev/null | sed 's/ (.*) / /' | awk -v known="$*" '
        $2 != "Z" { parent[$1] = $3 }
        END {
            for (count = split(known, list); count; count--) ours[list[count]]
            for (process in parent) {
                for (each = process; each > 1 && !(each in ours) && each in parent; ) each = parent[each]
                if (each in ours) print process
            }
        }'
}

# having NAME=VALUE PID...: prints those with that in their environment.
having() {
    printf '/proc/%s/environ\n' "${@:2}" | timeout 10 xargs grep -lszxF "$1" | cut -d / -f 3
}

# Those that have the job's mark, those found before, and the descendants of both.
find_processes() {
    processes=$(descendants $processes $(cd /proc && having "CLUSTER_SETUP_JOB=$job" [0-9]*))
    [ "$processes" ]
}

# outlive SECONDS: whether any are left after that long.
outlive() {
    for ((end = SECONDS + $1; SECONDS < end; )); do sleep 0.1 && find_processes || return; done
}

withdraw() {
    [ ! -e "$directory/queued" ] || timeout 10 scancel --name="$job" "$@"
}

# The ranks go first, so that their launcher can end by itself. Open MPI's crashes if it is signalled meanwhile.
end_processes() {
    find_processes || return
    ranks=$(descendants $(having CLUSTER_SETUP_SUPERVISED=yes $processes))
    kill -TERM $ranks
    outlive 5 || return
    kill -TERM $(grep -vxF -e "$ranks" <<<"$processes")
    outlive 5 || return
    # Freeing a device's memory can take many seconds.
    for _ in {1..20}; do kill -KILL $processes; outlive 1 || return; done
}

# Slurm ends Podman's monitor with the job, and the dead container then stays on the list as running.
forget_containers() {
    [ -e "$directory/ranks/podman" ] || return
    local remove="podman ps --all --quiet --filter label=$job | xargs -r podman rm --force --time 0"
    timeout 20 runuser --login "$(stat -c %U "$directory/ranks")" --shell /bin/sh -c "$remove" </dev/null >&2 9>&-
}

claim "$@"
echo ready
while read -r -t "$patience" word && [ "$word" != stop ]; do
    set -- "$directory"/ranks/*.log
    if [ -e "$directory/ranks/failed" ]; then echo failed; elif [ -e "$1" ]; then echo running; else echo idle; fi
done
rm -f "$directory/rank" # So that no rank which is still on its way can start.
# Twice, since the job may have been submitted in between. An mpirun in the allocation gets time to end by itself.
[ -e "$directory/through-mpirun" ] && first=--state=PENDING || first=
{ withdraw $first; end_processes; withdraw; forget_containers; } 2>/dev/null
[ "$word" = stop ] || exit
echo stopped $processes
read -r -t "$patience" _
