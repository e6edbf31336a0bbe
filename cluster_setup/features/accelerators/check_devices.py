"""Checks that every node's accelerators are present, healthy, alike in version, and usable by the job user."""

from collections.abc import Iterator
from dataclasses import replace

from cluster_setup.core.diagnosis.check import PROVISION, Check, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import login_lines
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, sh, words
from cluster_setup.core.survey import Survey
from cluster_setup.core.text import excerpt
from cluster_setup.features.accelerators.accelerator import CPU, Stack
from cluster_setup.features.accelerators.survey import TROUBLES
from cluster_setup.features.accelerators.vendors.nvswitch import version_mismatch
from cluster_setup.features.ssh import routes


def working_stacks(run: CheckRun) -> dict[str, Stack]:
    """Return the stack of each node that has devices and no trouble with them."""
    stacks = {node: run.facts[node][Stack] for node in run.nodes}
    return {node: stack for node, stack in stacks.items() if stack.devices and not stack.trouble}


def _devices(run: CheckRun) -> Observations:
    stacks = working_stacks(run)
    for node in run.nodes:
        if trouble := run.facts[node][Stack].trouble:
            yield replace(Symptom.of(trouble.finding(node)), is_cause=True)
        elif node not in stacks:
            yield Skipped([node], "the node has no accelerator")
    for node, stack in stacks.items():
        for device in (device for device in stack.devices if device.health != "ok"):
            cause = f"device {device.id} is unhealthy: {device.condition}"
            advice = f"See `{stack.accelerator.tool}` and `dmesg`."
            symptom = Symptom("device-unhealthy", (node,), cause, device.file, advice, is_cause=True)
            yield symptom if device.health == "error" else replace(symptom, severity="warning")
        if mismatch := version_mismatch(stack):
            yield replace(Symptom.of(mismatch.finding(node)), is_cause=True)
        if stack.limitation:
            yield Symptom.of(stack.limitation.finding(node))
    yield from _version_skew(stacks)
    yield from _access(run, stacks)


def _version_skew(stacks: dict[str, Stack]) -> Iterator[Symptom]:
    for accelerator in {stack.accelerator for stack in stacks.values()}:
        alike = {node: stack for node, stack in stacks.items() if stack.accelerator is accelerator}
        found: dict[str, list[str]] = {node: [] for node in alike}
        for part in accelerator.versions.keys() - {"fabric-manager"}:
            versions = {node: stack.versions.get(part, "none") for node, stack in alike.items()}
            # A CUDA toolkit is only for building. In a tie, a node that has the part is right.
            if accelerator.needs_toolkit or part != "toolkit":
                good, different = outliers(dict(sorted(versions.items(), key=lambda item: item[1] == "none")))
                for node in different:
                    found[node].append(f"{part}: {versions[node]} here, {versions[good]} on {good}")
        for node, differences in found.items():
            if differences:
                cause = f"the node's {accelerator.title} software differs in version from the other nodes'"
                advice = "Give all nodes the same version, with `accelerator_files` or `nvidia_packages`."
                yield Symptom("version-skew", (node,), cause, "\n".join(sorted(differences)), advice)


def _access(run: CheckRun, stacks: dict[str, Stack]) -> Observations:
    """Check that the job user's login can open the device files and load the vendor's library."""

    def script(node: str) -> Shell:
        stack = stacks[node]
        files = [file for file in stack.files if "/dri/" not in file or file in {each.file for each in stack.devices}]
        # Tracing finds the library and all that it needs, as a job would, but runs none of it.
        return sh(
            """for file in {files}; do [ -r "$file" ] && [ -w "$file" ] || echo "shut=$file"; done
            LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD={library} /bin/true 2>&1 |
                grep -E 'cannot be preloaded|not found|error' | sed 's/^/library=/'
            echo "path=${LD_LIBRARY_PATH-}"; echo done=yes""",
            files=files,
            library=stack.accelerator.library,
        )

    answers = routes.ask_in_logins(run, script, [node for node in run.with_job_user if node in stacks])
    found = {node: fields(outcome.stdout) for node, outcome in answers.items() if "done=yes" in outcome.stdout}
    yield Skipped(stacks.keys() - found.keys(), f"{run.user} cannot log in")
    for node, values in found.items():
        # The user controls what the login prints, so only the files that we asked about count.
        if denied := [file for file in stacks[node].files if f"shut={file}" in answers[node].stdout.splitlines()]:
            yield _access_denied(run, node, denied)
        accelerator = stacks[node].accelerator
        if "library" in values and ("toolkit" in stacks[node].versions or not accelerator.needs_toolkit):
            yield _no_library(run, node, accelerator.library, values)


def _access_denied(run: CheckRun, node: str, files: list[str]) -> Symptom:
    listing = run.on(node, words("stat", "-Lc", "%A %G %n", files)).stdout
    mode, group, *_ = (*listing.split(), "", "")
    cause, evidence = f"{run.user} cannot open {files[0]}", excerpt(listing, 4)
    if mode[4:6] == "rw" and group not in ("root", "UNKNOWN"):
        cause += f", for not being in the group {group}"
        command = words("usermod", "-aG", group, run.user)
        return Symptom("device-access", (node,), cause, evidence, commands=(command,), is_cause=True)
    advice = "Also correct the udev rule that sets this, or a reboot undoes it."
    command = words("chmod", "g+rw", files)
    if group in ("root", "UNKNOWN"):
        command = sh('chgrp "$(id -g {user})" {files} && {chmod}', user=run.user, files=files, chmod=command)
    return Symptom("device-access", (node,), cause, evidence, advice, (command,), is_cause=True)


def _no_library(run: CheckRun, node: str, library: str, values: dict[str, str]) -> Symptom:
    cause = f"{library} does not load in {run.user}'s logins, so a remote rank will not find it"
    evidence = f"{values['library'].strip()}\nLD_LIBRARY_PATH={values.get('path', '')}"
    if lines := login_lines(run, node, r"\bunset\b.*LD_LIBRARY_PATH|LD_LIBRARY_PATH=(?!.*\$)"):
        evidence, edits = "\n".join([evidence, *map(str, lines)]), tuple(line.comment_out for line in lines)
        return Symptom("vendor-env-missing", (node,), cause, evidence, commands=edits, is_cause=True)
    advice = f"Source the toolkit's script at the top of ~{run.user}/.bashrc. If it is there, reinstall the toolkit."
    commands: tuple[Command, ...] = (PROVISION,) if run.managed and not values.get("path") else ()
    return Symptom("vendor-env-missing", (node,), cause, evidence, "" if commands else advice, commands)


def _applies(survey: Survey) -> bool:
    return any(facts[Stack].accelerator is not CPU or facts[Stack].trouble for facts in survey.facts.values())


CHECK = Check(
    "devices",
    _devices,
    needs=("accounts",),
    stages=("accelerator", "mpi"),
    applies=_applies,
    order=140,
    blocks_training=True,
    supersedes=TROUBLES,
    concerns=r"nvidia|cuda|ascend|davinci|dtk|hy[cd]|udev|modprobe|^(module|kernel) ",
)
