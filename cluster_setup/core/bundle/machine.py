"""What the connected machine must know of a node. A survey file holds this, so fields are only ever added."""

from pydantic import BaseModel, ConfigDict


class Machine(BaseModel):
    model_config = ConfigDict(frozen=True)

    system: str
    """Such as "debian 12 x86_64"."""
    release: str
    architecture: str
    glibc: tuple[int, ...]
    kernel: str
    manager: str
    """apt-get, dnf or yum."""
    package_state: str
    """Its answer to `packages.question`: what is installed, and its sources with their keys."""
    packages: tuple[str, ...]
    """Those that the stages want there, installed or not."""
    cuda: str = ""
    """The newest CUDA that its NVIDIA driver supports."""
    runtimes: tuple[str, ...] = ()
    """The container runtimes that it has of its own."""

    @property
    def platform(self) -> str:
        """As in `Facts`."""
        return f"{self.architecture} glibc {'.'.join(map(str, self.glibc))}"
