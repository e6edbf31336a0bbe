"""Temporary directories, shared memory, the home and Slurm's spool can be written, and have room."""

import re
import secrets
from dataclasses import replace
from itertools import groupby, islice

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import Exam, abandonable
from cluster_setup.core.diagnosis.explain.lines import login_lines
from cluster_setup.core.diagnosis.explain.paths import blocked_path
from cluster_setup.core.diagnosis.explain.rights import acting_as, keeper
from cluster_setup.core.remote import Remote
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import Shell, lines, sh, words
from cluster_setup.core.shell.sections import SECTION, sections
from cluster_setup.core.text import excerpt
from cluster_setup.features.scratch.directories import Spot, job_directories
from cluster_setup.features.scratch.hooks import WRITABLE_DIRECTORIES
from cluster_setup.features.ssh import routes

_MIN_INODES = 100


def _places(exam: Exam, node: str) -> list[Spot]:
    places = job_directories(exam.user)
    account = exam.facts[node].accounts.get(exam.user)
    if account and not any(f"{account.home}/".startswith(f"{share}/") for share in exam.cluster.shared_paths):
        places.append(Spot(account.home, exam.user, 10))
    places += WRITABLE_DIRECTORIES.gather(exam)
    return [place for place in places if place.user in exam.facts[node].accounts]


def try_writing(path: str, name: str) -> Shell:
    """Shell text for `abandonable`, whose output `unusable` explains. It opens nothing that someone put there first."""
    return sh(
        """stat -f -c 'space=%a %b %S %d %c %T' {path}/. && cd {path} || exit
        echo x | dd of={name} conv=excl status=none || { rm -f {name}; exit 1; }""",
        path=path,
        name=name,
    )


def _try_places(exam: Exam, node: str, places: list[Spot]) -> dict[Spot, str]:
    """One user's places, in turn. After one that hangs, the rest get another turn."""

    def attempt(number: int, place: Spot) -> Shell:
        path = place.path
        optional = sh("[ -d {path} ] || exit 0", path=path) if place.optional else sh("")
        steps = lines(optional, try_writing(path, name), words("rm", name))
        return sh("({steps}) && echo status=0 || echo status=$?; section {next}", steps=steps, next=number + 1)

    name = f".cluster-setup.{secrets.token_hex(4)}"
    text = lines(SECTION, sh("section 0"), *(attempt(number, place) for number, place in enumerate(places)))
    output = exam.on(node, abandonable(text, 5), places[0].user, timeout=30).stdout
    answers = list(sections(output).values()) or [output]
    said, rest = dict(zip(places, answers, strict=False)), places[len(answers) :]
    return said | (_try_places(exam, node, rest) if rest else {})


def _usable(exam: Exam) -> Observations:
    def look(node: Remote) -> dict[Spot, str]:
        users = groupby(_places(exam, node.name), key=lambda place: place.user)
        return {
            place: said for _, places in users for place, said in _try_places(exam, node.name, list(places)).items()
        }

    for node, answers in exam.fleet.each(exam.nodes, look)[0].items():
        with exam.reading(node):
            for place, said in answers.items():
                if node not in exam.lost and (symptom := unusable(exam, node, place, said)):
                    yield symptom
    for node, login in routes.in_logins(exam)[0].items():
        if path := login.get("bad-tmpdir"):
            # The user chooses the path, so no fix has root make it or open it.
            settings = login_lines(exam, node, r"\bTMPDIR=")
            cause, evidence = f"{exam.user}'s TMPDIR, {path}, cannot be written", "\n".join(map(str, settings))
            advice = "" if settings else f"Set TMPDIR to a directory that {exam.user} can write, or make that one."
            commands = tuple(line.comment_out for line in settings)
            yield Symptom("unwritable", (node,), cause, evidence, advice, commands, root=True)


def _mount_point(exam: Exam, node: str, place: Spot) -> str:
    script = sh("findmnt -n -T {path}/. -o TARGET | tail -n 1", path=place.path)
    return exam.on(node, script, place.user).stdout.strip() or place.path


