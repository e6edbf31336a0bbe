# Runs its arguments, a systemd-nspawn, in the cgroups, and again whenever the node reboots.
#
# cgroups has a directory on each line. This script has a mount namespace of its own.

: "${cgroups:?}"
IFS=$'\n'
# shellcheck disable=SC2206 # An item for each line.
directories=($cgroups)
mount -t tmpfs tmpfs /run # Keeps nspawn's locks and records off the host.
while :; do
    mkdir -p "${directories[@]}"
    status=0
    (
        for cgroup in "${directories[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs" || exit; done
        exec "$@"
    ) || status=$?
    [ "$status" = 133 ] || exit "$status" # That is how nspawn asks to be started again.
    find "${directories[@]}" -depth -type d -delete || true # One that is still busy is used again.
done
