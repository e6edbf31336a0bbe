"""Each account exists on every node, with the same numbers, and has the use of the system's basic files."""

from collections.abc import Iterator

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import Shell, sh, words
from cluster_setup.features.users.settings import UserSettings
from cluster_setup.features.users.stage import directory_faults
from cluster_setup.features.users.survey import in_directory

# What hardly any program can do without, with the mode that it should have.
_ESSENTIALS = {"/etc/passwd": "644", "/etc/group": "644", "/dev/null": "666", "/dev/zero": "666", "/dev/urandom": "644"}


def _accounts(run: CheckRun) -> Observations:
    yield from _numbers(run)
    for node, outcome in run.ask(Script(words("stat", "-Lc", "%n %a", *_ESSENTIALS), 5)).items():
        with run.reading(node):
            yield from _closed_essentials(node, outcome.stdout)


def _closed_essentials(node: str, listing: str) -> Iterator[Symptom]:
    for path, mode in map(str.split, listing.splitlines()):
        if int(_ESSENTIALS[path][-1]) & ~int(mode[-1]):
            cause, command = f"users cannot use {path}, whose mode is {mode}", words("chmod", _ESSENTIALS[path], path)
            yield Symptom("path-blocked", (node,), cause, commands=(command,), root=True)


def _numbers(run: CheckRun) -> Observations:
    settings = run.settings[UserSettings]
    faults = list(directory_faults(run.survey))
    yield from (Symptom(each.id, each.nodes, each.cause, each.evidence, each.fix, root=True) for each in faults)
    services = {
        name: each for name, each in run.cluster.service_accounts.items() if each.needed and each.same_everywhere
    }
    for name in (*settings.users, *services) if not faults else ():
        ids = {node: account[:2] for node in run.nodes if (account := run.facts[node].accounts.get(name))}
        uid, gid = ids[outliers(ids)[0]] if ids else (None, None)
        listed = any(in_directory(run.facts[node], name) for node in ids)
        if (user := settings.users.get(name)) and not listed:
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
                    advice, commands = "It has the account from a directory. Give all nodes the same one.", ()
                yield Symptom(
                    "uid-gid-mismatch", (node,), cause, f"UID:GID by node: {evidence}", advice, commands, root=True
                )


def _renumber(name: str, old: tuple[int, ...], new: tuple[int, int], units: tuple[str, ...]) -> tuple[Shell, ...]:
    """Files change hands only once the account has its new number, and nobody else has the old one."""
    commands = []
    if old[0] != new[0]:
        unit, files = f"{name}*" if units else f"user@{old[0]}", _hand_over(str(old[0]), str(new[0]))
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
        files = _hand_over(f"{new[0]}:{old[1]}", f":{new[1]}")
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


def _hand_over(old: str, new: str) -> Shell:
    """With -execdir and --from, a user who swaps a directory for a link meanwhile gains nothing."""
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
    # Where the job user cannot work, all that is that user's own seems wrong too. "" is for failed probes.
    overrules=("scratch", "shares", "logins", "envs", "users", "ssh", "mpi", ""),
    supersedes=("directory-unreachable", "account-missing"),
)


DIAGNOSIS = Diagnosis((CHECK,))
