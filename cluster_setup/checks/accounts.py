"""Each account exists on every node, with the same numbers, and has the use of the system's basic files."""

from shlex import quote

from cluster_setup.checks.check import Check, Observations, Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.pairs import odd_ones
from cluster_setup.engine import Script
from cluster_setup.stages.users import directory_faults

# What hardly any program can do without, with the mode that it should have.
_ESSENTIALS = {"/etc/passwd": "644", "/etc/group": "644", "/dev/null": "666", "/dev/zero": "666", "/dev/urandom": "644"}


def _accounts(exam: Exam) -> Observations:
    yield from _numbers(exam)
    for node, outcome in exam.ask(Script(f"stat -Lc '%n %a' {' '.join(_ESSENTIALS)}", 5)).items():
        for path, mode in map(str.split, outcome.stdout.splitlines()):
            if int(_ESSENTIALS[path][-1]) & ~int(mode[-1]):
                cause, command = f"users cannot use {path}, whose mode is {mode}", f"chmod {_ESSENTIALS[path]} {path}"
                yield Symptom("path-blocked", (node,), cause, commands=(command,), root=True)


def _numbers(exam: Exam) -> Observations:
    settings = exam.cluster.settings
    faults = list(directory_faults(exam.survey))
    yield from (Symptom(each.id, each.nodes, each.cause, each.evidence, each.fix, root=True) for each in faults)
    for name in (*settings.users, *(["slurm"] if settings.slurm else [])) if not faults else ():
        ids = {node: account[:2] for node in exam.nodes if (account := exam.facts[node].accounts.get(name))}
        uid, gid = ids[odd_ones(ids)[0]] if ids else (None, None)
        listed = any(exam.facts[node].in_directory(name) for node in ids)
        if (user := settings.users.get(name)) and not listed:
            uid, gid = user.uid or uid, user.gid or gid or user.uid
        evidence = ", ".join(f"{node} {found[0]}:{found[1]}" for node, found in list(ids.items())[:16])
        for node in exam.nodes:
            if node not in ids and uid:
                create = f"groupadd -f -g {gid} {quote(name)} && useradd -m -u {uid} -g {gid} {quote(name)}"
                yield Symptom("account-missing", (node,), f"there is no user {name}", evidence, commands=(create,))
            elif node in ids and ids[node] != (uid, gid):
                cause = f"{name} has UID:GID {ids[node][0]}:{ids[node][1]}, not {uid}:{gid}"
                advice = f"End {name}'s processes there first."
                commands = _renumber(name, ids[node], (uid, gid))
                if exam.facts[node].in_directory(name):
                    advice, commands = "It has the account from a directory. Give all nodes the same one.", ()
                yield Symptom(
                    "uid-gid-mismatch", (node,), cause, f"UID:GID by node: {evidence}", advice, commands, root=True
                )


def _renumber(name: str, old: tuple[int, ...], new: tuple[int | None, ...]) -> tuple[str, ...]:
    user, local = quote(name), "/etc /home /opt /run /tmp /var -xdev"
    stop = "systemctl stop " + ("'slurm*'" if name == "slurm" else f"user@{old[0]}")
    commands = []
    if old[0] != new[0]:
        commands += [
            f"{stop} && usermod -u {new[0]} {user}",
            f"find {local} -uid {old[0]} -exec chown -h {new[0]} {{}} +",
        ]
    if old[1] != new[1]:
        commands += [
            f"{{ getent group {new[1]} || groupmod -g {new[1]} {user}; }} && usermod -g {new[1]} {user}",
            f"find {local} -uid {new[0]} -gid {old[1]} -exec chgrp -h {new[1]} {{}} +",
        ]
    if name == "slurm":
        commands.append(
            "for unit in slurmctld slurmd; do ! systemctl -q is-enabled $unit || systemctl restart $unit; done"
        )
    return tuple(commands)


CHECK = Check("accounts", _accounts, stages=("users",))
