"""What a run leaves on a node for `rollback`: a journal of its changes, and each file as it was before.

RUN/journal      a line of JSON for each change, written before the change
RUN/files/PATH   the old content
RUN/before/PATH  the old mode, owner and checksum; empty if there was no such file. It is written last
RUN/after/PATH   the same at the end of the run, unless that was cut short
"""

from collections import defaultdict
from datetime import datetime, timezone
from shlex import quote

from pydantic import BaseModel

from cluster_setup.engine import Remote
from cluster_setup.engine.batch import becoming
from cluster_setup.resources.resource import Resource
from cluster_setup.survey.paths import BACKUPS

_KEPT = 20


class Entry(BaseModel, defer_build=True):
    stage: str
    what: str
    path: str | None = None
    user: str = "root"
    """As whom the file is read and written."""
    reload: str = ""
    """Shell text after which the restored files are in effect."""


def as_user(user: str, text: str) -> str:
    return f"{'' if user == 'root' else becoming(user)} sh -c {quote(text)}"


def state_of(path: str, user: str) -> str:
    """A command that prints "MODE UID:GID CHECKSUM", or nothing if there is no such file."""
    file = quote(path)
    return as_user(user, f"[ ! -e {file} ] || {{ stat -L --printf '%a %u:%g ' {file} && sha256sum <{file}; }}")


class Backups:
    def __init__(self) -> None:
        self.id = f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S.%f}"
        self._directory = f"{BACKUPS}/{self.id}"
        self.saved: dict[str, dict[str, str]] = defaultdict(dict)
        """For each node that is being changed, its files, each with its user."""

    def save(self, node: Remote, stage: str, resource: Resource, what: str) -> None:
        path, user, saved = resource.writes(), resource.probe().user, self.saved[node.name]
        entry = Entry(stage=stage, what=what, path=path, user=user, reload=resource.reload())
        script = f"""mkdir -p {BACKUPS}; umask 077; mkdir -p {self._directory}; cd {self._directory}
            printf '%s\\n' {quote(entry.model_dump_json(exclude_defaults=True))} >>journal"""
        if path and path not in saved:
            file = quote(path)
            script += f"""
                (cd /; {state_of(path, user)}) >state
                mkdir -p "$(dirname files{file})" "$(dirname before{file})"
                [ ! -s state ] || {{ (cd /; {as_user(user, f"cat {file}")}) >files{file}; sync files{file}; }}
                mv state before{file}"""
        node.check(script)
        saved |= {path: user} if path else {}

    def seal(self, node: Remote) -> None:
        """The oldest run is kept too, since it has the machine's own files."""
        lines = [
            f'mkdir -p "$(dirname "$to"{quote(path)})"; {state_of(path, user)} >"$to"{quote(path)}'
            for path, user in self.saved[node.name].items()
        ]
        prune = f"printf '%s\\n' {BACKUPS}/[0-9]*-*.* | sed 1d | head -n -{_KEPT} | xargs -r rm -r --one-file-system"
        node.run("\n".join([f"umask 077; to={self._directory}/after", *lines, prune]))
