"""Pruning old backups, in a real shell."""

from cluster_setup.commands.driver import backups
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh_file
from tests.support.shell import run


def prune(directory):
    (outcome,) = run(Script(sh_file(backups.__name__, "prune_backups.sh", backups=directory, kept=2)))
    return outcome


def test_the_first_run_and_the_last_ones_stay_and_so_does_what_is_no_run(tmp_path):
    directory, runs = tmp_path / ".cluster-setup", [f"2026010{day}-120000.000001" for day in range(1, 7)]
    for name in (*runs, "1-notes", "notes"):
        (directory / name / "files").mkdir(parents=True)
    assert prune(directory).ok
    assert sorted(each.name for each in directory.iterdir()) == ["1-notes", runs[0], *runs[-2:], "notes"]


def test_a_directory_that_could_not_be_made_has_nothing_to_prune(tmp_path):
    assert prune(tmp_path / ".cluster-setup").ok


def test_a_journal_from_the_last_release_still_tells_what_is_irreversible():
    lines = [
        '{"stage":"slurm","what":"restart slurmd","reload":"systemctl restart slurmd"}',
        '{"stage":"slurm","what":"enable slurmd","reload":"systemctl restart slurmd"}',
        '{"stage":"hosts","what":"add our lines to /etc/hosts","path":"/etc/hosts"}',
    ]
    entries = [backups.JournalEntry.model_validate_json(line) for line in lines]
    assert [entry.irreversible for entry in entries] == [False, True, False]
    assert run(Script(entries[2].reload))[0].ok
