"""Which accelerator a node has, and in what state: one script of the survey, and how its answer is read."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatch

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.remote import NodeError, Outcome, Script
from cluster_setup.core.shell import Shell, keep_going, lines, sh, words
from cluster_setup.core.shell.sections import SECTION, sections
from cluster_setup.core.survey.questions import Answers, Questions
from cluster_setup.features.accelerators.accelerator import CPU, Accelerator, Stack
from cluster_setup.features.accelerators.device import REBOOT_FIX, REBOOT_MARKER, Pci, RebootNeeded
from cluster_setup.features.accelerators.disruption import HOLDERS
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.vendors import ACCELERATORS

RANK_TABLE = "/etc/cluster-setup/rank_table.json"
DEVICE_SH = "/etc/cluster-setup/device.sh"
TOOLS_PATH = sh(
    "export PATH=$PATH:{tools}\nexport LD_LIBRARY_PATH={libraries}",
    tools=":".join(path for accelerator in ACCELERATORS for path in accelerator.tool_dirs),
    libraries=":".join(path for accelerator in ACCELERATORS for path in accelerator.tool_library_dirs),
)
TROUBLES = (
    *("driver-missing", "device-query-failed", "device-count", "accelerator-ambiguous"),
    *("nvidia-driver-unloaded", "nvidia-modules-closed", "nvidia-mig"),
)
"""The IDs of the device problems that a reboot is not known to cure."""

_UNANSWERED = Outcome(124)
_PCI = sh(
    """for each in /sys/bus/pci/devices/*; do
        read -r vendor <"$each/vendor" || continue
        for known in {vendors}; do
            [ "$vendor" != "$known" ] || echo "$vendor $(cat "$each/device") $(cat "$each/class")"
        done
    done""",
    vendors=[f"0x{each.pci_vendor}" for each in ACCELERATORS],
)


def _part(name: str, text: Shell) -> Shell:
    """Return shell text that prints one section with the output of `text`, and another with its exit status."""
    return sh("section {name}; ({text}\n) 2>&1; status=$?; section {name}.status; echo $status", name=name, text=text)


def stack_script(settings: AcceleratorNodeSettings) -> Script:
    """Return the script that queries each kind that the node may have. A part that fails does not stop the rest."""
    vendors = (
        _vendor(accelerator, named=settings.accelerator != "auto")
        for accelerator in ACCELERATORS
        if settings.accelerator in ("auto", accelerator.name)
    )
    text = lines(SECTION, TOOLS_PATH, _part("pci", _PCI), _part("record", words("head", "-n", 3, DEVICE_SH)), *vendors)
    return Script(keep_going(text), timeout=45)


def _vendor(accelerator: Accelerator, named: bool) -> Shell:
    """Return shell text that runs a vendor's tools, if the inventory names that vendor or there is a sign of it."""
    parts = {
        "signs": sh('echo "$signs"'),
        "owed": words("cat", REBOOT_MARKER),
        **{f"version-{part}": sh("exec 2>/dev/null; {text}", text=text) for part, text in accelerator.versions.items()},
        "holders": HOLDERS,
        **accelerator.questions,
        # Last, since a tool may have made them.
        "files": sh("stat -Lc '%n %a %G' {files} 2>/dev/null", files=accelerator.device_files),
    }
    asked = lines(*(_part(f"{accelerator.name}.{name}", text) for name, text in parts.items()))
    if not named:
        asked = sh(
            'if [ "$signs" ] || command -v {tool} >/dev/null; then\n{asked}\nfi', tool=accelerator.tool, asked=asked
        )
    return lines(
        _part(f"{accelerator.name}.tool", accelerator.find_tool),
        sh('signs=; for sign in {signs}; do [ ! -e "$sign" ] || signs=yes; done', signs=accelerator.signs),
        asked,
    )


def _answers(text: str, accelerator: Accelerator | None = None) -> Mapping[str, Outcome]:
    """Return the outcome of each of a vendor's parts, or of the common ones. One that has not ended has timed out."""
    prefix, parts = f"{accelerator.name}." if accelerator else "", sections(text)
    ended = (name for name in parts if name.startswith(prefix) and parts.get(f"{name}.status", "").strip().isdigit())
    found = {name.removeprefix(prefix): Outcome(int(parts[f"{name}.status"]), parts[name]) for name in ended}
    return defaultdict(lambda: _UNANSWERED, found)


def parse_stack(text: str, settings: AcceleratorNodeSettings, computes: bool, container: bool) -> Stack:
    """Parse the output of `stack_script`: decide which kind of accelerator the node has, and list its devices."""
    if settings.accelerator == "cpu":
        return Stack(CPU)
    common = _answers(text)
    # A container sees all of its host's cards, whether it was given any or not.
    cards = [] if container else re.findall(r"0x(\w{4}) 0x(\w{4}) 0x(\w{4})", common["pci"].stdout)
    pci = tuple(Pci(*card) for card in cards)
    record = re.search(r"accelerator=(\w+) devices=(\d+)", common["record"].stdout)
    recorded = {record[1]: int(record[2])} if record else {}

    def evidence(kind: Accelerator) -> int:
        """Return 2 for a driver, 1 for only a card, else 0. OS images come with tools, so a failing one counts 0."""
        answers = _answers(text, kind)
        driver = answers["signs"].stdout.strip() or answers["devices"].ok or recorded.get(kind.name)
        return 2 if driver else 1 if any(map(kind.is_card, pci)) else 0

    candidates = [each for each in ACCELERATORS if settings.accelerator in ("auto", each.name)]
    strongest = max(map(evidence, candidates))
    found = [each for each in candidates if evidence(each) == strongest]
    if settings.accelerator == "auto" and not strongest:
        if not (settings.accelerator_count and computes):
            return Stack(CPU)
        cause = f"the node should have {settings.accelerator_count} accelerators, but shows no sign of any"
        fix = "Look for the cards with `lspci`, or set this host's `accelerator` to cpu."
        return Stack(CPU, trouble=NodeError(cause, fix=fix, id="device-count"))
    if len(found) > 1:
        cause = f"the node has accelerators of more than one kind: {', '.join(each.name for each in found)}"
        return Stack(CPU, trouble=NodeError(cause, fix="Choose one with `accelerator`.", id="accelerator-ambiguous"))

    accelerator = found[0]
    stack = _stack(accelerator, _answers(text, accelerator), pci, has_hardware=computes or bool(strongest))
    if stack.trouble or not stack.has_hardware:
        return stack
    expected = {
        "`accelerator_count` is": settings.accelerator_count,
        "when last provisioned the node had": None if settings.accelerator_count else recorded.get(accelerator.name),
        "the PCI bus has": None if settings.accelerator_count else sum(map(accelerator.is_card, pci)),
    }
    return replace(stack, trouble=_miscount(stack, expected, exact=bool(settings.accelerator_count)))


def _stack(accelerator: Accelerator, answers: Mapping[str, Outcome], pci: tuple[Pci, ...], has_hardware: bool) -> Stack:
    versions = {part: answers[f"version-{part}"].stdout.split() for part in accelerator.versions}
    files = {
        file: None if mode[-1] in "67" else group
        for file, mode, group in re.findall(r"(?m)^(/[\w/-]+) (\d+) (\S+)$", answers["files"].stdout)
        if any(fnmatch(file, pattern) for pattern in accelerator.device_files)
    }
    holders = answers["holders"].stdout.splitlines() or accelerator.holders(answers)
    stack = Stack(
        accelerator,
        has_hardware,
        spellings=versions,
        holders=tuple(dict.fromkeys(holders)),
        files=files,
        pci=pci,
    )
    if not has_hardware:
        return stack
    try:
        if answers["owed"].ok:
            raise RebootNeeded(answers["owed"].stdout.strip(), fix=REBOOT_FIX, id="reboot-required")
        if not answers["tool"].ok and not answers["tool"].timed_out:
            cause = f"the node should have {accelerator.title}s, but has no driver for them"
            fix = f"{accelerator.driver_advice} To use the node without them, set its `accelerator` to cpu."
            evidence = f"{accelerator.tool} is not installed; {sum(map(accelerator.is_card, pci))} on the PCI bus"
            raise NodeError(cause, evidence, fix, id="driver-missing")
        devices, limitation = tuple(accelerator.devices(answers, files)), accelerator.limitation(answers)
        if limitation and limitation.severity == "error":
            raise limitation
        return replace(stack, devices=devices, limitation=limitation)
    except NodeError as trouble:
        return replace(stack, trouble=trouble)


def _miscount(stack: Stack, expected: Mapping[str, int | None], exact: bool) -> NodeError | None:
    """Return an error if there are fewer devices than a source in `expected` says, or, if `exact`, more."""
    count = len(stack.devices)
    for source, wanted in expected.items():
        if wanted and (count < wanted or (exact and count > wanted)):
            cause = f"{stack.accelerator.tool} lists {count} devices, but {source} {wanted}"
            evidence = f"the devices listed: {', '.join(str(device.id) for device in stack.devices)}"
            fix = f"See `dmesg` for a lost card. If {count} is right, set the node's `accelerator_count` to that."
            return NodeError(cause, evidence, fix, id="device-count")
    return None


def _scripts(cluster: Cluster, node: Node) -> dict[str, Script]:
    settings = node.settings[AcceleratorNodeSettings]
    return {} if settings.accelerator == "cpu" else {"accelerator": stack_script(settings)}


def _read(answers: Answers) -> Stack:
    text, node = answers.outcomes.get("accelerator", Outcome(0)).stdout, answers.node
    return parse_stack(
        text, node.settings[AcceleratorNodeSettings], answers.cluster.computes(node), answers.facts.container
    )


QUESTIONS = Questions(
    read=_read, scripts=_scripts, records=lambda cluster: {RANK_TABLE: Script(words("cat", RANK_TABLE))}
)
