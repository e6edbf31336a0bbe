# Unpacks the archive on its input into a new directory for `job` on the `share`, which only `user` can enter.
# It runs as that user. `hand_to` is the owner that the files get in the end, if not that user.
#
# It prints `ready`, and when it has finished `private` or `exposed` with the name of the directory above the job's.
# Exposed means that the share is not sticky, so that others can rename what is in it.
: "${share:?}" "${user:?}" "${job:?}" "${hand_to?}"

is_mine() {
    [ "$(stat -c %u "$1" 2>/dev/null)" = "$me" ]
}

# enter DIRECTORY: unless another user made it, or can write to it. From then on its name does not matter.
enter() {
    is_mine "$1" && cd "$1" 2>/dev/null && is_mine . && [[ $(stat -c %A .) == d????-??-? ]]
}

enter_my_jobs() {
    mkdir -m 711 "$share/$user-jobs" 2>/dev/null || true
    for parent in "$share/$user-jobs" "$share/$user-jobs".??????; do
        ! enter "$parent" || return 0
    done
    parent=$(mktemp --dry-run "$share/$user-jobs.XXXXXX")
    mkdir -m 711 "$parent"
    enter "$parent" || { echo "$parent does not belong to $user, or others can write to it." >&2 && exit 1; }
}

echo ready
umask 077
me=$(id -u)
if probe=$(mktemp "$share/.cluster-setup.XXXXXX" 2>/dev/null); then # A share may know root as nobody.
    [ "$me" != 0 ] || me=$(stat -c %u "$probe")
    rm "$probe"
fi
enter_my_jobs
mkdir -m 700 "$job"
tar -x --no-same-owner --no-overwrite-dir -C "$job"
[ -z "$hand_to" ] || chown -hR "$hand_to" "$job"
exposed=$(find "$share/" -maxdepth 0 -perm /022 ! -perm -1000 -printf exposed)
echo "${exposed:-private} ${parent##*/}"
