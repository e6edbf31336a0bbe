"""Check that /tmp, /dev/shm, the job user's home and other features' directories are writable and have room."""

import re
import secrets
from dataclasses import replace
from itertools import groupby, islice

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun, abandonable
from cluster_setup.core.diagnosis.explain.lines import login_lines
from cluster_setup.core.diagnosis.explain.paths import blocked_path
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user
from cluster_setup.core.remote import Remote
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import Shell, lines, sh, words
from cluster_setup.core.shell.sections import SECTION, sections
from cluster_setup.core.text import excerpt
from cluster_setup.features.scratch.directories import MIN_INODES, WritableDirectory, job_directories, try_writing
from cluster_setup.features.scratch.hooks import WRITABLE_DIRECTORIES
from cluster_setup.features.ssh import routes


def _places(run: CheckRun, node: str) -> list[WritableDirectory]:
    """Return the directories to test on the node. A home on a share is left to the check `shares`."""
    places = job_directories(run.user)
    account = run.facts[node].accounts.get(run.user)
    if account and not run.cluster.share_of(account.home):
        places.append(WritableDirectory(account.home, run.user, 10))
    places += WRITABLE_DIRECTORIES.gather(run)
    return [place for place in places if place.user in run.facts[node].accounts]


def _try_places(run: CheckRun, node: str, places: list[WritableDirectory]) -> dict[WritableDirectory, str]:
    """Try one user's directories in turn, and return the output for each. If one hangs, try the rest anew."""

    def attempt(number: int, place: WritableDirectory) -> Shell:
        path = place.path
        optional = sh("[ -d {path} ] || exit 0", path=path) if place.optional else sh("")
        steps = lines(optional, try_writing(path, name), words("rm", name))
        return sh("({steps}) && echo status=0 || echo status=$?; section {next}", steps=steps, next=number + 1)

    name = f".cluster-setup.{secrets.token_hex(4)}"
    text = lines(SECTION, sh("section 0"), *(attempt(number, place) for number, place in enumerate(places)))
    output = run.on(node, abandonable(text, 5), places[0].user, timeout=30).stdout
    answers = list(sections(output).values()) or [output]
    outputs, rest = dict(zip(places, answers, strict=False)), places[len(answers) :]
    return outputs | (_try_places(run, node, rest) if rest else {})


def _usable(run: CheckRun) -> Observations:
    def look(node: Remote) -> dict[WritableDirectory, str]:
        users = groupby(_places(run, node.name), key=lambda place: place.user)
        return {
            place: output for _, places in users for place, output in _try_places(run, node.name, list(places)).items()
        }

    for node, answers in run.fleet.each(run.nodes, look)[0].items():
        with run.reading(node):
            for place, output in answers.items():
                if node not in run.lost and (symptom := unusable(run, node, place, output)):
                    yield symptom
    for node, login in routes.login_fields(run)[0].items():
        if path := login.get("bad-tmpdir"):
            # The user chooses the path, so no fix has root make it or open it.
            settings = login_lines(run, node, r"\bTMPDIR=")
            cause, evidence = f"{run.user}'s TMPDIR, {path}, cannot be written", "\n".join(map(str, settings))
            advice = "" if settings else f"Set TMPDIR to a directory that {run.user} can write, or make that one."
            commands = tuple(line.comment_out for line in settings)
            yield Symptom("unwritable", (node,), cause, evidence, advice, commands, is_cause=True)


def _mount_point(run: CheckRun, node: str, place: WritableDirectory) -> str:
    script = sh("findmnt -n -T {path}/. -o TARGET | tail -n 1", path=place.path)
    return run.on(node, script, place.user).stdout.strip() or place.path


