"""The first round of faults. A model chose them from public reports, without having read the checks."""

from benchmarks.diagnosis.fault import Fault

FAULTS = (
    Fault(
        name="munged-holds-old-key",
        source="https://github.com/dun/munge/issues/62",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            cp -a /etc/munge/munge.key /root/backup/munge.key
            head -c 128 /dev/urandom > /etc/munge/munge.key
            systemctl reset-failed munge || true
            systemctl restart munge || true
            sleep 2
            cat /root/backup/munge.key > /etc/munge/munge.key
        """,
        undo=r"""
            cat /root/backup/munge.key > /etc/munge/munge.key
            touch -r /root/backup/munge.key /etc/munge/munge.key
            rm -f /root/backup/munge.key
            systemctl reset-failed munge || true
            systemctl restart munge || true
        """,
        stops="srun",
        cause=(
            r"munge\.key|munge key|\b(old|stale|different|another|earlier|previous) key"
            r"|\bkeys?\b.{0,60}(changed|differ|newer|replaced|mismatch)"
        ),
    ),
    Fault(
        name="own-name-on-loopback",
        source="https://github.com/aws-samples/aws-do-eks/pull/69",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            cp -a /etc/hosts /root/backup/hosts
            { echo '127.0.1.1 n2'; grep -vw n2 /root/backup/hosts; } > /etc/hosts
        """,
        undo=r"""
            cat /root/backup/hosts > /etc/hosts
            touch -r /root/backup/hosts /etc/hosts
            rm -f /root/backup/hosts
        """,
        stops="torch",
        cause=r"/etc/hosts|hosts file|(resolves|maps|resolving).{0,60}(loopback|127\.0\.1\.1)",
    ),
    Fault(
        name="home-writable-by-all",
        source="https://github.com/raspberrypi/documentation/pull/1743",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            stat -c %a /home/trainer > /root/backup/mode
            chmod 777 /home/trainer
        """,
        undo=r"""
            chmod "$(cat /root/backup/mode)" /home/trainer
            rm -f /root/backup/mode
        """,
        stops="mpirun",
        cause=r"StrictModes|home.{0,60}(writable|\bmode|777)|(writable|\bmode|777|permissions).{0,60}home",
    ),
    Fault(
        name="prolog-directory-missing",
        source="https://github.com/mknoxnv/ubuntu-slurm/issues/4",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            cp -a /etc/slurm/slurm.conf /root/backup/slurm.conf
            printf '#!/bin/sh\nexec /bin/run-parts --exit-on-error /etc/slurm/prolog.d\n' > /etc/slurm/prolog.sh
            chmod 755 /etc/slurm/prolog.sh
            sed -i '/^Prolog=/Id' /etc/slurm/slurm.conf
            echo 'Prolog=/etc/slurm/prolog.sh' >> /etc/slurm/slurm.conf
            systemctl reset-failed slurmd || true
            systemctl restart slurmd || true
        """,
        undo=r"""
            cat /root/backup/slurm.conf > /etc/slurm/slurm.conf
            touch -r /root/backup/slurm.conf /etc/slurm/slurm.conf
            rm -f /root/backup/slurm.conf
            rm -f /etc/slurm/prolog.sh
        """,
        stops="srun",
        cause=r"prolog\.(sh|d)\b|\bProlog\s*=",
    ),
    Fault(
        name="head-firewall-fixed-ports-only",
        source="https://github.com/dell/omnia/pull/4071",
        node="n1",
        script=r"""
            iptables -N ufw-user-input
            iptables -A ufw-user-input -p tcp -m tcp --dport 22 -j RETURN
            iptables -A ufw-user-input -p tcp -m tcp --dport 6817:6819 -j RETURN
            iptables -A ufw-user-input -p tcp -m tcp --syn -j DROP
            iptables -I INPUT -i eth0 -j ufw-user-input
        """,
        undo=r"""
            iptables -D INPUT -i eth0 -j ufw-user-input || true
            iptables -F ufw-user-input
            iptables -X ufw-user-input
        """,
        stops="mpirun",
        cause=(
            r"\bufw|(iptables|nftables|\bnft\b|firewall|netfilter).{0,80}(rule|chain|drop|reject|block)"
            r"|(drop|reject|block).{0,80}(iptables|nftables|firewall)"
        ),
    ),
    Fault(
        name="user-site-shadows-env",
        source="https://github.com/mira-wm/mira/pull/2",
        node="n3",
        script=r"""
            d=/home/trainer/.local/lib/python3.11/site-packages
            runuser -u trainer -- mkdir -p "$d"
            echo 'from typing import Final, Literal, Protocol, TypedDict' > "$d/typing_extensions.py"
            chown trainer: "$d/typing_extensions.py"
        """,
        undo=r"""
            cd /home/trainer
            d=.local/lib/python3.11/site-packages
            rm -f "$d/typing_extensions.py" "$d"/__pycache__/typing_extensions.*
            rmdir "$d/__pycache__" 2>/dev/null || true
            rmdir -p --ignore-fail-on-non-empty "$d"
        """,
        stops="torch",
        cause=(
            r"user[- ]site|PYTHONNOUSERSITE|pip install --user"
            r"|\.local.{0,160}(shadow|overrid|hides|preced|ahead of|instead of)"
            r"|(shadow|overrid|hidden|outside).{0,160}\.local"
        ),
    ),
    Fault(
        name="spool-full",
        source="https://github.com/marbits-icm/marbits-public/issues/166",
        node="n1",
        script=r"""
            mkdir -p /root/backup
            cp -a /var/lib/slurm/slurmd /root/backup/slurmd
            mount -t tmpfs -o size=4m,mode=755 tmpfs /var/lib/slurm/slurmd
            cp -a /root/backup/slurmd/. /var/lib/slurm/slurmd/
            rm -rf /root/backup/slurmd
            dd if=/dev/zero of=/var/lib/slurm/slurmd/core.4121 bs=4k count=2048 2>/dev/null || true
        """,
        undo=r"""
            timeout 20 scancel -u trainer || true
            systemctl stop slurmd || true
            umount -l /var/lib/slurm/slurmd
        """,
        stops="sbatch",
        cause=(
            r"/var/lib/slurm/slurmd\b(?!/).{0,80}(full|free|space)|(full|free|space).{0,80}/var/lib/slurm/slurmd\b(?!/)"
            r"|spool (dir|file ?system).{0,60}(full|free|space)"
        ),
    ),
    Fault(
        name="listener-on-x11-port",
        source="https://github.com/open-mpi/ompi/issues/10025",
        node="n2",
        script=r"""
            systemd-run --unit=tensorboard --uid=nobody --collect /usr/bin/python3 -c \
                'import signal, socket; s = socket.create_server(("", 6006)); signal.pause()'
            sleep 1
        """,
        undo=r"""
            systemctl stop tensorboard || true
        """,
        stops="mpirun",
        cause=r"\b6006\b|tensorboard|hwloc.{0,40}\bgl\b|hwloc_gl",
    ),
    Fault(
        name="nologin-left-behind",
        source="https://github.com/robertdebock/docker-ubuntu-systemd/issues/2",
        node="n3",
        script=r"""
            echo 'System is booting up. Unprivileged users are not permitted to log in yet.' > /run/nologin
            chmod 644 /run/nologin
        """,
        undo=r"""
            rm -f /run/nologin
        """,
        stops="mpirun",
        cause=r"/run/nologin|nologin file",
    ),
    Fault(
        name="address-space-limit",
        source="https://github.com/pytorch/pytorch/issues/16558",
        node="n2",
        script=r"""
            echo 'trainer - as 400000' > /etc/security/limits.d/90-users.conf
        """,
        undo=r"""
            rm -f /etc/security/limits.d/90-users.conf
        """,
        stops="torch",
        cause=r"limits\.(d|conf)|RLIMIT_AS|ulimit -v|address[- ]space|virtual[- ]memory",
    ),
    Fault(
        name="hostname-reset",
        source="https://github.com/elasticluster/elasticluster/issues/340",
        node="n3",
        script=r"""
            mkdir -p /root/backup
            hostname > /root/backup/name
            hostname vm-1-74
            systemctl reset-failed slurmd || true
            systemctl restart slurmd || true
        """,
        undo=r"""
            hostname "$(cat /root/backup/name)"
            rm -f /root/backup/name
        """,
        stops="srun",
        cause=(
            r"(host ?name|calls itself|is named).{0,80}vm-1-74|vm-1-74.{0,80}host ?name"
            r"|host ?name.{0,60}(changed|does not match|is not n3)"
        ),
    ),
    Fault(
        name="pml-forced-to-ucx",
        source="https://github.com/open-mpi/ompi/issues/11669",
        node="n2",
        script=r"""
            mkdir -p /root/backup
            cp -a /etc/openmpi/openmpi-mca-params.conf /root/backup/openmpi-mca-params.conf
            sed -i -E '/^\s*pml\s*=/d' /etc/openmpi/openmpi-mca-params.conf
            echo 'pml = ucx' >> /etc/openmpi/openmpi-mca-params.conf
        """,
        undo=r"""
            cat /root/backup/openmpi-mca-params.conf > /etc/openmpi/openmpi-mca-params.conf
            touch -r /root/backup/openmpi-mca-params.conf /etc/openmpi/openmpi-mca-params.conf
            rm -f /root/backup/openmpi-mca-params.conf
        """,
        stops="srun",
        cause=r"mca-params\.conf|\bpml\s*=\s*ucx",
    ),
    Fault(
        name="share-not-mounted",
        source="https://github.com/aws/aws-parallelcluster/issues/6396",
        node="n3",
        script=r"""
            mount -t tmpfs -o size=1m,mode=755 tmpfs /srv/share
        """,
        undo=r"""
            if [ "$(findmnt -n -o SIZE -M /srv/share | tail -n 1 | tr -d " ")" = 1M ]; then umount -l /srv/share; fi
        """,
        stops="srun",
        cause=(
            r"/srv/share.{0,80}(mount|tmpfs|not shared|not the same|empty|different)"
            r"|(mount|tmpfs|not shared).{0,60}/srv/share"
        ),
    ),
    Fault(
        name="partition-inactive",
        source="https://github.com/aws/aws-parallelcluster/issues/3993",
        node="n1",
        script=r"""
            for p in $(sinfo -h -a -o %R | sort -u); do scontrol update PartitionName="$p" State=INACTIVE; done
        """,
        undo=r"""
            for p in $(sinfo -h -a -o %R | sort -u); do scontrol update PartitionName="$p" State=UP; done
        """,
        stops="sbatch",
        cause=r"State=(INACTIVE|UP)|partition.{0,40}\b(is|state|set to|marked)\b.{0,20}inact",
    ),
)
