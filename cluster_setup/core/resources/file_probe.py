"""A look at a file's mode, owner and checksum. Its cost is in starting two programs, so many files can share them."""

from collections.abc import Iterable
from dataclasses import dataclass

from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.shell import sh


@dataclass(frozen=True, kw_only=True)
class FileProbe(Script):
    """Prints "MODE UID", and on a second line the checksum. If there is no such file, nothing."""

    path: str

    @classmethod
    def of(cls, path: str) -> "FileProbe":
        return cls(sh("[ ! -e {path} ] || { stat -Lc '%a %u' {path} && sha256sum <{path}; }", path=path), path=path)


class JointProbe:
    """Answers for those of the scripts that are `FileProbe`s."""

    def __init__(self, scripts: Iterable[Script]) -> None:
        self.members = [script for script in scripts if isinstance(script, FileProbe)]
        self.script = Script(
            sh(
                """set --; for file in {paths}; do
                    if [ -e "$file" ]; then set -- "$@" "$file"; printf y; else printf n; fi
                done; echo
                [ $# = 0 ] || { stat -Lc '%a %u' "$@" && sha256sum "$@"; }""",
                paths=[probe.path for probe in self.members],
            ),
            timeout=5,
        )

    def answers(self, outcome: Outcome) -> dict[Script, Outcome]:
        """None at all if it failed. Each must then be asked by itself, to tell which is at fault."""
        if not outcome.ok:
            return {}
        exists, *lines = outcome.stdout.split("\n")
        count = exists.count("y")
        checksums = (line.removeprefix("\\")[:64] for line in lines[count:])  # That is how it marks an odd name.
        found = (f"{owner}\n{checksum}  -\n" for owner, checksum in zip(lines[:count], checksums, strict=False))
        return {
            probe: Outcome(0, next(found) if it == "y" else "") for probe, it in zip(self.members, exists, strict=True)
        }
