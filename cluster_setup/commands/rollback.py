"""`rollback`: put back the files that the last run replaced, and say what else it did."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic import ValidationError

from cluster_setup.commands.driver import waiting
from cluster_setup.commands.driver.backups import JournalEntry, content_of, state_of
from cluster_setup.commands.driver.disk_faults import explain_disk_fault
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, open_run
from cluster_setup.core.names import fold
from cluster_setup.core.paths import BACKUPS
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.file import digest, read, text_diff, write_script
from cluster_setup.core.resources.running_work import RESTORE_GUARDS
from cluster_setup.core.resources.service import RELOAD_UNITS
from cluster_setup.core.results import Change, Finding, Report
from cluster_setup.core.shell import Shell, lines, sh

_LAST_RUN = sh(
    """for run in {backups}/*; do [ ! -e "$run/journal" ] || last=${run##*/}; done; printf %s "${last-}\"""",
    backups=BACKUPS,
)


@dataclass(frozen=True)
class _Version:
    """One version of a file on a node."""

    state: str
    """Its mode, owner and checksum, as `state_of` prints them. Empty if there is no such file."""
    content: str = ""

    def put(self, node: Remote, entry: JournalEntry) -> None:
        """Make this the current version of the entry's file, which may mean deleting it."""
        path = entry.path or ""
        if not self.state:
            node.check(sh('file=$(readlink -m {path}); rm -f "$file"', path=path), user=entry.user)
            return
        mode, owner, *_ = self.state.split()
        attributes = sh(
            """[ ! -e "$path" ] || cp --attributes-only --preserve=all "$path" "$new"; touch "$new"
            chown {owner} "$new" || [ "$(id -u)" != 0 ]; chmod {mode} "$new\"""",
            owner=owner,
            mode=mode,
        )
        node.check(write_script(path, self.content, attributes), user=entry.user)


def rollback(inventory: str, dry_run: bool, progress: Progress, interrupt_jobs: bool = False) -> Report:
    with open_run(load_inventory(inventory), progress, logged_as=None if dry_run else "rollback") as run:
        with run.progress.stage("survey", run.report):
            journals, errors = run.fleet.each(run.connect(exclusive=not dry_run), lambda node: node.check(_LAST_RUN))
            run.mark_failed(errors)
        last = max(journals.values(), default="")
        if run.failed:
            note = "Nothing was changed: every node must report its last run. Take dead nodes out of the inventory."
            run.report.notes.append(note)
        if run.failed or not last:
            return run.report
        undoing = _Rollback(run, last, dry_run)
        with run.progress.stage("rollback", run.report):
            changed = [name for name, journal in journals.items() if journal == last]
            if not undoing.may_begin(changed, interrupt_jobs) and not dry_run:
                run.report.notes.append("Nothing was changed.")
                return run.report
            # The head goes first, as in provisioning, since the other nodes' daemons depend on the head's.
            head = run.cluster.head.name
            for names in ([name for name in changed if name == head], [name for name in changed if name != head]):
                run.mark_failed(run.fleet.each(names, undoing.undo)[1])
        when = re.sub(r"(....)(..)(..)-(..)(..)(..).*", r"\1-\2-\3 \4:\5:\6 UTC", last)
        again = "What the inventory still asks for comes back at the next provision."
        run.report.notes.append(f"This concerns the run of {when}. {again}")
        for what, nodes in undoing.irreversible.items():
            run.report.notes.append(f"Cannot be undone on {fold(name for name in changed if name in nodes)}: {what}.")
    return run.report


