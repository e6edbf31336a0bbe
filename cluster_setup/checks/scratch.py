"""Temporary directories, shared memory, the home and Slurm's spool can be written, and have room."""

import re
import secrets
from itertools import groupby
from shlex import quote
from typing import NamedTuple

from cluster_setup.checks import routes
from cluster_setup.checks.check import Check, Observations, Symptom
from cluster_setup.checks.exam import Exam, abandonable
from cluster_setup.checks.explain.lines import find_lines, shell_files
from cluster_setup.checks.explain.paths import blocked_path
from cluster_setup.engine import Remote
from cluster_setup.resources.resource import fields
from cluster_setup.stages.slurm_conf import CONTROLLER_STATE, LOGS, NODE_SPOOL
from cluster_setup.text import excerpt

_MIN_INODES = 100
_SLURMS = (NODE_SPOOL, CONTROLLER_STATE, LOGS)


class Spot(NamedTuple):
    path: str
    user: str
    megabytes: int
    """The least free space that will do."""


def _places(exam: Exam, node: str) -> list[Spot]:
    places = [Spot("/tmp", exam.user, 100), Spot("/dev/shm", exam.user, 128)]
    account = exam.facts[node].accounts.get(exam.user)
    if account and not any(f"{account.home}/".startswith(f"{share}/") for share in exam.cluster.shares):
        places.append(Spot(account.home, exam.user, 10))
    if exam.cluster.settings.slurm:
        places += [Spot(path, "root", 50) for path in _SLURMS]
    return [place for place in places if place.user in exam.facts[node].accounts]


def try_writing(path: str, name: str, then: str = ":") -> str:
    """Shell text for `abandonable`, whose output `unusable` explains."""
    return f"""set -e; stat -f -c 'space=%a %b %S %d %c %T' {quote(path)}/.; cd {quote(path)}
        /bin/echo x >{name} || {{ rm -f {name}; exit 1; }}; {then}"""


def _try_places(exam: Exam, node: str, places: list[Spot]) -> dict[Spot, str]:
    """One user's places, in turn. After one that hangs, the rest get another turn."""
    name = f".cluster-setup.{secrets.token_hex(4)}"
    # Slurm's directories need not exist: that depends on the node's part, and on who set it up.
    text = "\n".join(
        f"({f'[ -d {path} ] || exit 0; ' if path in _SLURMS else ''}{try_writing(path, name, then=f'rm {name}')})\n"
        f"echo status=$?; echo {name}-next"
        for path, _, _ in places
    )
    answers = exam.on(node, abandonable(text, 5), places[0].user, timeout=30).stdout.split(f"{name}-next\n")
    said, rest = dict(zip(places, answers, strict=False)), places[len(answers) :]
    return said | (_try_places(exam, node, rest) if rest else {})


def _usable(exam: Exam) -> Observations:
    def look(node: Remote) -> dict[Spot, str]:
        users = groupby(_places(exam, node.name), key=lambda place: place.user)
        return {
            place: said for _, places in users for place, said in _try_places(exam, node.name, list(places)).items()
        }

    for node, answers in exam.fleet.each(exam.nodes, look)[0].items():
        for place, said in answers.items():
            if node not in exam.lost and (symptom := unusable(exam, node, place, said)):
                yield symptom
    for node, login in routes.in_logins(exam)[0].items():
        if path := login.get("bad-tmpdir"):
            cause, lines = (
                f"{exam.user}'s TMPDIR, {path}, cannot be written",
                find_lines(exam, node, shell_files(exam.user), r"\bTMPDIR="),
            )
            commands = tuple(line.comment_out for line in lines) or (f"install -d -m 1777 {quote(path)}",)
            yield Symptom("unwritable", (node,), cause, "\n".join(map(str, lines)), commands=commands, root=True)


def _mount_point(exam: Exam, node: str, path: str) -> str:
    return exam.on(node, f"findmnt -n -T {quote(path)}/. -o TARGET | tail -n 1").stdout.strip() or path


