"""Check that what the job user writes to a share on one node can be read on the others."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun, abandonable
from cluster_setup.core.diagnosis.pairs import Pair, culprits, summary
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, sh, words
from cluster_setup.features.daemons.explain import restart
from cluster_setup.features.daemons.hooks import DAEMONS, Daemon
from cluster_setup.features.network.hooks import SERVERS, SERVICE_PORTS
from cluster_setup.features.scratch.checks import unusable
from cluster_setup.features.scratch.directories import WritableDirectory, try_writing
from cluster_setup.features.shares.settings import shares_of

_TIMEOUT = 8


class _Mount(NamedTuple):
    source: str
    point: str
    kind: str

    def __str__(self) -> str:
        return f"{self.source} on {self.point} type {self.kind}"


def _sharing(run: CheckRun) -> Observations:
    nodes = run.with_job_user
    yield Skipped(set(run.nodes) - set(nodes), f"there is no user {run.user}")
    for path in shares_of(run.cluster):
        yield from _share(run, nodes, path)


def _share(run: CheckRun, nodes: list[str], path: str) -> Observations:
    """Write a file to the share on each node, and read it on others. If the job user may not write, only look."""
    share = shares_of(run.cluster)[path]
    files = {node: f".cluster-setup.{secrets.token_hex(8)}" for node in nodes}  # So that no name can be guessed.
    only_reads = share.read_only or (share.root_squash if run.user == "root" else path == "/home")

    def script(text: Shell) -> Script:
        return Script(abandonable(text, _TIMEOUT), user=run.user)

    def write(node: str) -> Script:
        look = sh("stat -f {path}/. >/dev/null; find {path}/. -mindepth 1 -maxdepth 1 -quit || true", path=path)
        return script(look if only_reads else try_writing(path, files[node]))

    outputs = {node: outcome.stdout for node, outcome in run.ask(write, nodes).items()}
    wrote = [node for node in outputs if fields(outputs[node]).get("status") == "0"]
    try:
        yield from _unusable(run, path, outputs)
        if only_reads:
            return
        tried = [pair for pairs in run.rounds(wrote) for pair in pairs]

        def read(node: str) -> Script:
            text = sh(
                """cd {path}; for file in {files}; do
                    ! dd if="$file" iflag=nofollow,nonblock count=1 status=none >/dev/null || echo "read=$file"
                done""",
                path=path,
                files=[files[pair.source] for pair in tried if pair.target == node],
            )
            return script(text)

        seen = run.ask(read, wrote)
        unseen = {
            pair: "the file is not there"
            for pair in tried
            if pair.target in seen and f"read={files[pair.source]}\n" not in seen[pair.target].stdout
        }
        yield from _not_shared(run, path, unseen, tried)
    finally:
        if not only_reads:
            run.clean_up(lambda node: script(words("rm", "-f", f"{path}/{files[node]}")), wrote)


def _unusable(run: CheckRun, path: str, outputs: dict[str, str]) -> Observations:
    """Explain why nodes cannot use the share, from each node's output of the attempt."""
    share = shares_of(run.cluster)[path]
    server = share.server if share.server in run.cluster.by_name else None
    found = {}
    for node in outputs:
        with run.reading(node):
            if symptom := unusable(run, node, WritableDirectory(path, run.user, 1), outputs[node]):
                found[node] = symptom
    stale = tuple(node for node in found if "Stale file handle" in outputs[node])
    hung = tuple(node for node in found if found[node].id == "mount-hung")
    clients = [node for node in outputs if node != server]
    remount = sh("umount --lazy --types nfs,nfs4 {path}; ls {path} >/dev/null || mount {path}", path=path)
    if stale:
        cause = f"the directory exported as {path} was replaced or withdrawn, so its mount is stale"
        commands = (*([Command((server,), sh("exportfs -ra"))] if server else []), Command(stale, remount))
        blamed = (server,) if server and len(stale) == len(clients) else stale
        yield Symptom("nfs-stale", blamed, cause, found[stale[0]].evidence, commands=commands, involves=stale)
    if hung and server and server not in hung and len(hung) == len(clients):
        cause = f"the node exports {path}, but the share does not answer on any client"
        command = restart(run.facts[hung[0]].distro.nfs_unit)
        evidence = f"no answer in {_TIMEOUT * run.fleet.timeout_scale} s"
        yield Symptom("nfs-dead-server", (server,), cause, evidence, commands=(command,), involves=hung)
    elif hung:
        advice = f"Check that {share.server or 'the server of the share'} is up and can be reached from the node."
        yield replace(found[hung[0]], nodes=hung, advice=advice, involves=[server] if server else [])

    rest = {node: symptom for node, symptom in found.items() if node not in stale + hung}
    if (
        len(rest) == len(outputs) > 1
        and _is_mounted(run, next(reversed(rest)), path)
        and len({symptom.id for symptom in rest.values()}) == 1
    ):
        # It is one directory, so it has one fault.
        yield rest.get(server or run.head, next(iter(rest.values())))
        return
    for node, symptom in rest.items():
        if "No such file" in outputs[node] or not _is_mounted(run, node, path):
            symptom = _wrong_mount(run, node, path, f"{path} is not mounted", symptom.evidence)
        yield replace(symptom, involves=[server] if server else [])


