"""What every kind of accelerator offers, and what is known of one node's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from cluster_setup.core.distros import Distro
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.remote import NodeError, Outcome
from cluster_setup.core.resources.downloads import Download, Network
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.accelerators.device import Device, Pci
from cluster_setup.features.accelerators.resources import Toolkit, version_key
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.vendor_files import VendorFile
from cluster_setup.features.packages.sources import sources_ready


@dataclass(frozen=True)
class Stack:
    accelerator: "Accelerator"
    has_hardware: bool = False
    """False also for a head that only needs the toolkit."""
    devices: tuple[Device, ...] = ()
    trouble: NodeError | None = None
    """Why its devices cannot be counted on. That is never taken for there being none."""
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The version of each part that is installed, in every form in which it was found."""
    holders: tuple[str, ...] = ()
    files: Mapping[str, str | None] = field(default_factory=dict)
    """The device files, each with the group that a user needs for it, if any."""
    pci: tuple[Pci, ...] = ()

    @property
    def versions(self) -> dict[str, str]:
        return {part: found[0] for part, found in self.spellings.items() if found}

    @property
    def gres(self) -> str:
        return f"{self.accelerator.gres}:{len(self.devices)}" if self.devices else ""


@dataclass(frozen=True)
class AcceleratorContext:
    """One node, as far as an accelerator needs to know it."""

    stack: Stack
    cluster: Cluster
    own: AcceleratorNodeSettings
    distro: Distro
    network: Network
    architecture: str
    container: bool
    sources_ready: Shell

    @classmethod
    def of(cls, context: NodeContext) -> "AcceleratorContext":
        facts, own = context.facts, context.node.settings[AcceleratorNodeSettings]
        system = context.distro, context.network, facts.architecture, facts.container
        return cls(facts[Stack], context.cluster, own, *system, sources_ready(context))

    @property
    def files(self) -> dict[str, VendorFile]:
        """The installers that are meant for it, by part."""
        return {file.kind.part: file for file in self.offered if file.kind.architecture in ("", self.architecture)}

    @property
    def offered(self) -> Iterator[VendorFile]:
        """Those, and the ones for other architectures."""
        own = (file for file in self.own.accelerator_files if file.kind.accelerator == self.stack.accelerator.name)
        return (file for file in own if self.stack.has_hardware or file.kind.part not in ("driver", "firmware"))

    def lacks(self, part: str) -> bool:
        """Whether there is an installer for the part, and another version is installed or none."""
        found = map(version_key, self.stack.spellings.get(part, ()))
        return part in self.files and version_key(self.files[part].kind.version) not in found

    def download(self, part: str) -> Download:
        file = self.files[part]
        return Download(file.source, file.sha256, self.network, ".installer")

    def toolkit(self, part: str, title: str, install: Shell) -> Iterator[Toolkit]:
        if file := self.files.get(part):
            yield Toolkit(title, file.kind.version, self.download(part), self.stack.accelerator.versions[part], install)

    def version(self, part: str) -> str:
        """The one that it will have."""
        return self.files[part].kind.version if part in self.files else self.stack.versions.get(part, "")


class Accelerator:
    """As it stands, it describes a node with nothing but its CPU."""

    name = "cpu"
    title = "CPU"
    gres = ""
    torch_device = "cpu"
    backend = "gloo"
    visible_variable = ""
    renumbers_when_confined = True
    """Whether its runtime counts only the devices that a cgroup leaves it."""
    home = "/usr/local"
    pci_vendor = ""
    tool = ""
    device_row = ""
    """What a working device's line looks like in the tool's answer, for the health check."""
    signs: Sequence[Shell] = ()
    """Patterns of paths that only its driver makes."""
    device_files: Sequence[Shell] = ()
    """Patterns of all that a job opens."""
    groups: Sequence[str] = ()
    container_mounts: Sequence[str] = ()
    """The parts of its driver that an image does not bring."""
    library = ""
    """One that every job loads."""
    needs_toolkit = False
    driver_advice = ""
    questions: ClassVar[Mapping[str, Shell]] = {}
    """Shell text for the survey, by name. One must be "devices", which lists them, in sh too.

    These and `versions` only read, and run under `keep_going`.
    """
    versions: ClassVar[Mapping[str, Shell]] = {}
    """Shell text that prints the installed version, by part."""

    @property
    def find_tool(self) -> Shell:
        return sh("command -v {tool}", tool=self.tool)

    def is_card(self, pci: Pci) -> bool:
        return False

    def devices(self, answers: Mapping[str, Outcome], files: Iterable[str]) -> list[Device]:
        """Raises NodeError."""
        return []

    def holders(self, answers: Mapping[str, Outcome]) -> list[str]:
        """The processes that its tool lists."""
        return []

    def installs_driver(self, site: AcceleratorContext) -> bool:
        return False

    def mends(self, site: AcceleratorContext, trouble: NodeError) -> bool:
        """Whether what is to be installed may end it."""
        return False

    def packages(self, site: AcceleratorContext) -> Iterable[str]:
        return ()

    def prepare(self, site: AcceleratorContext) -> Iterable[Resource]:
        """What its installers need."""
        return ()

    def install(self, site: AcceleratorContext) -> Iterable[Resource]:
        """All that may change only while no process holds a device, in order."""
        return ()

    def services(self, site: AcceleratorContext) -> Iterable[Resource]:
        return ()

    def toolkit_lines(self) -> Sequence[Shell]:
        """Bash that sets up the toolkit, if it is there."""
        return ()

    def defaults(self, site: AcceleratorContext) -> Mapping[str, str]:
        """Variables for every job, which a job may set otherwise."""
        return {}

    def interface_variables(self, interface: str) -> Mapping[str, str]:
        return {}

    def concerns(self, site: AcceleratorContext) -> Iterable[NodeError]:
        return ()


CPU = Accelerator()
