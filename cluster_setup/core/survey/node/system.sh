# Answers the survey's questions about the system, a section each. Any of them may fail, and then says nothing.
# Starting a program costs a millisecond on every node in every run, so built-ins are preferred.
#
# It is given two of our paths, and the functions section and ask_features.

: "${cache:?}" "${hostfile:?}"
exec 2>/dev/null
container='' hostname=''

has() { command -v "$1" >/dev/null; }
first_line() {
    local line=
    read -r line <"$1"
    printf '%s\n' "$line"
}

section began; first_line /proc/uptime
section os-release; cat /etc/os-release
section architecture; uname -m
section libc; getconf GNU_LIBC_VERSION
section kernel; first_line /proc/sys/kernel/osrelease
section boot; first_line /proc/sys/kernel/random/boot_id
section cores; lscpu --parse=socket,core
section systemd; [ -d /run/systemd/system ] && echo yes
section selinux; [ -e /sys/fs/selinux/enforce ] && echo yes
section container; { [ -s /run/systemd/container ] || systemd-detect-virt --container --quiet; } && container=yes
echo "$container"
section managers; for each in apt-get dnf yum; do has $each && echo $each; done
section hostname; read -r hostname </proc/sys/kernel/hostname; echo "$hostname"
section connection; echo "${SSH_CONNECTION-}"
section sudo-user; echo "${SUDO_USER-}"
section addresses; hostname -I
section networks; ip -o -4 address show | awk '{ print $2 "=" $4 }'
section cached; [ -d "$cache" ] && ls "$cache"
section provisioned; [ -e "$hostfile" ] && echo yes
ask_features
section ended; first_line /proc/uptime
