"""A node's InfiniBand and RoCE ports."""

from dataclasses import dataclass

QUESTION = ":"


@dataclass(frozen=True)
class Fabric:
    pass


def read(answer: str) -> Fabric:
    return Fabric()
