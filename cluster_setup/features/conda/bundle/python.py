"""The Python that an environment will have, as pip's tags and markers describe it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.markers import Environment
from packaging.tags import Tag, compatible_tags, cpython_tags

from cluster_setup.core.bundle.machine import Machine
from cluster_setup.features.conda.bundle.tools import ToolError

_GLIBCS_THAT_UV_KNOWS = (17, 28, *range(31, 41))
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Python:
    version: str
    free_threaded: bool
    machine: Machine

    @classmethod
    def from_archives(cls, archives: Iterable[str], machine: Machine) -> "Python":
        """Find the Python among the file names of an environment's conda packages."""
        for name in archives:
            if match := re.match(r"python-(\d+\.\d+\.\d+)[^-]*-(.*)", name):
                return cls(match[1], bool(re.search(r"_cp\d+t\.", match[2])), machine)
        raise ToolError("the environment has no python, which pip needs")

    @property
    def uv_options(self) -> list[str]:
        glibc = max((each for each in _GLIBCS_THAT_UV_KNOWS if each <= self.machine.glibc[1]), default=17)
        return [
            f"--python-version={self.version}",
            f"--python-platform={self.machine.architecture}-manylinux_2_{glibc}",
        ]

    @property
    def tags(self) -> list[Tag]:
        """The wheel tags that this Python accepts, the best first."""
        major, minor, _ = map(int, self.version.split("."))
        minors = range(self.machine.glibc[1], 4, -1)
        systems = [name for each in minors for name in (f"manylinux_2_{each}", _OLD_NAMES.get(each)) if name]
        platforms = [f"{system}_{self.machine.architecture}" for system in (*systems, "linux")]
        interpreter = f"cp{major}{minor}"
        abi = interpreter + ("t" if self.free_threaded else "m" if (major, minor) < (3, 8) else "")
        return [
            *cpython_tags((major, minor), [abi], platforms),
            *compatible_tags((major, minor), interpreter, platforms),
        ]

    @property
    def markers(self) -> Environment:
        return Environment(
            implementation_name="cpython",
            implementation_version=self.version,
            os_name="posix",
            platform_machine=self.machine.architecture,
            platform_python_implementation="CPython",
            platform_release=self.machine.kernel,
            platform_system="Linux",
            platform_version="",
            python_full_version=self.version,
            python_version=self.version.rpartition(".")[0],
            sys_platform="linux",
        )