def unusable(run: CheckRun, node: str, place: WritableDirectory, output: str) -> Symptom | None:
    """Return what is wrong with a directory, judging by the `output` of `try_writing`, or None if it is usable."""
    state, path = fields(output), words(place.path)
    error = excerpt("\n".join(line for line in output.splitlines() if not re.match(r"(space|status)=", line)))
    if state.get("status") in (None, "137"):
        return Symptom(
            "mount-hung", (node,), f"{place.path} does not answer", error, f"See `findmnt -T {path}` and `dmesg`."
        )
    if "space" in state and (full := _full(run, node, place, state)):
        return full
    if state["status"] == "0":
        return None
    cause = f"{place.user} cannot write to {place.path}"
    if "Read-only" in error:
        mount = _mount_point(run, node, place)
        remount = sh("mount -o remount,rw {mount} && mount -o remount,bind,rw {mount}", mount=mount)
        cause, advice = f"{cause}: {mount} is mounted read-only", "If `dmesg` shows disk errors, check the disk first."
        return Symptom("read-only", (node,), cause, error, advice, (remount,), is_cause=True)
    parent = place.path.rpartition("/")[0] + "/."
    if blocked := blocked_path(run, node, place.user, [parent], cause, error):
        return blocked
    script = sh(r"stat -Lc '%A %U:%G %n' {path}; lsattr -d {path} 2>/dev/null | grep -E '^\S*i\S* '", path=path)
    listing = run.on(node, script, place.user).stdout
    is_refused = "Permission denied" in error or "not permitted" in error
    symptom = Symptom("unwritable", (node,), cause, f"{error}\n{listing}".strip(), is_cause=is_refused)
    if controlling_user(run, node, place.path) != "root":
        advice = f"Let {place.user} write there. Other users can change that path, so first see that it is not a link."
        return replace(symptom, advice=advice)
    return replace(symptom, commands=(_make_writable(run, place, is_immutable=len(listing.splitlines()) > 1),))


def _make_writable(run: CheckRun, place: WritableDirectory, is_immutable: bool) -> Shell:
    path, user = place.path, place.user
    if is_immutable:
        return words("chattr", "-i", path)
    if path in ("/tmp", "/dev/shm"):
        return sh("mkdir -p {path} && chmod 1777 {path}", path=path)
    if path in run.cluster.shared_paths:
        return sh('chgrp "$(id -g {user})" {path} && chmod g+rwxs {path}', user=user, path=path)
    return sh("mkdir -p {path} && chown {user}: {path} && chmod u+rwx {path}", user=user, path=path)


def _full(run: CheckRun, node: str, place: WritableDirectory, state: dict[str, str]) -> Symptom | None:
    """Return a symptom if the directory's file system is short of space or inodes."""
    *numbers, kind = state["space"].split(maxsplit=5)
    available, blocks, block_size, free_inodes, inodes = map(int, numbers)
    free, size = available * block_size >> 20, blocks * block_size >> 20
    no_inodes = inodes and free_inodes < MIN_INODES
    if not no_inodes and (not blocks or free >= place.megabytes):
        return None
    mount = _mount_point(run, node, place)
    id, target = "small-shm" if place.path == "/dev/shm" else "disk-full", words(mount)
    if no_inodes:
        cause, evidence = f"{mount} has run out of inodes", f"{free_inodes} of {inodes} are free"
        if kind == "tmpfs":
            command = words("mount", "-o", f"remount,nr_inodes={max(2 * inodes, 10**6)}", target)
            return Symptom(id, (node,), cause, evidence, commands=(command,), is_cause=True)
        advice = f"Delete small files: see `du --inodes -x {target} | sort -n`."
        return Symptom(id, (node,), cause, evidence, advice, is_cause=True)
    evidence = f"{free} MB of {size} MB are free; {place.path} needs at least {place.megabytes} MB"
    if kind == "tmpfs" and size < 2 * place.megabytes:
        cause = f"{mount} is too small" if free else f"{mount} is too small, and full"
        advice = "To last beyond a reboot, the new size must be in /etc/fstab or in the container's settings."
        command = words("mount", "-o", "remount,size=50%", target)
        return Symptom(id, (node,), cause, evidence, advice, (command,), is_cause=True)
    # A line break in a name would let its owner forge the next entry.
    largest = sh(
        r"""timeout 5 find {target} -xdev -type f -size +1M ! -path '*[[:cntrl:]]*' -printf '%k %u %p\n' |
            sort -rn | sed -n 1,3p""",
        target=target,
    )
    files = re.findall(r"(?m)^(\d+) (\S+) (/.*)", run.on(node, largest).stdout)
    evidence += "".join(f"\n{int(kilobytes) >> 10} MB, of {owner}: {file}" for kilobytes, owner, file in files)
    # Offer to delete a file only if it lies in a temporary directory.
    temporary = (f"{directory.path}/" for directory in WRITABLE_DIRECTORIES.gather(run) if directory.temporary)
    prefixes = ("/tmp/", "/var/tmp/", "/dev/shm/", *temporary)
    deletable = (file for _, _, file in files if file.startswith(prefixes))
    commands = tuple(
        acting_as(user, "rm", file) for file in islice(deletable, 1) if (user := controlling_user(run, node, file))
    )
    advice = "Free some space. Before you delete a file, make sure that nobody needs it."
    return Symptom(id, (node,), f"{mount} is full", evidence, advice, commands, is_cause=True)


CHECK = Check("scratch", _usable, needs=("accounts",), order=60, blocks_training=True)
DIAGNOSIS = Diagnosis((CHECK,))
