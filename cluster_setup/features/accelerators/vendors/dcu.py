"""Hygon DCUs, with the DTK toolkit. Their driver is only detected: its installer asks, and may flash the cards."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from cluster_setup.core.remote import NodeError, Outcome
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.shell import Shell, sh, sh_file
from cluster_setup.features.accelerators.accelerator import Accelerator, AcceleratorContext
from cluster_setup.features.accelerators.device import Device, Pci, not_understood, paired

_DTK = "/opt/dtk"
_FIND_TOOL = sh("command -v hy-smi || command -v rocm-smi")  # Older drivers have none, and DTK brings the second.
# From each release of DTK on, the oldest driver that Hygon lists for it.
_DRIVERS = {(23, 4): (5, 16, 29), (24, 4): (6, 2, 26), (26, 4): (6, 3, 30)}


def cards(text: str) -> list[dict[str, str]]:
    """The rows of hy-smi's table by its headings, the first of which is called "DCU". None, if it is not whole."""
    table = re.search(r"(?m)^\s*[DH]CU[ \t]+(\S.*)\n((?:[ \t]*\d.*\n)+)\s*={5}", text)
    if not table:
        return []
    headings, rows = ["DCU", *table[1].split()], [line.split() for line in table[2].splitlines()]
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
    home = "/opt"
    pci_vendor = "1d94"
    tool = "hy-smi"
    device_row = r"^\s*[0-9]+\s"
    signs = (sh("/dev/mkfd"), sh("/sys/module/hycu"), sh("/sys/module/hydcu"))
    device_files = (sh("/dev/kfd"), sh("/dev/mkfd"), sh("/dev/dri/renderD[0-9]*"))
    groups = ("video",)
    container_mounts = ("/opt/hyhal",)
    library = "libgalaxyhip.so"
    needs_toolkit = True
    driver_advice = "Run Hygon's rock-*.run there by hand: it asks whether to flash the cards."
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

    @property
    def find_tool(self) -> Shell:
        return _FIND_TOOL

    def mends(self, site: AcceleratorContext, trouble: NodeError) -> bool:
        return trouble.id == "driver-missing" and bool(site.version("driver")) and site.lacks("toolkit")

    def is_card(self, pci: Pci) -> bool:
        """Hygon's processors have the same vendor number."""
        return pci.vendor == self.pci_vendor and pci.device[0] in "56" and pci.kind[:2] in ("03", "0b", "12")

    def devices(self, answers: Mapping[str, Outcome], files: Iterable[str]) -> list[Device]:
        answer = answers["devices"]
        rows = cards(answer.stdout) if answer.ok else []
        if not rows:
            raise not_understood(self.tool, answer)
        others = re.findall(r"renderD\d+", answers["others"].stdout)  # Such as the server's own graphics.
        own = (file for file in files if file.rpartition("/")[2] not in others)
        devices = []
        for row, file in zip(rows, paired([-1] * len(rows), own, "/dev/dri/renderD", self.tool), strict=True):
            mode, silent = row.get("Mode", "Normal"), not row.get("Temp", "0")[:1].isdigit()
            condition = "it reports no temperature" if silent else "" if mode == "Normal" else f"its mode is {mode}"
            sysfs = f"/sys/class/drm/{file.rpartition('/')[2]}/device"
            devices.append(
                Device(int(row["DCU"]), file, "DCU", "warning" if condition else "ok", condition, sysfs=sysfs)
            )
        return devices

    def install(self, site: AcceleratorContext) -> Iterator[Resource]:
        unpack = sh_file(__name__, "unpack_dtk.sh", link=_DTK, version=site.version("toolkit"))
        yield from site.toolkit("toolkit", "DTK", unpack)

    def toolkit_lines(self) -> Sequence[Shell]:
        return [sh("if [ -r {dtk}/env.sh ]; then . {dtk}/env.sh; export ROCM_PATH={dtk}; fi", dtk=_DTK)]

    def defaults(self, site: AcceleratorContext) -> Mapping[str, str]:
        every = ",".join(map(str, range(len(site.stack.devices))))
        return {"HSA_FORCE_FINE_GRAIN_PCIE": "1"} | ({self.visible_variable: every} if every else {})

    def concerns(self, site: AcceleratorContext) -> Iterator[NodeError]:
        driver, dtk = site.version("driver"), site.version("toolkit")
        needed = max((oldest for release, oldest in _DRIVERS.items() if release <= _numbers(dtk)), default=None)
        if driver and needed and _numbers(driver) < needed:
            oldest = ".".join(map(str, needed))
            cause = f"its DCU driver, {driver}, is older than DTK {dtk} asks for"
            yield NodeError(
                cause, f"that is {oldest} or later", self.driver_advice, id="dcu-driver-old", severity="warning"
            )
        elif driver and dtk and _numbers(dtk) < (24,) and _numbers(driver) >= (6,):
            cause = f"Hygon does not list its DCU driver, {driver}, for DTK {dtk}"
            yield NodeError(
                cause, fix="Use DTK 24.04 or later, or the driver 5.16.29.", id="dcu-driver-new", severity="warning"
            )


DCU = Dcu()
