"""Probes of a file's mode, owner and checksum. Starting two programs is most of the cost, so probes can be joined."""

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
    """One script that does the work of all the `FileProbe`s among `scripts`."""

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
        """Split the outcome by probe. After a failure the result is empty: each must run alone, to tell which fails."""
        if not outcome.ok:
            return {}
        exists, *lines = outcome.stdout.split("\n")
        count = exists.count("y")
        # sha256sum starts a line with a backslash if it has escaped the file's name.
        checksums = (line.removeprefix("\\")[:64] for line in lines[count:])
        found = (f"{owner}\n{checksum}  -\n" for owner, checksum in zip(lines[:count], checksums, strict=False))
        outcomes = (Outcome(0, next(found) if flag == "y" else "") for flag in exists)
        return dict(zip(self.members, outcomes, strict=True))