def unusable(exam: Exam, node: str, place: Spot, said: str) -> Symptom | None:
    state, path = fields(said), quote(place.path)
    error = excerpt("\n".join(line for line in said.splitlines() if not re.match(r"(space|status)=", line)))
    if state.get("status") in (None, "137"):
        return Symptom(
            "mount-hung", (node,), f"{place.path} does not answer", error, f"See `findmnt -T {path}` and `dmesg`."
        )
    if "space" in state and (full := _full(exam, node, place, state)):
        return full
    if state["status"] == "0":
        return None
    cause = f"{place.user} cannot write to {place.path}"
    if "Read-only" in error:
        mount = _mount_point(exam, node, place.path)
        remount = f"mount -o remount,rw {quote(mount)} && mount -o remount,bind,rw {quote(mount)}"
        cause, advice = f"{cause}: {mount} is mounted read-only", "If `dmesg` shows disk errors, check the disk first."
        return Symptom("read-only", (node,), cause, error, advice, (remount,), root=True)
    parent = place.path.rpartition("/")[0] + "/."
    if blocked := blocked_path(exam, node, place.user, [parent], cause, error):
        return blocked
    listing = exam.on(
        node, f"stat -Lc '%A %U:%G %n' {path}; lsattr -d {path} 2>/dev/null | grep -E '^\\S*i\\S* '"
    ).stdout
    evidence, user = f"{error}\n{listing}".strip(), quote(place.user)
    if len(listing.splitlines()) > 1:
        command = f"chattr -i {path}"
    elif place.path in ("/tmp", "/dev/shm"):
        command = f"mkdir -p {path} && chmod 1777 {path}"
    elif place.path in exam.cluster.shares:
        command = f'chgrp "$(id -g {user})" {path} && chmod g+rwxs {path}'
    else:
        command = f"mkdir -p {path} && chown {user}: {path} && chmod u+rwx {path}"
    return Symptom(
        "unwritable",
        (node,),
        cause,
        evidence,
        commands=(command,),
        root="Permission denied" in error or "not permitted" in error,
    )


def _full(exam: Exam, node: str, place: Spot, state: dict[str, str]) -> Symptom | None:
    *numbers, kind = state["space"].split(maxsplit=5)
    available, blocks, block_size, free_inodes, inodes = map(int, numbers)
    free, size = available * block_size >> 20, blocks * block_size >> 20
    no_inodes = inodes and free_inodes < _MIN_INODES
    if not no_inodes and (not blocks or free >= place.megabytes):
        return None
    mount = _mount_point(exam, node, place.path)
    id, target = "small-shm" if place.path == "/dev/shm" else "disk-full", quote(mount)
    if no_inodes:
        cause, evidence = f"{mount} has run out of inodes", f"{free_inodes} of {inodes} are free"
        if kind == "tmpfs":
            return Symptom(
                id,
                (node,),
                cause,
                evidence,
                commands=(f"mount -o remount,nr_inodes={max(2 * inodes, 10**6)} {target}",),
                root=True,
            )
        return Symptom(
            id, (node,), cause, evidence, f"Delete small files: see `du --inodes -x {target} | sort -n`.", root=True
        )
    evidence = f"{free} MB of {size} MB are free; {place.path} needs at least {place.megabytes} MB"
    if kind == "tmpfs" and size < 2 * place.megabytes:
        advice, command = (
            "Also correct its size in /etc/fstab or in the container's settings.",
            f"mount -o remount,size=50% {target}",
        )
        return Symptom(
            id,
            (node,),
            f"{mount} is too small" if free else f"{mount} is too small, and full",
            evidence,
            advice,
            (command,),
            root=True,
        )
    largest = exam.on(
        node, f"timeout 5 find {target} -xdev -type f -size +1M -printf '%k %u %p\\n' | sort -rn | head -n 3"
    ).stdout
    files = re.findall(r"(?m)^(\d+) (\S+) (.*)", largest)
    evidence += "".join(f"\n{int(kilobytes) >> 10} MB, of {owner}: {file}" for kilobytes, owner, file in files)
    # Only what is temporary by its place is offered for deletion.
    spare = [file for _, _, file in files if file.startswith(("/tmp/", "/var/tmp/", "/dev/shm/", f"{NODE_SPOOL}/"))]
    commands = (f"rm {quote(spare[0])}",) if spare else ()
    return Symptom(
        id,
        (node,),
        f"{mount} is full",
        evidence,
        "Free some space. Before you delete a file, make sure that nobody needs it.",
        commands,
        root=True,
    )


CHECK = Check("scratch", _usable, needs=("accounts",))
