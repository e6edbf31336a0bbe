# Answers the survey's questions about the system, each after a label. Any of them may fail, and then says nothing.
# Starting a program costs a millisecond on every node in every run, so built-ins are preferred.
#
# It is given our files' paths and marks, and the functions list_images and fabric.

: "${cache:?}" "${images:?}" "${hostfile:?}" "${munge_key:?}" "${slurm_conf:?}" "${header:?}" "${begin:?}" "${end:?}"
exec 2>/dev/null
container='' hostname=''

label() { printf '\036%s=' "$1"; }
has() { command -v "$1" >/dev/null; }
first_line() {
    local line=
    read -r line <"$1"
    printf '%s\n' "$line"
}
# The Slurm of EPEL comes with a slurm.conf, which nobody has configured.
is_as_packaged() {
    [ -d /etc/yum.repos.d ] && rpm --query --quiet --file "$1" &&
        ! rpm --verify --nodeps --file "$1" | grep "^..5.* $1\$" >/dev/null
}
any_exists() {
    local path
    for path; do [ ! -e "$path" ] || return 0; done
    return 1
}

label began; first_line /proc/uptime
label os-release; cat /etc/os-release
label architecture; uname -m
label libc; getconf GNU_LIBC_VERSION
label kernel; first_line /proc/sys/kernel/osrelease
label boot; first_line /proc/sys/kernel/random/boot_id
label cores; lscpu --parse=socket,core
label systemd; [ -d /run/systemd/system ] && echo yes
label selinux; [ -e /sys/fs/selinux/enforce ] && echo yes
label cloud-init; [ -d /etc/cloud/cloud.cfg.d ] && echo yes
label container; { [ -s /run/systemd/container ] || systemd-detect-virt --container --quiet; } && container=yes
echo "$container"
label managers; for each in apt-get dnf yum; do has $each && echo $each; done
label hard-limits
if prlimit --memlock=unlimited true; then
    echo unlimited
    first_line /proc/sys/fs/nr_open
else
    prlimit --pid 1 --memlock --nofile --output HARD --noheadings
fi

label hostname; read -r hostname </proc/sys/kernel/hostname; echo "$hostname"
label fqdn; sed 's/#.*//' /etc/hosts | grep -oiE "\s$hostname\.[a-z0-9.-]+"
label connection; echo "${SSH_CONNECTION-}"
label sudo-user; echo "${SUDO_USER-}"
label addresses; hostname -I
label networks; ip -o -4 address show | awk '{ print $2 "=" $4 }'
# In a container, the tunnel of Swarm shows only in what it takes off the MTU, without and with encryption.
label overlays; echo docker_gwbridge
[ -e /.dockerenv ] && grep -lxE '1450|1424' /sys/class/net/*/mtu | cut -d / -f 5
label fabric; fabric
label firewalld; has firewall-cmd && systemctl is-active --quiet firewalld && echo yes
label ufw; has ufw && grep -x ENABLED=yes /etc/ufw/ufw.conf
label sshd-drop-ins; grep -iE '^\s*Include\s+(/etc/ssh/)?sshd_config\.d/\*\.conf' /etc/ssh/sshd_config

label other-time-daemon
[ -z "$container" ] && systemctl is-active systemd-timesyncd ntp ntpsec openntpd | grep -x active >/dev/null &&
    timedatectl show --property=NTPSynchronized --value | grep -x yes
label time-servers
sed -snE 's/^NTP=//p; s/^(server|pool)\s+(\S+).*/\2/p' \
    /etc/systemd/timesyncd.conf /etc/systemd/timesyncd.conf.d/*.conf /etc/ntp.conf /etc/ntpsec/ntp.conf
label fstab; awk "/^$begin/, /^$end/ { next } \$1 !~ /^#/ { print \$2 }" /etc/fstab

label munge-key; sha256sum <"$munge_key"
label slurm-conf
if [ -s "$slurm_conf" ] && ! is_as_packaged "$slurm_conf"; then
    echo found
    first_line "$slurm_conf"
elif ! any_exists /etc/systemd/system/slurm*.d/cluster-setup.conf; then
    systemctl is-active slurmd slurmctld | grep -x active
fi
label slurm-daemons; command -v slurmctld; command -v slurmd
label slurm-version; slurmd -V || slurmctld -V
label slurm-hardware; slurmd -C
label slurm-cgroups
if [ -w /sys/fs/cgroup/freezer ]; then
    echo yes
elif [ -w /sys/fs/cgroup/cgroup.procs ]; then
    any_exists /usr/lib*/*/slurm*/cgroup_v2.so /usr/lib*/slurm/cgroup_v2.so /usr/local/lib/slurm/cgroup_v2.so && echo yes
fi

label runtimes
for each in apptainer singularity docker podman; do
    has $each || continue
    path=$(command -v $each)
    head -c 200 "$path" | grep -F "$header" >/dev/null && path=ours
    echo "$each=$path"
done
label images; [ -d "$images" ] && list_images
label cached; [ -d "$cache" ] && ls "$cache"
label provisioned; [ -e "$hostfile" ] && echo yes
label ended; first_line /proc/uptime
