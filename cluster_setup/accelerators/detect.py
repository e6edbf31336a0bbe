"""Which accelerator a node has, and in what state: one script of the survey, and how its answer is read."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatch

from cluster_setup.accelerators import ACCELERATORS, CPU
from cluster_setup.accelerators.accelerator import Accelerator, Stack
from cluster_setup.accelerators.device import Pci, Trouble
from cluster_setup.engine import Outcome, Script
from cluster_setup.inventory.settings import NodeSettings
from cluster_setup.resources.disruption import HOLDERS, REBOOT_OWED

DEVICE_SH = "/etc/cluster-setup/device.sh"
TOOLS_PATH = """export PATH=$PATH:/usr/local/Ascend/driver/tools:/opt/hyhal/bin:/opt/dtk/bin
export LD_LIBRARY_PATH=/usr/local/Ascend/driver/lib64/common:/usr/local/Ascend/driver/lib64/driver"""
TROUBLES = ("driver-missing", "device-query-failed", "device-count", "accelerator-ambiguous", "nvidia-driver-unloaded")
"""Those that a reboot is not known to end."""

_UNANSWERED = Outcome(124)
_VENDORS = " | ".join(f"0x{each.pci_vendor}" for each in ACCELERATORS)
_PCI = f"""cd /sys/bus/pci/devices && for each in *; do
    read -r vendor <$each/vendor
    case $vendor in {_VENDORS}) echo $vendor $(cat $each/device $each/class) ;; esac
done"""


def _part(name: str, text: str) -> str:
    return f"printf '\\0%s\\0' {name}; ({text}\n) 2>&1; printf '\\0%s\\0' $?"


def question(own: NodeSettings) -> Script:
    """A vendor's tools are asked only where there is a sign of that vendor."""
    lines = [TOOLS_PATH, _part("pci", _PCI), _part("record", f"head -n 3 {DEVICE_SH}")]
    for each in (each for each in ACCELERATORS if own.accelerator in ("auto", each.name)):
        parts = {
            "signs": 'echo "$signs"',
            "owed": f"cat {REBOOT_OWED}",
            **{f"version-{part}": f"exec 2>/dev/null; {text}" for part, text in each.versions.items()},
            "holders": HOLDERS,
            **each.questions,
            "files": f"stat -Lc '%n %a %G' {' '.join(each.device_files)} 2>/dev/null",  # A tool may have made them.
        }
        lines += [
            _part(f"{each.name}.tool", each.find_tool),
            f'signs=; for sign in {" ".join(each.signs)}; do [ ! -e "$sign" ] || signs=yes; done',
            f'if [ "$signs" ] || command -v {each.tool} >/dev/null || [ {own.accelerator} != auto ]; then',
            *(_part(f"{each.name}.{name}", text) for name, text in parts.items()),
            "fi",
        ]
    return Script("\n".join(lines), timeout=45)


def _answers(text: str, accelerator: Accelerator | None = None) -> Mapping[str, Outcome]:
    prefix = f"{accelerator.name}." if accelerator else ""
    found = re.findall(rf"\0{re.escape(prefix)}([\w-]+)\0([^\0]*)\0(\d+)\0", text)
    return defaultdict(lambda: _UNANSWERED, {name: Outcome(int(status), said) for name, said, status in found})


def read(text: str, own: NodeSettings, computes: bool, container: bool) -> Stack:
    if own.accelerator == "cpu":
        return Stack(CPU)
    common = _answers(text)
    # A container sees all of its host's cards, whether it was given any or not.
    lines = [] if container else re.findall(r"0x(\w{4}) 0x(\w{4}) 0x(\w{4})", common["pci"].stdout)
    pci = tuple(Pci(*line) for line in lines)
    record = re.search(r"accelerator=(\w+) devices=(\d+)", common["record"].stdout)
    recorded = {record[1]: int(record[2])} if record else {}

    def shows(each: Accelerator) -> int:
        """Images come with vendors' tools, so one that fails is no sign by itself."""
        answers = _answers(text, each)
        driver = answers["signs"].stdout.strip() or answers["devices"].ok or recorded.get(each.name)
        return 2 if driver else 1 if any(map(each.is_card, pci)) else 0

    candidates = [each for each in ACCELERATORS if own.accelerator in ("auto", each.name)]
    strongest = max(map(shows, candidates))
    found = [each for each in candidates if shows(each) == strongest]
    if own.accelerator == "auto" and not strongest:
        if not (own.accelerator_count and computes):
            return Stack(CPU)
        cause = f"it should have {own.accelerator_count} accelerators, but shows no sign of any"
        fix = "Look for the cards with `lspci`, or set this host's `accelerator` to cpu."
        return Stack(CPU, trouble=Trouble("device-count", cause, "", fix))
    if len(found) > 1:
        cause = f"it has accelerators of more than one kind: {', '.join(each.name for each in found)}"
        return Stack(CPU, trouble=Trouble("accelerator-ambiguous", cause, "", "Choose one with `accelerator`."))

    accelerator = found[0]
    stack = _stack(accelerator, _answers(text, accelerator), pci, has_hardware=computes or bool(strongest))
    if stack.trouble or not stack.has_hardware:
        return stack
    expected = {
        "`accelerator_count` is": own.accelerator_count,
        "when last provisioned it had": None if own.accelerator_count else recorded.get(accelerator.name),
        "its PCI bus has": None if own.accelerator_count else sum(map(accelerator.is_card, pci)),
    }
    return replace(stack, trouble=_miscount(stack, expected, exact=bool(own.accelerator_count)))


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
            fix = "Reboot it, or provision with --reboot."
            raise Trouble("reboot-required", answers["owed"].stdout.strip(), "", fix, reboot_helps=True)
        if not answers["tool"].ok and not answers["tool"].timed_out:
            cause = f"it should have {accelerator.title}s, but has no driver for them"
            fix = f"{accelerator.driver_advice} To use the node without them, set its `accelerator` to cpu."
            cards = sum(map(accelerator.is_card, pci))
            raise Trouble("driver-missing", cause, f"{accelerator.tool} is not installed; {cards} on the PCI bus", fix)
        return replace(stack, devices=tuple(accelerator.devices(answers, files)))
    except Trouble as trouble:
        return replace(stack, trouble=trouble)


def _miscount(stack: Stack, expected: Mapping[str, int | None], exact: bool) -> Trouble | None:
    count = len(stack.devices)
    for source, wanted in expected.items():
        if wanted and (count < wanted or (exact and count > wanted)):
            cause = f"{stack.accelerator.tool} lists {count} devices, but {source} {wanted}"
            evidence = f"it lists: {', '.join(str(device.id) for device in stack.devices)}"
            fix = f"See `dmesg` for a lost card. If {count} is right, set its `accelerator_count` to that."
            return Trouble("device-count", cause, evidence, fix)
    return None