class _Rollback:
    """Undoes one run, node by node."""

    def __init__(self, run: Run, id: str, dry_run: bool) -> None:
        self._run, self._directory, self._dry_run = run, f"{BACKUPS}/{id}", dry_run
        self.irreversible: dict[str, list[str]] = defaultdict(list)
        """The changes that were not to files, each with its nodes."""

    def may_begin(self, nodes: list[str], interrupt_jobs: bool) -> bool:
        """Report the jobs that the old files would break, and return whether the rollback may go on."""
        guards = dict(RESTORE_GUARDS.gather(self._run.cluster))

        def findings(node: Remote) -> Iterator[Finding]:
            for path in guards.keys() & {entry.path for entry in self._entries(node)}:
                listing = guards[path](read(node, f"{self._directory}/files{path}"))
                if interrupt_jobs:
                    yield from waiting.interruption_warnings(node, listing, f"restore {path}")
                elif error := waiting.reason_to_wait(node, listing, "the rollback", f"restore {path}"):
                    yield replace(error.finding(node.name), severity="warning" if self._dry_run else "error")

        found, errors = self._run.fleet.each(nodes, lambda node: list(findings(node)))
        self._run.mark_failed(errors)
        self._run.report.findings += [finding for each in found.values() for finding in each]
        return not errors and (interrupt_jobs or not any(found.values()))

    def undo(self, node: Remote) -> None:
        """Restore the node's files, and note the changes that cannot be undone."""
        entries = self._entries(node)
        for entry in entries:
            if entry.irreversible:
                self.irreversible[entry.what].append(node.name)
        try:
            self._put_back(node, entries)
        except NodeError as error:
            raise explain_disk_fault(
                node, error, [each.path for each in entries if each.path and each.user == "root"]
            ) from None

    def _put_back(self, node: Remote, entries: list[JournalEntry]) -> None:
        """Restore the files and reload their services. If that would lock us out, return to the newer files."""
        files = {entry.path: entry for entry in reversed(entries) if entry.path}
        replaced = {path: was for path, entry in files.items() if (was := self._restore(node, path, entry))}
        if self._dry_run:
            return
        complaints = self._reload(node, entries)
        sshd_complains = any(entry.stage == "ssh" and entry.reload in complaints for entry in entries)
        if replaced and (sshd_complains or not node.accepts_new_login()):
            for path, version in replaced.items():
                version.put(node, files[path])
            self._reload(node, entries)
            fix = f"See that the inventory's login works without that run. The old files are in {self._directory}/files"
            cause = "the old files would lock us out, so the newer ones were put back"
            raise NodeError(cause, "\n".join(complaints.values()), fix, "sshd-lockout")
        node.check(sh("mv {journal} {journal}.undone", journal=f"{self._directory}/journal"))
        if complaints:
            fix = "Provision again, or run `cluster-setup verify`, which looks for the cause."
            raise NodeError("a service fails on its old files", "\n".join(complaints.values()), fix, "service-failed")

    def _restore(self, node: Remote, path: str, entry: JournalEntry) -> _Version | None:
        """Restore one file, unless that is unsafe. Return the version that was replaced, if any."""
        kept = {kind: f"{self._directory}/{kind}{path}" for kind in ("before", "after", "files", "undone")}
        scripts = [sh("cat {file}", file=kept[kind]) for kind in ("before", "after", "files")]
        scripts += [state_of(path, entry.user), content_of(path, entry.user)]
        before, after, backup, now, present = node.batch([Script(text) for text in scripts])
        if not before.ok:  # An earlier release wrote the journal before the backup, which may thus be missing.
            node.check(sh("[ ! -e {file} ]", file=kept["before"]))
        if not before.ok or (now.ok and now.stdout == before.stdout):
            return None
        doubts = {
            "cannot be read": not now.ok or (now.stdout and digest(present.stdout) not in now.stdout),
            "has been changed since that run": after.ok and now.stdout != after.stdout,
            "has no intact backup": before.stdout and digest(backup.stdout) not in before.stdout,
        }
        if why := next((why for why, holds in doubts.items() if holds), None):
            self._skip(node, path, why)
            return None
        what = f"{'restore' if before.stdout else 'remove'} {path}"
        if self._dry_run:
            # Show no diff of a file that others may not read: even our own lines in it may be secret.
            is_public = all(int(each.stdout.split()[0], 8) & 0o4 for each in (before, now) if each.stdout)
            shown = is_public and entry.user == "root"  # A user's file may lie in a home that others cannot enter.
            diff = text_diff(path, present.stdout, backup.stdout, context=0) if shown else ""
            self._run.report.changes.append(Change(node.name, entry.stage, what, diff))
            return None
        with self._run.progress.task(node.name, what, changes=True):
            if now.stdout:  # Keep the current file. After a run that was cut short, it may hold unknown edits.
                keep = sh('umask 077; to={to}; mkdir -p "${to%/*}"', to=kept["undone"])
                node.check(lines(keep, sh('{content} >"$to"', content=content_of(path, entry.user))))
            try:
                _Version(before.stdout, backup.stdout).put(node, entry)
            except NodeError as error:
                if entry.user == "root" or error.id == "unreachable":
                    raise
                self._skip(node, path, f"cannot be written ({explain_disk_fault(node, error, [path]).cause})")
                return None
        self._run.report.changes.append(Change(node.name, entry.stage, what))
        return _Version(now.stdout, present.stdout)

    def _skip(self, node: Remote, path: str, why: str) -> None:
        cause = f"{path} {why}, so it is left as it is"
        fix = f"If there was such a file before that run, see {self._directory}/files{path}"
        self._run.report.findings.append(
            Finding(id="not-restored", severity="warning", nodes=(node.name,), cause=cause, fix=fix)
        )

    @staticmethod
    def _reload(node: Remote, entries: list[JournalEntry]) -> dict[Shell, str]:
        """Put the files into effect. Return the error output of each script that fails."""
        scripts = [RELOAD_UNITS, *dict.fromkeys(entry.reload for entry in entries if entry.reload)]
        outcomes = node.batch([Script(text, timeout=300) for text in scripts])
        return {text: outcome.complaint for text, outcome in zip(scripts, outcomes, strict=True) if not outcome.ok}

    def _entries(self, node: Remote) -> list[JournalEntry]:
        journal = read(node, f"{self._directory}/journal")
        try:
            # A line without its end was being written when the node stopped, and its change was never begun.
            return [JournalEntry.model_validate_json(line) for line in journal.split("\n")[:-1]]
        except ValidationError:
            fix = f"Copy the old files back by hand, from the last directory in {BACKUPS}."
            raise NodeError("the last run's journal is damaged", fix=fix) from None
