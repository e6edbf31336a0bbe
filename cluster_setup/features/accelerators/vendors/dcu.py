"""Hygon DCUs, with the DTK toolkit. The driver is only detected: its installer prompts, and may flash the cards."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.remote import NodeError, Outcome
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.shell import Shell, sh, sh_file
from cluster_setup.features.accelerators.accelerator import Accelerator, AcceleratorContext
from cluster_setup.features.accelerators.cluster_settings import AcceleratorSettings
from cluster_setup.features.accelerators.device import Device, Pci, match_files, not_understood

_DTK = "/opt/dtk"
_FIND_TOOL = sh("command -v hy-smi || command -v rocm-smi")  # Older drivers lack hy-smi; DTK brings rocm-smi.
# From each release of DTK on, the oldest driver that Hygon lists for it.
_OLDEST_DRIVERS = {(23, 4): (5, 16, 29), (24, 4): (6, 2, 26), (26, 4): (6, 3, 30)}


def cards(text: str) -> list[dict[str, str]]:
    """Return the rows of hy-smi's table, keyed by heading (the first always "DCU"), or [] if it is incomplete."""
    table = re.search(r"(?m)^\s*[DH]CU[ \t]+(\S.*)\n((?:[ \t]*\d.*\n)+)\s*={5}", text)
    if not table:
        return []
    headings = ["DCU", *table[1].split()]
    # The last column, the mode, may be two words.
    rows = [line.strip().split(maxsplit=len(headings) - 1) for line in table[2].splitlines()]
    return [dict(zip(headings, row, strict=False)) for row in rows] if all(row[0].isdigit() for row in rows) else []


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


