"""The third round of faults. A model chose them from public reports, without having read the checks."""

from benchmarks.diagnosis.fault import Fault

FAULTS = (
    Fault(
        name="pmix-library-gone",
        source="https://github.com/Azure/cyclecloud-slurm/issues/68",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            f=$(readlink -f /usr/lib/x86_64-linux-gnu/libpmix.so.2)
            echo "$f" > /root/backup/path
            mv "$f" /root/backup/file
            systemctl reset-failed slurmd || true
            systemctl restart slurmd || true
        """,
        undo=r"""
            f=$(cat /root/backup/path)
            rm -f "$f"
            mv /root/backup/file "$f"
            rm -f /root/backup/path
        """,
        stops="srun",
        cause=r"libpmix",
    ),
    Fault(
        name="pythonhome-of-another-python",
        source="https://github.com/bioconda/bioconda-utils/issues/717",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/environment
            if [ -e /etc/environment ]; then cp -a /etc/environment /root/backup/environment; fi
            echo 'PYTHONHOME=/opt/python/3.8.2' >> /etc/environment
        """,
        undo=r"""
            rm -f /etc/environment
            if [ -e /root/backup/environment ]; then mv /root/backup/environment /etc/environment; fi
        """,
        stops="torch",
        cause=(
            r"/etc/environment|PYTHONHOME.{0,60}(is set|points|should|unset|differs)"
            r"|\b(sets?|unset|exports?|remove) .?PYTHONHOME"
        ),
    ),
    Fault(
        name="bashrc-execs-another-shell",
        source="https://github.com/fish-shell/fish-shell/issues/8036",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/bashrc
            if [ -e /home/trainer/.bashrc ]; then cp -a /home/trainer/.bashrc /root/backup/bashrc; fi
            { echo 'exec /bin/dash -l'; cat /root/backup/bashrc 2>/dev/null || true; } > /home/trainer/.bashrc
            chown trainer: /home/trainer/.bashrc
        """,
        undo=r"""
            rm -f /home/trainer/.bashrc
            if [ -e /root/backup/bashrc ]; then mv /root/backup/bashrc /home/trainer/.bashrc; fi
        """,
        stops="mpirun",
        cause=r"bashrc|shell start-?up file",
    ),
    Fault(
        name="docker-bridge-takes-peer-route",
        source="https://github.com/bitwarden/server/issues/947",
        node="n3",
        script=r"""
            peer=$(getent ahostsv4 n2 | awk 'NR == 1 { print $1 }')
            ip link add docker0 type bridge
            ip link set docker0 up
            ip route add "$peer/32" dev docker0
        """,
        undo=r"""
            ip link del docker0
        """,
        stops="torch",
        cause=r"docker0|\broute\b.{0,60}(bridge|overlap|wrong (interface|device)|instead of eth0)",
    ),
    Fault(
        name="munge-socket-directory-closed",
        source="https://github.com/dun/munge/issues/131",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            stat -c %a /run/munge > /root/backup/mode
            chmod 700 /run/munge
        """,
        undo=r"""
            chmod "$(cat /root/backup/mode)" /run/munge
            rm -f /root/backup/mode
            systemctl reset-failed munge || true
            systemctl restart munge || true
            systemctl reset-failed slurmctld || true
            systemctl restart slurmctld || true
            sleep 3
        """,
        stops="srun",
        cause=(
            r"/run/munge(?!/munge).{0,80}(\bmode|700|permission|search|travers|enter)"
            r"|(\bmode|700|chmod|permissions|search|travers|enter).{0,60}/run/munge(?!/munge)"
        ),
    ),
    Fault(
        name="btl-limited-to-loopback",
        source="https://github.com/open-mpi/ompi/issues/13722",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/mca-params.conf
            if [ -e /home/trainer/.openmpi/mca-params.conf ]; then
                cp -a /home/trainer/.openmpi/mca-params.conf /root/backup/mca-params.conf
            fi
            runuser -u trainer -- mkdir -p /home/trainer/.openmpi
            echo 'btl_tcp_if_include = lo' >> /home/trainer/.openmpi/mca-params.conf
            chown trainer: /home/trainer/.openmpi/mca-params.conf
        """,
        undo=r"""
            rm -f /home/trainer/.openmpi/mca-params.conf
            if [ -e /root/backup/mca-params.conf ]; then
                mv /root/backup/mca-params.conf /home/trainer/.openmpi/mca-params.conf
            fi
            rmdir --ignore-fail-on-non-empty /home/trainer/.openmpi
        """,
        stops="srun",
        cause=r"btl_tcp_if_include|mca-params\.conf",
    ),
    Fault(
        name="rendezvous-port-held",
        source="https://github.com/TorchDR/TorchDR/issues/249",
        node="n1",
        script=r"""
            systemd-run --unit=run-u41 --uid=nobody --collect /usr/bin/python3 -c \
                'import signal, socket; s = socket.create_server(("", 29500)); signal.pause()'
            sleep 1
        """,
        undo=r"""
            systemctl stop run-u41 || true
        """,
        stops="torch",
        cause=(
            r"29500.{0,120}(\bpid\b|held by|in use by|used by|taken|occupied|run-u41)"
            r"|(\bpid\b|holds|holding|occupies|listens on|listening on|run-u41).{0,120}29500"
        ),
    ),
    Fault(
        name="dev-null-closed-to-users",
        source="https://github.com/djylb/nps/issues/70",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            # A /dev/null that is bound in from outside the container is covered, never changed.
            if findmnt -M /dev/null > /dev/null; then
                install -m 660 /dev/null /root/backup/node
                mount --bind /root/backup/node /dev/null
            else
                chmod 660 /dev/null
            fi
        """,
        undo=r"""
            if [ -e /root/backup/node ]; then
                umount -l /dev/null
                rm -f /root/backup/node
            else
                chmod 666 /dev/null
            fi
        """,
        stops="mpirun",
        cause=(
            r"/dev/null.{0,60}(\bmode|660|crw|not (world-)?writable|chmod|regular file)"
            r"|(\bmode|chmod|permissions (of|on)).{0,30}/dev/null"
        ),
    ),
    Fault(
        name="host-keys-regenerated",
        source="https://github.com/kftsehk/phy-clusters/issues/29",
        node="n3",
        script=r"""
            mkdir -p /root/backup/ssh
            mv /etc/ssh/ssh_host_* /root/backup/ssh/
            ssh-keygen -A
            systemctl reset-failed ssh || true
            systemctl restart ssh || true
        """,
        undo=r"""
            rm -f /etc/ssh/ssh_host_*
            mv /root/backup/ssh/ssh_host_* /etc/ssh/
            rmdir /root/backup/ssh
            systemctl reset-failed ssh || true
            systemctl restart ssh || true
        """,
        stops="mpirun",
        cause=(
            r"ssh_host_\w+|ssh-keyscan|\b(stale|outdated|old|new) .{0,40}(known_hosts|host key)"
            r"|(host key|known_hosts).{0,60}(differs|does not match|regenerated|replaced|stale|outdated)"
        ),
    ),
    Fault(
        name="spool-closed-to-users",
        source="https://github.com/galaxyproject/ansible-slurm/issues/37",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            stat -c %a /var/lib/slurm/slurmd > /root/backup/mode
            chmod 700 /var/lib/slurm/slurmd
        """,
        undo=r"""
            chmod "$(cat /root/backup/mode)" /var/lib/slurm/slurmd
            rm -f /root/backup/mode
        """,
        stops="sbatch",
        cause=(
            r"(/var/lib/slurm/slurmd(?!/)|Spool ?Dir).{0,80}(\bmode|700|permissions|travers|enter|search)"
            r"|(\bmode|700|chmod|permissions|travers|enter|search).{0,60}(/var/lib/slurm/slurmd(?!/)|Spool ?Dir)"
        ),
    ),
    Fault(
        name="slurmd-task-limit",
        source="https://github.com/htcondor/htcondor/pull/21",
        node="n2",
        script=r"""
            mkdir -p /etc/systemd/system/slurmd.service.d
            printf '[Service]\nTasksMax=6\n' > /etc/systemd/system/slurmd.service.d/50-site.conf
            systemctl daemon-reload
            systemctl reset-failed slurmd || true
            systemctl restart slurmd || true
        """,
        undo=r"""
            rm -f /etc/systemd/system/slurmd.service.d/50-site.conf
            rmdir --ignore-fail-on-non-empty /etc/systemd/system/slurmd.service.d
            systemctl daemon-reload
        """,
        stops="srun",
        cause=r"TasksMax|pids\.max|50-site\.conf",
    ),
    Fault(
        name="node-missing-from-hosts",
        source="https://github.com/jtriley/StarCluster/issues/536",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            cp -a /etc/hosts /root/backup/hosts
            grep -vw n3 /root/backup/hosts > /etc/hosts
        """,
        undo=r"""
            cat /root/backup/hosts > /etc/hosts
            touch -r /root/backup/hosts /etc/hosts
            rm -f /root/backup/hosts
        """,
        stops="mpirun",
        cause=r"/etc/hosts|hosts file",
    ),
    Fault(
        name="torch-library-cut-short",
        source="https://github.com/pytorch/pytorch/issues/1264",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            lib=/opt/miniconda3/envs/train/lib
            f="$lib/python3.11/site-packages/torch/lib/libc10.so"
            [ -e "$f" ] || f="$lib/libc10.so"
            f=$(readlink -f "$f")
            echo "$f" > /root/backup/path
            mv "$f" /root/backup/file
            head -c 200000 /root/backup/file > "$f"
            chmod 755 "$f"
        """,
        undo=r"""
            f=$(cat /root/backup/path)
            rm -f "$f"
            mv /root/backup/file "$f"
            rm -f /root/backup/path
        """,
        stops="torch",
        cause=r"libc10\.so",
    ),
    Fault(
        name="orted-not-installed",
        source="https://github.com/open-mpi/ompi/issues/8870",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            mv /usr/bin/orted /root/backup/file
        """,
        undo=r"""
            mv /root/backup/file /usr/bin/orted
        """,
        stops="mpirun",
        cause=r"/usr/bin/orted|openmpi-bin|orted.{0,40}(missing|not installed|not (on|in) .{0,20}PATH)|\bno .?orted\b",
    ),
)
