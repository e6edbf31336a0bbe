"""What a machine that is in use has, beyond what the survey asks: people's accounts, shared directories and conda."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.shell import sh

_QUESTIONS = (
    sh("awk -F : '$3 >= 1000 && $3 < 60000 && $7 !~ /nologin|false/ { print $1, $3 }' /etc/passwd"),
    # Read the mount table, since looking at a mount itself could hang.
    sh(r"awk '$3 ~ /^(nfs4?|lustre|gpfs|ceph|beegfs|fuse\.glusterfs)$/ && $4 ~ /^rw/ { print $2, $1 }' /proc/mounts"),
    sh(r"""{ cat /etc/exports /etc/exports.d/*.exports || true; } | awk '$1 ~ /^\// { print $1, "here" }'"""),
    sh(
        """for each in /opt/*conda* /opt/*forge* /usr/local/*conda*; do
            [ ! -x "$each/bin/conda" ] || echo "$each found"
        done"""
    ),
)


@dataclass(frozen=True)
class ExistingSetup:
    """One node's answers to `_QUESTIONS`, in their order. Of `exports` and `condas` only the keys count: paths."""

    people: Mapping[str, str]
    """The UID of each person's account, by name."""
    mounts: Mapping[str, str]
    """The source of each network file system that can be written, by its path."""
    exports: Mapping[str, str]
    condas: Mapping[str, str]


def ask(node: Remote) -> ExistingSetup:
    """Return what the node has already. Names that an inventory could not hold are left out."""
    answers = node.batch([Script(question) for question in _QUESTIONS])
    return ExistingSetup(*(dict(re.findall(r"(?ma)^([A-Za-z_/][\w./-]*) (\S+)$", each.stdout)) for each in answers))