class Dcu(Accelerator):
    name = "dcu"
    title = "Hygon DCU"
    gres = "dcu"
    torch_device = "cuda"
    backend = "nccl"  # RCCL, under the name that PyTorch gives it.
    visible_variable = "HIP_VISIBLE_DEVICES"
    install_dir = "/opt"
    pci_vendor = "1d94"
    tool = "hy-smi"
    tool_dirs = ("/opt/hyhal/bin", f"{_DTK}/bin")
    device_row = r"^\s*[0-9]+\s"
    readings = sh_file(__name__, "dcu_readings.sh", find_tool=_FIND_TOOL)
    signs = (sh("/dev/mkfd"), sh("/sys/module/hycu"), sh("/sys/module/hydcu"))
    device_files = (sh("/dev/kfd"), sh("/dev/mkfd"), sh("/dev/dri/renderD[0-9]*"))
    busy_files = ("/dev/kfd",)
    daemons = sh("hymgr")
    groups = ("video",)
    container_mounts = ("/opt/hyhal",)
    library = "libgalaxyhip.so"
    needs_toolkit = True
    driver_advice = "Run Hygon's rock-*.run on the node by hand: it asks whether to flash the cards."
    questions: ClassVar[Mapping[str, Shell]] = {
        "devices": sh('timeout $((20 * PACE)) "$({tool})"', tool=_FIND_TOOL),
        "others": sh("grep -L 0x1d94 /sys/class/drm/renderD*/device/vendor 2>/dev/null"),
    }
    versions: ClassVar[Mapping[str, Shell]] = {
        # As in rock-5.7.1-6.2.26-V1.5, the driver's own number is the last of three parts before the V.
        "driver": sh(
            '{ cat /sys/module/hy*cu/version || timeout 20 "$({tool})" --showdriverversion; } |'
            r" sed 's/-V.*//' | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | tail -n 1",
            tool=_FIND_TOOL,
        ),
        "toolkit": sh(
            "[ -f {dtk}/env.sh ] && { grep -shm 1 . {dtk}/.dtk_version {dtk}/.info/version; readlink {dtk}; } |"
            r" grep -oE '[0-9]+(\.[0-9]+)+(-rc[0-9]+)?'",
            dtk=_DTK,
        ),
    }
    installer_names: ClassVar[Mapping[str, str]] = {
        "toolkit": r"dtk-(?P<version>\d+(\.\d+)+(-rc\d+)?).*?(?P<machine>x86_64|aarch64)?\.(tar\.[gx]z|tgz|tar)",
    }
    installer_summary = "a DTK"
    refused_installers: ClassVar[Mapping[str, str]] = {
        r"^rock-": "asks questions and may flash the cards, so run it by hand and leave it out here",
    }

    @property
    def find_tool(self) -> Shell:
        return _FIND_TOOL

    def visible_variable_in(self, cluster: Cluster) -> str:
        return cluster.settings[AcceleratorSettings].dcu_visible_variable

    def may_fix(self, context: AcceleratorContext, trouble: NodeError) -> bool:
        return trouble.id == "driver-missing" and bool(context.version("driver")) and context.must_install("toolkit")

    def is_card(self, pci: Pci) -> bool:
        """Check the device number and class too, since Hygon's processors have the same vendor number."""
        return pci.vendor == self.pci_vendor and pci.device[0] in "56" and pci.kind[:2] in ("03", "0b", "12")

    def devices(self, answers: Mapping[str, Outcome], files: Iterable[str]) -> list[Device]:
        answer = answers["devices"]
        rows = cards(answer.stdout) if answer.ok else []
        if not rows:
            raise not_understood(self.tool, answer)
        others = re.findall(r"renderD\d+", answers["others"].stdout)  # Such as the server's own graphics.
        dcu_files = (file for file in files if file.rpartition("/")[2] not in others)
        matched = match_files([-1] * len(rows), dcu_files, "/dev/dri/renderD", self.tool)
        devices = []
        for row, file in zip(rows, matched, strict=True):
            mode, silent = row.get("Mode", "Normal"), not row.get("Temp", "0")[:1].isdigit()
            condition = "no temperature is reported" if silent else "" if mode == "Normal" else f"the mode is {mode}"
            sysfs = f"/sys/class/drm/{file.rpartition('/')[2]}/device"
            devices.append(
                Device(int(row["DCU"]), file, "DCU", "warning" if condition else "ok", condition, sysfs=sysfs)
            )
        return devices

    def install(self, context: AcceleratorContext) -> Iterator[Resource]:
        unpack = sh_file(__name__, "unpack_dtk.sh", link=_DTK, version=context.version("toolkit"))
        yield from context.toolkit("toolkit", "DTK", unpack)

    def toolkit_lines(self) -> Sequence[Shell]:
        return [sh("if [ -r {dtk}/env.sh ]; then . {dtk}/env.sh; export ROCM_PATH={dtk}; fi", dtk=_DTK)]

    def defaults(self, context: AcceleratorContext) -> Mapping[str, str]:
        all_ids = ",".join(map(str, range(len(context.stack.devices))))
        visible = {self.visible_variable_in(context.cluster): all_ids} if all_ids else {}
        return {"HSA_FORCE_FINE_GRAIN_PCIE": "1"} | visible

    def problems(self, context: AcceleratorContext) -> Iterator[NodeError]:
        driver, dtk = context.version("driver"), context.version("toolkit")
        needed = max((oldest for release, oldest in _OLDEST_DRIVERS.items() if release <= _numbers(dtk)), default=None)
        if driver and needed and _numbers(driver) < needed:
            cause = f"the DCU driver, {driver}, is older than DTK {dtk} asks for"
            evidence = f"DTK {dtk} needs {'.'.join(map(str, needed))} or later"
            yield NodeError(cause, evidence, self.driver_advice, id="dcu-driver-old", severity="warning")
        elif driver and dtk and _numbers(dtk) < (24,) and _numbers(driver) >= (6,):
            cause = f"Hygon does not list the node's DCU driver, {driver}, for DTK {dtk}"
            fix = "Use DTK 24.04 or later, or the driver 5.16.29."
            yield NodeError(cause, fix=fix, id="dcu-driver-new", severity="warning")


DCU = Dcu()
