"""Is a shared directory really shared? One node writes a file, and the others must see it."""

import secrets
from collections.abc import Iterator, Sequence
from shlex import quote

from cluster_setup.engine import Fleet, NodeError
from cluster_setup.inventory import Cluster
from cluster_setup.results import Finding


def check_shares(cluster: Cluster, fleet: Fleet, nodes: Sequence[str]) -> Iterator[Finding]:
    for path, share in cluster.shares.items():
        if not share.read_only:
            try:
                yield from _check(cluster, fleet, nodes, path)
            except NodeError as error:
                yield error.finding(cluster.head.name)


def _check(cluster: Cluster, fleet: Fleet, nodes: Sequence[str], path: str) -> Iterator[Finding]:
    head, user, token = fleet[cluster.head.name], cluster.job_user, secrets.token_hex(8)
    file = quote(f"{path}/.cluster-setup-{token}")
    written = head.run(f"echo {token} >{file}", timeout=30, user=user)
    if not written.ok:
        # Who may write to a share that others made is for them to decide.
        ours = cluster.shares[path].server in cluster.by_name
        exists = head.run(f"test -d {quote(path)}", timeout=10).ok
        yield Finding(
            id="share-unwritable",
            severity="error" if ours or not exists else "warning",
            nodes=(head.name,),
            cause=f"{user} cannot write to {path}",
            evidence=written.complaint,
            fix=f"Where the directory is served, run: setfacl -m user:{user}:rwx {path}"
            if exists
            else f"Mount the share at {path} on every node, or name its server in the inventory.",
        )
        user = "root"
        if not head.run(f"echo {token} >{file}", timeout=30).ok:
            return
    try:
        # Listing the directory refreshes what an NFS client remembers of it.
        read = f"cat {file} 2>/dev/null || {{ sleep 3; ls {quote(path)} >/dev/null; cat {file}; }}"
        seen, _ = fleet.each(nodes, lambda node: node.run(read, timeout=30, user=user))
    finally:
        head.run(f"rm -f {file}", timeout=30, user=user)
    for name, outcome in seen.items():
        if token not in outcome.stdout:
            yield Finding(
                id="share-not-shared",
                nodes=(name,),
                cause=f"a file written to {path} on {head.name} cannot be read there",
                evidence=outcome.complaint,
                fix=f"Compare `findmnt -T {path}` on the two nodes, and mount the same directory on both.",
            )
