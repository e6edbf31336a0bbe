"""The least that makes a cluster: two machines and a login with sudo. Put in your own addresses."""

cluster = (
    # The first host is the head: it controls Slurm, exports /srv/share and starts jobs.
    [
        ("n1", {"ssh_hostname": "192.0.2.11"}),
        ("n2", {"ssh_hostname": "192.0.2.12"}),
    ],
    # With no ssh_key, the SSH agent and the usual keys in ~/.ssh are tried. With no users, jobs run as root.
    {"ssh_user": "admin"},
)
