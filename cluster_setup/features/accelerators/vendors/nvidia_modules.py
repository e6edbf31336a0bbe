"""NVIDIA's kernel modules: which are loaded and installed, and why they may show no GPUs."""

import re
from collections.abc import Mapping

from cluster_setup.core.remote import NodeError, Outcome
from cluster_setup.core.shell import Shell, sh
from cluster_setup.features.accelerators.device import REBOOT_FIX, RebootNeeded, not_understood

CLOSED = "nvidia-modules-closed"
UNLOADED = "nvidia-driver-unloaded"
OPEN_ADVICE = (
    "Name the open modules' packages in `nvidia_packages`, such as nvidia-headless-580-server-open on Ubuntu, or"
    " kmod-nvidia-open-dkms with `nvidia_stream` 580-open on Rocky."
)
LOADED = sh(r"sed -nE 's/^NVRM version:.* ([0-9]{3}\.[0-9.]+)( .*)?$/\1/p' /proc/driver/nvidia/version")
"""Prints the version of the loaded module."""
ON_DISK = sh(
    r"""printf '%s\n' /usr/lib*/libnvidia-ml.so.*.* /usr/lib/*/libnvidia-ml.so.*.* | sort | sed '/\*/d; s/.*\.so\.//'"""
)
"""Prints the version of the installed library."""
IS_OPEN = sh("grep -qs 'Open Kernel Module' /proc/driver/nvidia/version")
"""Tests whether the loaded module is the open one."""


def _licence(kernel: Shell) -> Shell:
    """Return shell text that prints the licence of that kernel's module. Debian's packages rename the module."""
    return sh(
        """for name in nvidia nvidia-current nvidia-current-open; do
            modinfo -k {kernel} -F license "$name" 2>/dev/null && exit
        done; false""",
        kernel=kernel,
    )


QUESTIONS: Mapping[str, Shell] = {
    "loaded": sh("exec 2>/dev/null; {loaded}", loaded=LOADED),
    "on-disk": ON_DISK,
    "module": _licence(sh('"$(uname -r)"')),
    "nouveau": sh("test -d /sys/module/nouveau"),
    # The closed module says this whenever nvidia-smi has it try such a GPU.
    "refusal": sh(
        """[ -e /proc/driver/nvidia/version ] && ! {is_open} &&
            dmesg 2>/dev/null | grep -E 'requires use of (the )?NVIDIA open kernel modules' | sed -n '$p'""",
        is_open=IS_OPEN,
    ),
    # Prebuilt modules come with the newest kernel, which is the one that boots next.
    "next-kernel": sh(
        r"""[ ! -d /sys/module/nvidia ] || exit
        kernel=$(printf '%s\n' /boot/vmlinuz-[1-9]* | sort -V | sed -n '$s/.*vmlinuz-//p')
        ({licence}) >/dev/null && echo "$kernel" """,
        licence=_licence(sh('"$kernel"')),
    ),
}


def wrong_flavour(answers: Mapping[str, Outcome]) -> NodeError | None:
    """Return an error if the closed modules are loaded, and refuse a GPU. Blackwell has only the open ones."""
    if not (refusal := answers["refusal"].stdout.strip()):
        return None
    if answers["module"].ok and "MIT" in answers["module"].stdout:
        cause = "NVIDIA's open kernel modules are installed, but the closed ones are still loaded"
        return RebootNeeded(cause, refusal, REBOOT_FIX, id="reboot-required")
    cause = "the node's GPUs need NVIDIA's open kernel modules, but the closed ones are installed"
    return NodeError(cause, refusal, f"{OPEN_ADVICE} If it names them already, remove the closed ones.", id=CLOSED)


def failure(answers: Mapping[str, Outcome]) -> NodeError:
    """Explain why nvidia-smi listed no GPUs."""
    answer = answers["devices"]
    loaded, on_disk = (" ".join(answers[name].stdout.split()[:1]) or "none found" for name in ("loaded", "on-disk"))
    evidence = f"{answer.complaint}\nthe loaded module: {loaded}; the installed library: {on_disk}"
    if "version mismatch" in answer.stdout:
        cause = "the NVIDIA driver was upgraded on disk, but the old kernel module is still loaded"
        fix = f"{REBOOT_FIX} Packages in `nvidia_packages` are held against upgrades."
        return RebootNeeded(cause, evidence, fix, id="nvidia-driver-mismatch")
    # Some drivers say this among the other GPUs' rows, and with status 0.
    if lost := re.findall(r"Unable to determine the device handle for (?i:GPU) ?(?:\d+: )?(\S+):", answer.stdout):
        fix = "See `dmesg` for its Xid error, and reboot the node. If it recurs, check the card's power and cooling."
        return NodeError(f"GPU {', '.join(lost)} no longer answers", evidence, fix, id="device-query-failed")
    if "couldn't communicate" not in answer.stdout:
        return wrong_flavour(answers) or not_understood("nvidia-smi", answer)
    if answers["module"].ok and answers["nouveau"].ok:
        return RebootNeeded("the nouveau driver still holds the cards", evidence, REBOOT_FIX, id="reboot-required")
    if answers["module"].ok:
        cause = "NVIDIA's kernel module is built, but does not load"
        fix = "Run `modprobe nvidia`, and see `dmesg`. Under Secure Boot the module must be signed."
        if "MIT" in answers["module"].stdout:
            fix += " This is the open module, which has no support for GPUs before Turing."
        return NodeError(cause, evidence, fix, id=UNLOADED)
    if kernel := answers["next-kernel"].stdout.strip():
        cause = f"NVIDIA's kernel module is installed for the kernel {kernel}, but the node runs another"
        return RebootNeeded(cause, evidence, REBOOT_FIX, id="reboot-required")
    cause = "there is no NVIDIA module for the running kernel, as after a kernel update; a reboot will not help"
    fix = (
        "Install this kernel's headers, then run `dkms autoinstall && modprobe nvidia`."
        " If the modules come prebuilt, install those for this kernel instead."
    )
    return NodeError(cause, evidence, fix, id=UNLOADED)
