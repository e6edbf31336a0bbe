"""How root may log in."""

import os
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.values import ANY_CASE, Model, Name, matching

PasswordHash = Annotated[str, matching(r"(?a)\$\w+\$[\w./$=,+-]+", "a hash from `openssl passwd -6`")]


def _password_variable(name: str) -> str:
    # The message leaves out the name, which may be the password itself, put here by mistake.
    password = os.environ.get(name, "")
    if not password or "\n" in password:
        raise ValueError("expected the name of an environment variable that is set to the password, on one line")
    return name


class SshSettings(Model):
    root_login: Annotated[Literal["key", "password"], ANY_CASE] = "key"
    """`key`: root logs in by key, unless sshd allows more already. `password`: sshd accepts passwords, root's too."""
    root_password_hash: PasswordHash | None = None
    """Root's password, as a crypt(3) hash."""
    root_password_env: Annotated[Name, AfterValidator(_password_variable)] | None = None
    """The name of an environment variable on the controller that holds root's password."""


def conflicts(cluster: Cluster) -> Iterator[str]:
    settings = cluster.settings[SshSettings]
    if settings.root_password_hash and settings.root_password_env:
        yield "root_password_hash: give either this or root_password_env"
