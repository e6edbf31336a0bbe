"""Check that each account exists on every node with the same UID and GID, and that users can use basic files."""

from collections.abc import Iterator
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import Shell, sh, words
from cluster_setup.features.users.settings import UserSettings
from cluster_setup.features.users.stage import directory_faults
from cluster_setup.features.users.survey import in_directory

# The files that nearly every program needs, with their correct modes.
_ESSENTIALS = {"/etc/passwd": "644", "/etc/group": "644", "/dev/null": "666", "/dev/zero": "666", "/dev/urandom": "644"}


def _accounts(run: CheckRun) -> Observations:
    yield from _account_ids(run)
    for node, outcome in run.ask(Script(words("stat", "-Lc", "%n %a", *_ESSENTIALS), 5)).items():
        with run.reading(node):
            yield from _unusable_essentials(node, outcome.stdout)


def _unusable_essentials(node: str, listing: str) -> Iterator[Symptom]:
    for path, mode in map(str.split, listing.splitlines()):
        if int(_ESSENTIALS[path][-1]) & ~int(mode[-1]):
            cause, command = f"users cannot use {path}, whose mode is {mode}", words("chmod", _ESSENTIALS[path], path)
            yield Symptom("path-blocked", (node,), cause, commands=(command,), is_cause=True)


def _account_ids(run: CheckRun) -> Observations:
    """Yield a symptom for each account that a node lacks, or has with another UID or GID than it should."""
    settings = run.settings[UserSettings]
    faults = list(directory_faults(run.survey))
    yield from (replace(Symptom.of(fault), is_cause=True) for fault in faults)
    services = {
        name: service
        for name, service in run.cluster.service_accounts.items()
        if service.needed and service.same_everywhere
    }
    for name in (*settings.users, *services) if not faults else ():
        ids = {node: account[:2] for node in run.nodes if (account := run.facts[node].accounts.get(name))}
        uid, gid = ids[outliers(ids)[0]] if ids else (None, None)
        from_directory = any(in_directory(run.facts[node], name) for node in ids)
        if (user := settings.users.get(name)) and not from_directory:
            uid, gid = user.uid or uid, user.gid or gid or user.uid
        evidence = ", ".join(f"{node} {found[0]}:{found[1]}" for node, found in list(ids.items())[:16])
        for node in run.nodes:
            if node not in ids and uid:
                create = sh(
                    "groupadd -f -g {gid} {name} && useradd -m -u {uid} -g {gid} {name}",
                    name=name,
                    uid=uid,
                    gid=gid or uid,
                )
                yield Symptom("account-missing", (node,), f"there is no user {name}", evidence, commands=(create,))
            elif node in ids and uid is not None and gid is not None and ids[node] != (uid, gid):
                cause = f"{name} has UID:GID {ids[node][0]}:{ids[node][1]}, not {uid}:{gid}"
                advice = f"End {name}'s processes there first."
                commands = _renumber(name, ids[node], (uid, gid), services[name].units if name in services else ())
                if in_directory(run.facts[node], name):
                    advice = f"The node gets {name} from a user directory. Have all nodes use the same directory."
                    commands = ()
                yield Symptom(
                    "uid-gid-mismatch", (node,), cause, f"UID:GID by node: {evidence}", advice, commands, is_cause=True
                )


def _renumber(name: str, old: tuple[int, ...], new: tuple[int, int], units: tuple[str, ...]) -> tuple[Shell, ...]:
    """Return the commands that move an account from the `old` UID and GID to the `new` ones.

    Its files change owner only once the account has its new number and nobody else has the old one.
    """
    commands = []
    if old[0] != new[0]:
        unit, files = f"{name}*" if units else f"user@{old[0]}", _chown_files(str(old[0]), str(new[0]))
        commands += [
            sh("systemctl stop {unit} && usermod -u {uid} {name}", unit=unit, uid=new[0], name=name),
            sh(
                '[ "$(id -u {name})" = {uid} ] && ! getent passwd {old} && {files}',
                name=name,
                uid=new[0],
                old=old[0],
                files=files,
            ),
        ]
    if old[1] != new[1]:
        files = _chown_files(f"{new[0]}:{old[1]}", f":{new[1]}")
        commands += [
            sh("{ getent group {gid} || groupmod -g {gid} {name}; } && usermod -g {gid} {name}", gid=new[1], name=name),
            sh(
                '[ "$(id -u {name}):$(id -g {name})" = {uid}:{gid} ] && {files}',
                name=name,
                uid=new[0],
                gid=new[1],
                files=files,
            ),
        ]
    if units:
        commands.append(
            sh("for unit in {units}; do ! systemctl -q is-enabled $unit || systemctl restart $unit; done", units=units)
        )
    return tuple(commands)


def _chown_files(old: str, new: str) -> Shell:
    """Return a command that gives the files of the owner `old` to `new`, both in chown's notation.

    With -execdir and --from, a user who swaps a directory for a link meanwhile gains nothing.
    """
    return sh(
        "find /etc /home /opt /run /tmp /var -xdev -uid {uid} -execdir /bin/chown -h --from={old} {new} {} +",
        uid=old.partition(":")[0],
        old=old,
        new=new,
    )


CHECK = Check(
    "accounts",
    _accounts,
    stages=("users",),
    order=10,
    blocks_training=True,
    # A broken job user makes everything that runs as that user look broken too. "" stands for failed probes.
    overrules=("scratch", "shares", "logins", "envs", "users", "ssh", "mpi", ""),
    supersedes=("directory-unreachable", "account-missing"),
    concerns=r"passwd|group|nss|sssd|ldap|nscd",
    replay=lambda run, node: words("id", run.user),
)
DIAGNOSIS = Diagnosis((CHECK,))
