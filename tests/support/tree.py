"""A node's whole file tree, less what is ours, for comparing before and after a run."""

import re
import subprocess

# Where the system itself keeps writing, and what a node that leaves is meant to lose.
_NOT_COMPARED = re.compile(
    r"/(var/log|var/lib/(slurm|munge|sudo|systemd))(/|$)|/(var/)?tmp/systemd-private-|/etc/munge/munge\.key$"
    r"|/etc/systemd/system/multi-user\.target\.wants/(slurmd|munge)\.service$|/etc/rc.\.d/[KS]\d+(slurmd|munge)$"
    r"|/etc/systemd/system/sockets\.target\.wants/cluster-setup-health\.socket$"
    r"|/(etc|var/lib|var/cache)/cluster-setup/(?!.*precious)|.*/\.cluster-setup\.\w{6}$"
)
_OUR_BLOCK = "/^# BEGIN cluster-setup/,/^# END cluster-setup/d"
_LIST = rf"""set -o pipefail
    find / \( -path /proc -o -path /sys -o -path /dev -o -path /run \) -prune -o -type d -printf '%p\td %m %U:%G\0' \
        -o -printf '%p\t%y %m %U:%G\t%s %T@ %l\0' 2>/dev/null
    marked() {{ grep -rlsZ "$1" /etc /root /home /srv /usr/local; }}
    marked '^# BEGIN cluster-setup' | while read -rd '' file; do
        printf '%s\tshared\t%s\0' "$file" "$(sed '{_OUR_BLOCK}' "$file" | sha256sum)"; done
    marked '^# Written by cluster-setup' | xargs -0r printf '%s\tours\0'
    for file in "$@"; do printf '%s\tshared\t%s\0' "$file" "$(sed '{_OUR_BLOCK}' "$file" | sha256sum)"; done"""


class Tree:
    """A file that we share is judged by its lines outside our block, and any other by its size and time."""

    def __init__(self, cluster, node, shared=()):
        self.cluster, self.node, self.entries, self.shared, self.ours = cluster, node, {}, {}, set()
        argv = cluster.lab.shell(node, "bash -s")
        script = f"set -- {' '.join(shared)}\n{_LIST}"
        said = subprocess.run(argv, input=script, capture_output=True, text=True, errors="replace").stdout
        for path, kind, *content in (entry.split("\t") for entry in said.split("\0")[:-1]):
            if kind == "ours":
                self.ours.add(path)
            elif kind == "shared":
                self.shared[path] = content
            elif not _NOT_COMPARED.match(path):
                self.entries[path] = (kind, content)
        self.entries |= {
            path: (self.entries[path][0], kept) for path, kept in self.shared.items() if path in self.entries
        }

    def lost(self):
        """What has been deleted, altered or given to another owner since."""
        assert "/usr/bin/env" in self.entries
        now = Tree(self.cluster, self.node, self.shared).entries
        theirs = (path for path in self.entries if path not in self.ours)
        return {path: (self.entries[path], now.get(path)) for path in theirs if now.get(path) != self.entries[path]}
