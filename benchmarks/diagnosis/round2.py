"""The second round of faults. A model chose them from public reports, without having read the checks."""

from benchmarks.diagnosis.fault import Fault

FAULTS = (
    Fault(
        name="slurm-uid-differs",
        source="https://github.com/fgci-org/ansible-role-slurm/issues/11",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            id -u slurm > /root/backup/id
            usermod -u 64099 slurm
            systemctl reset-failed slurmd || true
            systemctl restart slurmd || true
        """,
        undo=r"""
            usermod -u "$(cat /root/backup/id)" slurm
            rm -f /root/backup/id
        """,
        stops="srun",
        cause=(
            r"\b64099\b|\bslurm(user)?\b.{0,60}\buids?\b.{0,60}(differ|mismatch)"
            r"|(differ|mismatch).{0,40}\buids?\b.{0,40}\bslurm(user)?\b|\buid (of|for) .{0,20}\bslurm(user)?\b"
        ),
    ),
    Fault(
        name="gloo-interface-absent",
        source="https://github.com/aws-samples/aws-do-eks/pull/51",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/environment
            if [ -e /etc/environment ]; then cp -a /etc/environment /root/backup/environment; fi
            echo 'GLOO_SOCKET_IFNAME=^lo,docker' >> /etc/environment
        """,
        undo=r"""
            rm -f /etc/environment
            if [ -e /root/backup/environment ]; then mv /root/backup/environment /etc/environment; fi
        """,
        stops="torch",
        cause=r"GLOO_SOCKET_IFNAME",
    ),
    Fault(
        name="password-aged-out",
        source="https://github.com/pingcap/tidb/issues/37836",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            getent shadow trainer | cut -d: -f3 > /root/backup/day
            chage -d 0 trainer
        """,
        undo=r"""
            day=$(cat /root/backup/day)
            chage -d "${day:--1}" trainer
            rm -f /root/backup/day
        """,
        stops="mpirun",
        cause=(
            r"\bchage\b|/etc/shadow|password age?ing"
            r"|(trainer's password|password (of|for) (user )?.?trainer).{0,60}(expired|change)"
            r"|trainer.{0,20}(has an expired|must change).{0,20}password"
        ),
    ),
    Fault(
        name="path-drops-full-frames",
        source="https://github.com/clustervision/trinity/issues/437",
        node="n2",
        script=r"""
            nft add table inet uplink
            nft 'add chain inet uplink port { type filter hook prerouting priority -300; }'
            nft 'add rule inet uplink port iifname eth0 meta length > 1450 drop'
        """,
        undo=r"""
            nft delete table inet uplink
        """,
        stops="torch",
        cause=(
            r"\bp?mtu\b|(large|big|full[- ]sized?) (packets|frames)|(packets|frames) (larger|bigger|longer|over|above)"
            r"|meta length|\buplink\b"
        ),
    ),
    Fault(
        name="etc-group-writable",
        source="https://github.com/dun/munge/issues/127",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            stat -c %a /etc > /root/backup/mode
            chmod g+w /etc
            systemctl reset-failed munge || true
            systemctl restart munge || true
        """,
        undo=r"""
            chmod "$(cat /root/backup/mode)" /etc
            rm -f /root/backup/mode
            systemctl reset-failed munge || true
            systemctl restart munge || true
        """,
        stops="srun",
        cause=r"/etc(?![/\w]).{0,60}(writable|\bmode|775)|(writable|\bmode|775|chmod).{0,80}/etc(?![/\w])",
    ),
    Fault(
        name="stray-libmpi-in-usr-local",
        source="https://github.com/mpi4py/mpi4py/issues/622",
        node="n3",
        script=r"""
            echo 'int MPI_Init(int *c, char ***v) { return 0; }' |
                gcc -x c -shared -fPIC -Wl,-soname,libmpi.so.40 -o /usr/local/lib/libmpi.so.40.10.3 -
            ldconfig
        """,
        undo=r"""
            rm -f /usr/local/lib/libmpi.so.40 /usr/local/lib/libmpi.so.40.10.3
            ldconfig
        """,
        stops="srun",
        cause=(
            r"/usr/local/lib|libmpi\.so.{0,80}(differ|shadow|another|wrong)"
            r"|(different|another|wrong|second).{0,40}libmpi"
        ),
    ),
    Fault(
        name="required-spank-plugin-absent",
        source="https://github.com/nebius/soperator/pull/2058",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/plugstack.conf
            if [ -e /etc/slurm/plugstack.conf ]; then cp -a /etc/slurm/plugstack.conf /root/backup/plugstack.conf; fi
            echo 'required /usr/local/lib/slurm/spank_pyxis.so' >> /etc/slurm/plugstack.conf
            systemctl reset-failed slurmd || true
            systemctl restart slurmd || true
        """,
        undo=r"""
            rm -f /etc/slurm/plugstack.conf
            if [ -e /root/backup/plugstack.conf ]; then mv /root/backup/plugstack.conf /etc/slurm/plugstack.conf; fi
        """,
        stops="srun",
        cause=r"plugstack|spank_pyxis\.so.{0,60}(is missing|does not exist|not installed)",
    ),
    Fault(
        name="corrupt-bytecode",
        source="https://github.com/CroatianMeteorNetwork/RMS/issues/322",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            cd /opt/miniconda3/envs/train/lib/python3.11/site-packages
            f=torch/nn/modules/__pycache__/module.cpython-311.pyc
            if [ -e "$f" ]; then mv "$f" /root/backup/module; fi
            /opt/miniconda3/envs/train/bin/python -m py_compile torch/nn/modules/module.py
            truncate -s 4096 "$f"
        """,
        undo=r"""
            cd /opt/miniconda3/envs/train/lib/python3.11/site-packages
            f=torch/nn/modules/__pycache__/module.cpython-311.pyc
            rm -f "$f"
            if [ -e /root/backup/module ]; then mv /root/backup/module "$f"; fi
        """,
        stops="torch",
        cause=r"\.pyc\b|__pycache__|byte-?code",
    ),
    Fault(
        name="ssh-config-writable",
        source="https://github.com/awendt/poet/issues/1",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/config
            if [ -e /home/trainer/.ssh/config ]; then cp -a /home/trainer/.ssh/config /root/backup/config; fi
            echo 'ServerAliveInterval 60' >> /home/trainer/.ssh/config
            chown trainer: /home/trainer/.ssh/config
            chmod 666 /home/trainer/.ssh/config
        """,
        undo=r"""
            rm -f /home/trainer/.ssh/config
            if [ -e /root/backup/config ]; then mv /root/backup/config /home/trainer/.ssh/config; fi
        """,
        stops="mpirun",
        cause=r"\.ssh/config.{0,80}(writable|\bmode|666|chmod)|(writable|\bmode|666|chmod).{0,60}\.ssh/config",
    ),
    Fault(
        name="tmpdir-unusable",
        source="https://github.com/open-mpi/ompi/issues/8017",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            rm -f /root/backup/bashrc
            if [ -e /home/trainer/.bashrc ]; then cp -a /home/trainer/.bashrc /root/backup/bashrc; fi
            { echo 'export TMPDIR=/scratch/trainer'; cat /root/backup/bashrc 2>/dev/null || true; } \
                > /home/trainer/.bashrc
            chown trainer: /home/trainer/.bashrc
        """,
        undo=r"""
            rm -f /home/trainer/.bashrc
            if [ -e /root/backup/bashrc ]; then mv /root/backup/bashrc /home/trainer/.bashrc; fi
        """,
        stops="mpirun",
        cause=r"(?<![-_a-z])TMPDIR(?![_/])",
    ),
    Fault(
        name="state-directory-owned-by-root",
        source="https://github.com/dell/omnia/issues/196",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            d=$(scontrol show config | awk '$1 == "StateSaveLocation" { print $3 }')
            stat -c '%u:%g %a %n' "$d" > /root/backup/owner
            systemctl stop slurmctld || true
            chown root:root "$d"
            chmod 755 "$d"
            systemctl reset-failed slurmctld || true
            systemctl restart slurmctld || true
        """,
        undo=r"""
            read -r owner mode d < /root/backup/owner
            chown "$owner" "$d"
            chmod "$mode" "$d"
            rm -f /root/backup/owner
            systemctl reset-failed slurmctld || true
            systemctl restart slurmctld || true
            sleep 3
        """,
        stops="sbatch",
        cause=r"StateSaveLocation|state[- ](save|dir)|/var/(lib|spool)/(slurm/)?slurmctld",
    ),
    Fault(
        name="ephemeral-ports-run-out",
        source="https://github.com/open-mpi/ompi/issues/7246",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            cat /proc/sys/net/ipv4/ip_local_port_range > /root/backup/range
            echo '60998 60999' > /proc/sys/net/ipv4/ip_local_port_range
        """,
        undo=r"""
            cat /root/backup/range > /proc/sys/net/ipv4/ip_local_port_range
            rm -f /root/backup/range
        """,
        stops="mpirun",
        cause=r"ip_local_port_range|ephemeral port|local port range",
    ),
    Fault(
        name="package-installed-with-tight-umask",
        source="https://github.com/conda/conda/issues/928",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            d=/opt/miniconda3/envs/train/lib/python3.11/site-packages/torch
            stat -c '%u:%g %a' "$d" > /root/backup/owner
            chown root:root "$d"
            chmod 700 "$d"
        """,
        undo=r"""
            d=/opt/miniconda3/envs/train/lib/python3.11/site-packages/torch
            read -r owner mode < /root/backup/owner
            chown "$owner" "$d"
            chmod "$mode" "$d"
            rm -f /root/backup/owner
        """,
        stops="torch",
        cause=(
            r"umask|site-packages/torch.{0,100}(\bmode\b|\b0?700\b|readable|cannot (read|enter)|permissions)"
            r"|(\bmode\b|readable|cannot (read|enter)|permissions|chmod).{0,120}site-packages/torch"
        ),
    ),
    Fault(
        name="pam-access-admins-only",
        source="https://github.com/stackhpc/ansible-role-openhpc/issues/87",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            cp -a /etc/pam.d/sshd /root/backup/sshd
            cp -a /etc/security/access.conf /root/backup/access.conf
            sed -i '1i account required pam_access.so' /etc/pam.d/sshd
            printf '%s\n' '+:root (sudo):ALL' '-:ALL:ALL' >> /etc/security/access.conf
        """,
        undo=r"""
            cat /root/backup/sshd > /etc/pam.d/sshd
            touch -r /root/backup/sshd /etc/pam.d/sshd
            rm -f /root/backup/sshd
            cat /root/backup/access.conf > /etc/security/access.conf
            touch -r /root/backup/access.conf /etc/security/access.conf
            rm -f /root/backup/access.conf
        """,
        stops="mpirun",
        cause=r"access\.conf|pam_access",
    ),
)
