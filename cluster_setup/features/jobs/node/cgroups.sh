# Functions that hold processes in cgroups called `name`, which no child leaves by setsid, a double fork or env -i.
#
# Each such cgroup is made below the one that the process is in, and only in the tree in which systemd tracks
# processes. So every limit and device rule that the process had still holds. Callers may have turned off stopping
# on errors, and a cgroup vanishes with its login session, so these functions rely on neither.
: "${name:?}"

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    tree=/sys/fs/cgroup hierarchy=0:
elif [ -e /sys/fs/cgroup/unified/cgroup.controllers ]; then
    tree=/sys/fs/cgroup/unified hierarchy=0:
else
    tree=/sys/fs/cgroup/systemd hierarchy='[0-9]*:name=systemd'
fi

# cgroup_of PID: prints the directory of its cgroup, without the part that is ours.
cgroup_of() {
    local path
    path=$(sed -n "s|^$hierarchy:|$tree|p" "/proc/$1/cgroup") && [ "$path" ] && printf '%s\n' "${path%%/"$name"*}"
}

# hold PID [CHILD]: moves the process into our cgroup, or into that child of it.
hold() {
    local cgroup
    cgroup=$(cgroup_of "$1") && cgroup+=/$name/${2-} && mkdir -p "$cgroup" && echo "$1" >"$cgroup/cgroup.procs"
}

# Prints the directories of our cgroups. The functions below take such a list, a directory on each line.
our_cgroups() {
    find "$tree" -type d -name "$name" -prune -print 2>/dev/null || true
}

# search CGROUPS EXPRESSION...: runs find in each.
search() {
    local cgroup
    printf '%s\n' "$1" | while IFS= read -r cgroup; do
        [ -z "$cgroup" ] || find "$cgroup" "${@:2}" 2>/dev/null || true
    done
}

# members CGROUPS: prints their processes. 0 stands for one of another PID namespace, and to kill it would mean us.
members() {
    search "$1" -name cgroup.procs -exec grep -hvx 0 {} +
}

# signal NAME PIDS: of which some may have ended meanwhile.
signal() {
    # shellcheck disable=SC2086 # A list of numbers.
    kill -s "$1" -- $2 2>/dev/null || true
}

# outlive SECONDS CGROUPS: whether they still have a process after that long.
outlive() {
    local tenths
    for ((tenths = $1 * 10; tenths > 0; tenths--)); do [ "$(members "$2")" ] && sleep 0.1 || return; done
}

# end_members CGROUPS [PIDS]: sends SIGTERM to all but those that have had it, and after 5 s SIGKILL to what is left.
end_members() {
    signal TERM "$(members "$1" | grep -vxF -e "${2-}")"
    outlive 5 "$1" || return 0
    # Freeing a device's memory can take many seconds. Only cgroup.kill, since Linux 5.14, is faster than any fork.
    for _ in {1..20}; do
        search "$1" -name cgroup.kill -exec sh -c "echo 1 >\"\$0\"" {} \;
        signal KILL "$(members "$1")"
        outlive 1 "$1" || return 0
    done
}

# let_go PID: moves the process out of our cgroup, to where it came from.
let_go() {
    local cgroup
    { cgroup=$(cgroup_of "$1") && echo "$1" >"$cgroup/cgroup.procs"; } 2>/dev/null || true
}

# delete_cgroups CGROUPS: those that are empty.
delete_cgroups() {
    search "$1" -depth -type d -exec rmdir {} +
}
