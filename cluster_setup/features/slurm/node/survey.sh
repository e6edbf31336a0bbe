# Asks who has configured the node's Slurm, and what it can do.

: "${slurm_conf:?}"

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

section slurm-conf
if [ -s "$slurm_conf" ] && ! is_as_packaged "$slurm_conf"; then
    echo found
    first_line "$slurm_conf"
elif ! any_exists /etc/systemd/system/slurm*.d/cluster-setup.conf; then
    systemctl is-active slurmd slurmctld | grep -x active
fi
section slurm-daemons; command -v slurmctld; command -v slurmd
section slurm-version; slurmd -V || slurmctld -V
section slurm-hardware; slurmd -C
section slurm-cgroups
if [ -w /sys/fs/cgroup/freezer ]; then
    echo yes
elif [ -w /sys/fs/cgroup/cgroup.procs ]; then
    any_exists /usr/lib*/*/slurm*/cgroup_v2.so /usr/lib*/slurm/cgroup_v2.so /usr/local/lib/slurm/cgroup_v2.so && echo yes
fi