def _is_mounted(run: CheckRun, node: str, path: str) -> bool:
    return shares_of(run.cluster)[path].server == node or bool(_mounts(run, node, path))


def _mounts(run: CheckRun, node: str, path: str) -> list[_Mount]:
    """Return what is mounted at the path or at a parent other than `/`, in the order of mounting."""
    program = '$2 != "/" && $3 != "autofs" && index(path "/", $2 "/") == 1 { print $1, $2, $3 }'
    listing = run.on(node, words("awk", "-v", f"path={path}", program, "/proc/mounts")).stdout
    return [_Mount(*parts) for parts in map(str.split, listing.splitlines()) if len(parts) == len(_Mount._fields)]


def _not_shared(run: CheckRun, path: str, unseen: dict[Pair, str], tried: list[Pair]) -> Observations:
    ends = {node for pair in unseen for node in pair}
    suspects = [node for node in ends if not _is_mounted(run, node, path) or len(_mounts(run, node, path)) > 1]
    for nodes, pairs in culprits(unseen, tried, suspects):
        cause = f"{path} is not the directory that the other nodes share"
        yield replace(_wrong_mount(run, nodes[0], path, cause, summary(unseen, pairs, 2)), nodes=nodes)


def _wrong_mount(run: CheckRun, node: str, path: str, cause: str, evidence: str) -> Symptom:
    mounts = _mounts(run, node, path)
    evidence = "\n".join([evidence, *(map(str, mounts) if mounts else [f"nothing is mounted on {path}"])])
    if len([mount for mount in mounts if mount.point == path]) > 1:
        cause = f"{cause}: another file system is mounted over it"
        return Symptom("share-not-shared", (node,), cause, evidence, commands=(words("umount", path),), is_cause=True)
    if run.on(node, words("findmnt", "--fstab", "--nocanonicalize", path)).ok:
        return Symptom("share-not-shared", (node,), cause, evidence, commands=(words("mount", path),))
    return Symptom("share-not-shared", (node,), cause, evidence, f"Mount the share on {path}, as on the other nodes.")


def _servers(run: CheckRun) -> list[str]:
    servers = {share.server for share in shares_of(run.cluster).values()}
    return [node for node in run.nodes if node in servers]


def _daemons(run: CheckRun) -> Iterator[Daemon]:
    for node in _servers(run) if len(run.cluster.nodes) > 1 else ():
        yield Daemon(node, run.facts[node].distro.nfs_unit)


CHECK = Check(
    "shares",
    _sharing,
    needs=("accounts", "daemons", "ports", "packets"),
    stages=("nfs", "users"),
    order=80,
    concerns=r"nfs|exports|fstab|idmap|rpc|^(mount|firewall) ",
)
DIAGNOSIS = Diagnosis(
    (CHECK,), hooks=(DAEMONS.add(_daemons), SERVERS.add(_servers), SERVICE_PORTS.always((2049, "NFS")))
)