def unusable(exam: Exam, node: str, place: Spot, said: str) -> Symptom | None:
    state, path = fields(said), words(place.path)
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
        mount = _mount_point(exam, node, place)
        remount = sh("mount -o remount,rw {mount} && mount -o remount,bind,rw {mount}", mount=mount)
        cause, advice = f"{cause}: {mount} is mounted read-only", "If `dmesg` shows disk errors, check the disk first."
        return Symptom("read-only", (node,), cause, error, advice, (remount,), root=True)
    parent = place.path.rpartition("/")[0] + "/."
    if blocked := blocked_path(exam, node, place.user, [parent], cause, error):
        return blocked
    script = sh(r"stat -Lc '%A %U:%G %n' {path}; lsattr -d {path} 2>/dev/null | grep -E '^\S*i\S* '", path=path)
    listing = exam.on(node, script, place.user).stdout
    is_refused = "Permission denied" in error or "not permitted" in error
    symptom = Symptom("unwritable", (node,), cause, f"{error}\n{listing}".strip(), root=is_refused)
    if keeper(exam, node, place.path) != "root":
        advice = f"Let {place.user} write there. Others can change the way to it, so first see that it is not a link."
        return replace(symptom, advice=advice)
    return replace(symptom, commands=(_make_writable(exam, place, is_immutable=len(listing.splitlines()) > 1),))


def _make_writable(exam: Exam, place: Spot, is_immutable: bool) -> Shell:
    path, user = place.path, place.user
    if is_immutable:
        return words("chattr", "-i", path)
    if path in ("/tmp", "/dev/shm"):
        return sh("mkdir -p {path} && chmod 1777 {path}", path=path)
    if path in exam.cluster.shared_paths:
        return sh('chgrp "$(id -g {user})" {path} && chmod g+rwxs {path}', user=user, path=path)
    return sh("mkdir -p {path} && chown {user}: {path} && chmod u+rwx {path}", user=user, path=path)


def _full(exam: Exam, node: str, place: Spot, state: dict[str, str]) -> Symptom | None:
    *numbers, kind = state["space"].split(maxsplit=5)
    available, blocks, block_size, free_inodes, inodes = map(int, numbers)
    free, size = available * block_size >> 20, blocks * block_size >> 20
    no_inodes = inodes and free_inodes < _MIN_INODES
    if not no_inodes and (not blocks or free >= place.megabytes):
        return None
    mount = _mount_point(exam, node, place)
    id, target = "small-shm" if place.path == "/dev/shm" else "disk-full", words(mount)
    if no_inodes:
        cause, evidence = f"{mount} has run out of inodes", f"{free_inodes} of {inodes} are free"
        if kind == "tmpfs":
            return Symptom(
                id,
                (node,),
                cause,
                evidence,
                commands=(words("mount", "-o", f"remount,nr_inodes={max(2 * inodes, 10**6)}", target),),
                root=True,
            )
        return Symptom(
            id, (node,), cause, evidence, f"Delete small files: see `du --inodes -x {target} | sort -n`.", root=True
        )
    evidence = f"{free} MB of {size} MB are free; {place.path} needs at least {place.megabytes} MB"
    if kind == "tmpfs" and size < 2 * place.megabytes:
        advice, command = (
            "To last beyond a reboot, the new size must be in /etc/fstab or in the container's settings.",
            words("mount", "-o", "remount,size=50%", target),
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
    # A line break in a name would let its owner forge the next entry.
    largest = sh(
        r"""timeout 5 find {target} -xdev -type f -size +1M ! -path '*[[:cntrl:]]*' -printf '%k %u %p\n' |
            sort -rn | sed -n 1,3p""",
        target=target,
    )
    files = re.findall(r"(?m)^(\d+) (\S+) (/.*)", exam.on(node, largest).stdout)
    evidence += "".join(f"\n{int(kilobytes) >> 10} MB, of {owner}: {file}" for kilobytes, owner, file in files)
    # Only what is temporary by its place is offered for deletion.
    temporary = (f"{each.path}/" for each in WRITABLE_DIRECTORIES.gather(exam) if each.temporary)
    prefixes = ("/tmp/", "/var/tmp/", "/dev/shm/", *temporary)
    spare = (file for _, _, file in files if file.startswith(prefixes))
    commands = tuple(acting_as(rights, "rm", file) for file in islice(spare, 1) if (rights := keeper(exam, node, file)))
    return Symptom(
        id,
        (node,),
        f"{mount} is full",
        evidence,
        "Free some space. Before you delete a file, make sure that nobody needs it.",
        commands,
        root=True,
    )


CHECK = Check("scratch", _usable, needs=("accounts",), order=60, blocks_training=True)


DIAGNOSIS = Diagnosis((CHECK,))
