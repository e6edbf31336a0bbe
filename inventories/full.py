"""Most of the settings at work: groups, a second network, shares, partitions and a proxy. Put in your own addresses."""

# A top-level list, or a (hosts, settings) pair, is a group. Start any other name with an underscore.
# SSH goes over 192.0.2.1-99 here, and jobs and NFS over `address`, which is a second interface.
_head = ("head", {"ssh_hostname": "192.0.2.10", "address": "192.0.2.110"})
_workers = [(f"n{i}", {"ssh_hostname": f"192.0.2.{10 + i}", "address": f"192.0.2.{110 + i}"}) for i in range(1, 5)]

# Settings that hold for the whole cluster go on `all`, so that every host agrees on them.
all = (
    [_head, *_workers],
    {
        "ssh_user": "admin",
        # "ssh_key": "~/.ssh/id_ed25519",
        # "_sudo_password": os.environ["SUDO_PASSWORD"],
        "head": "head",
        "head_computes": False,
        "rename_hosts": True,
        # Jobs run as the first user.
        "users": {
            "trainer": {"uid": 2000, "groups": ["research"]},
            "ada": {"uid": 2001, "groups": ["research"], "shell": "/bin/sh"},
        },
        "packages": ["git", "htop"],
        "time_servers": ["192.0.2.2"],
        # The head exports /data/share, and every node sees it as /srv/share.
        "shared_dir": "/srv/share",
        "nfs_export": "/data/share",
        "nfs_root_squash": True,
        "shares": {
            "/datasets": {"server": "192.0.2.3", "export": "/export/datasets", "read_only": True},
            "/scratch": {"server": "n1", "options": "nconnect=4"},
        },
        "conda_envs": {
            "train": {"packages": ["python=3.11", "pytorch-cpu", "numpy"], "pip": ["tensorboard"]},
            # "legacy": {"file": "environment.yml"},
        },
        "proxy": "http://192.0.2.4:3128",
        "no_proxy": [".example.org"],
        "slurm_partitions": {
            "main": {"default": True, "max_time": "2-00:00:00"},
            "debug": {"nodes": "n[1-2]", "max_time": "30"},
        },
        "slurm_extra": ["MaxArraySize=10001"],
        # For your own deploys.
        "vars": {"site": "basement"},
    },
)

# A group's settings beat those of `all`, and a host's beat its groups'.
older = (["n3", "n4"], {"ssh_user": "ubuntu", "ssh_port": 2222})
