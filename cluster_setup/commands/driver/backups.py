"""What a run leaves on a node for `rollback`: a journal of its changes, and each file as it was before.

RUN/journal      a line of JSON for each change, written before the change
RUN/files/PATH   the old content
RUN/before/PATH  the old mode, owner and checksum; empty if there was no such file. It is written after the content
RUN/after/PATH   the same at the end of the run, unless that was cut short
"""

from collections import defaultdict
from datetime import datetime, timezone
from typing import Annotated

from pydantic import BaseModel, GetPydanticSchema
from pydantic_core.core_schema import no_info_after_validator_function, str_schema

from cluster_setup.core.paths import BACKUPS
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.remote.batch import as_user
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.core.shell import Shell, sh, sh_file

_KEPT = 20
# Only root can write a journal, so the shell text in it is ours.
_StoredShell = Annotated[Shell, GetPydanticSchema(lambda *_: no_info_after_validator_function(Shell, str_schema()))]


class JournalEntry(BaseModel, defer_build=True):
    """One change, as a line of the journal."""

    stage: str
    what: str
    path: str | None = None
    user: str = "root"
    """The user as whom the file is read and written."""
    reload: _StoredShell = sh("")
    """Shell text that puts the restored files into effect."""
    restart: bool | None = None
    """Whether the change only restarted a service, which `reload` does again. Older journals do not say."""

    @property
    def irreversible(self) -> bool:
        """Whether `rollback` cannot undo it."""
        restart = self.what.startswith("restart ") if self.restart is None else self.restart
        return not self.path and not (self.reload and restart)


def state_of(path: str, user: str) -> Shell:
    """Return a command that prints the file's "MODE UID:GID CHECKSUM", or nothing if there is no such file."""
    look = sh(
        """[ -e {path} ] || exit 0
        [ -f {path} ] || { echo {path} is not a regular file >&2; exit 1; }
        stat -L --printf '%a %u:%g ' {path}; sha256sum <{path}""",
        path=path,
    )
    return as_user(user, look)


def content_of(path: str, user: str) -> Shell:
    """Return a command that prints the file, as the user."""
    return as_user(user, sh("[ -f {path} ] && cat {path}", path=path))


class Backups:
    """Writes one run's journal and backups on the nodes."""

    def __init__(self) -> None:
        self.id = f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S.%f}"
        self._directory = f"{BACKUPS}/{self.id}"
        self.unsealed: dict[str, dict[str, str]] = defaultdict(dict)
        """For each node changed since its last `seal`: the changed files, each with the user who reads it."""

    def save(self, node: Remote, stage: str, resource: Resource, difference: Difference) -> None:
        """Note a change in the journal, and copy the file that it is about to replace."""
        path, user = resource.writes(), resource.probe().user
        what, restart = difference.what, difference.restart
        entry = JournalEntry(stage=stage, what=what, path=path, user=user, reload=resource.reload(), restart=restart)
        script = sh_file(
            __name__,
            "back_up.sh",
            directory=self._directory,
            entry=entry.model_dump_json(exclude_defaults=True),
            path=path or "",
            state=state_of(path, user) if path else sh(""),
            content=content_of(path, user) if path else sh(""),
        )
        node.check(script)
        self.unsealed[node.name] |= {path: user} if path else {}

    def seal(self, node: Remote) -> None:
        """Record each changed file's new state, so that `rollback` can tell later edits. Then delete old backups."""
        files = self.unsealed.pop(node.name, {})
        prune = sh_file(__name__, "prune_backups.sh", backups=BACKUPS, kept=_KEPT)
        outcomes = node.batch([*(self._record_script(path, user) for path, user in files.items()), Script(prune)])
        if complaints := [outcome.complaint for outcome in outcomes if not outcome.ok]:
            fix = "Remove the cause that is shown. `rollback` still works, but cannot tell later edits from ours."
            raise NodeError(f"the backups in {BACKUPS} could not be completed", complaints[0], fix, "backups-unsealed")

    def _record_script(self, path: str, user: str) -> Script:
        return Script(
            sh(
                """umask 077; to={directory}/after{path}; mkdir -p "${to%/*}"
                {state} >{directory}/state; mv {directory}/state "$to\"""",
                directory=self._directory,
                path=path,
                state=state_of(path, user),
            )
        )
