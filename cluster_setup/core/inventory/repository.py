"""A source of system packages."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from cluster_setup.core.inventory.values import ControllerFile, Model, Name, PackageName, matching


def _plain_directory(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("every user can read the nodes' list of sources, so the URL may hold no password")
    if url.endswith((".repo", ".list")):
        raise ValueError("give the repository's directory, and not the file that describes it")
    return url


def _armoured(path: ControllerFile) -> ControllerFile:
    if b"-----BEGIN PGP PUBLIC KEY BLOCK-----" not in path.read_bytes():
        raise ValueError(f"{path} holds no key in ASCII form; export it with `gpg --armor --export`")
    return path


_Url = Annotated[str, matching(r"(?a)(https?|file)://[\w.~:/@$+=%-]+", "an http://, https:// or file:// URL")]


class Repository(Model):
    """An entry of `repositories`."""

    package: PackageName | None = None
    """A package that adds the repository, such as `epel-release`. Or else give `url`."""
    url: Annotated[_Url, AfterValidator(_plain_directory)] | None = None
    """Where the nodes find it."""
    key: Annotated[ControllerFile, AfterValidator(_armoured)] | None = None
    """A controller file with the public key that signs it."""
    trusted: bool = False
    """Use it without any signature."""
    suite: Annotated[str, matching(r"(?a)[\w./-]+", "a suite, such as bookworm")] = "./"
    """For apt. The default is a flat repository."""
    components: tuple[Name, ...] = ()
    """For apt, with a suite."""

    @model_validator(mode="after")
    def _complete(self) -> "Repository":
        if bool(self.package) == bool(self.url):
            raise ValueError("give either `package` or `url`")
        if self.url and bool(self.key) == self.trusted:
            raise ValueError("give either `key`, or `trusted` for a repository that is not signed")
        if self.suite.endswith("/") == bool(self.components):
            raise ValueError("`suite` and `components` go together")
        return self
