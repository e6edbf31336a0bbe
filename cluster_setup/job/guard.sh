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

# Those that have the job's mark in their environment, those found before, and the descendants of both.
find_processes() {
    local marked
    marked=$(timeout 10 grep -lszxF "CLUSTER_SETUP_JOB=$job" /proc/[0-9]*/environ | cut -d / -f 3)
    processes=$(cat /proc/[0-9]*/stat 2>/dev/null | sed 's/ (.*) / /' | awk -v known="$(echo $processes $marked)" '
        $2 != "Z" { parent[$1] = $3 }
        END {
            for (count = split(known, list); count; count--) ours[list[count]]
            for (process in parent) {
                for (each = process; each > 1 && !(each in ours) && each in parent; ) each = parent[each]
                if (each in ours) print process
            }
        }')
    [ "$processes" ]
}

withdraw() {
    [ ! -e "$directory/queued" ] || timeout 10 scancel --name="$job"
}

end_processes() {
    find_processes || return
    kill -TERM $processes
    for ((end = SECONDS + 10; SECONDS < end; )); do sleep 0.1 && find_processes || return; done
    # Freeing a device's memory can take many seconds.
    for ((end = SECONDS + 20; SECONDS < end; )); do kill -KILL $processes; sleep 0.2 && find_processes || return; done
}

claim "$@"
echo ready
while read -r -t "$patience" word && [ "$word" != stop ]; do
    set -- "$directory"/ranks/*.log
    if [ -e "$directory/ranks/failed" ]; then echo failed; elif [ -e "$1" ]; then echo running; else echo idle; fi
done
rm -f "$directory/rank" # So that no rank which is still on its way can start.
{ withdraw; end_processes; withdraw; } 2>/dev/null # The job may have been submitted in between.
[ "$word" = stop ] || exit
echo stopped $processes
read -r -t "$patience" _
