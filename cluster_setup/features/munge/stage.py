"""MUNGE, with the head's key on every node."""

from collections.abc import Iterator

from cluster_setup.core.paths import MUNGE_KEY
from cluster_setup.core.resources.file import Directory, Secret, write_script
from cluster_setup.core.resources.resource import Deferred, Ensure, Resource
from cluster_setup.core.resources.service import service
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import Stage, View, head_outside_limit
from cluster_setup.core.survey import Survey
from cluster_setup.features.slurm.stage import foreign_slurm

_DIRECTORIES = {"/etc/munge": 0o700, "/var/lib/munge": 0o711, "/var/log/munge": 0o700}


def _make_key(view: View) -> Iterator[Resource]:
    if view.settings.slurm and view.is_head:
        write = write_script(MUNGE_KEY, "", sh('head -c 128 /dev/urandom >"$new"; chown munge: "$new"'))
        yield Ensure("make the MUNGE key", test=sh("[ -s {key} ]", key=MUNGE_KEY), fix=write, path=MUNGE_KEY)
        if spent := view.survey.spent_munge_key:
            is_new = sh("[[ $(sha256sum <{key}) != {spent}* ]]", key=MUNGE_KEY, spent=spent)
            yield Ensure("replace the MUNGE key", test=is_new, fix=write, path=MUNGE_KEY)


def _run(view: View) -> Iterator[Resource]:
    if not view.settings.slurm:
        return
    for path, mode in _DIRECTORIES.items():
        yield Directory(path, "munge", mode)
    head, checksum = view.cluster.head.name, view.survey.head.munge_key
    if checksum and checksum != view.survey.spent_munge_key:
        yield Secret(MUNGE_KEY, "munge", head, checksum)
    elif not view.is_head:
        yield Deferred(f"copy {MUNGE_KEY} from {head}", after="munge", path=MUNGE_KEY)
    yield from service("munge", [MUNGE_KEY], sh("munge --no-input | unmunge"), view.distro.old_systemd)


def _obstacles(survey: Survey) -> Iterator[Finding]:
    if not survey.cluster.settings.slurm:
        return
    yield from foreign_slurm(survey)  # It would lose its key, even if the stage slurm is left out.
    head = survey.cluster.head.name
    if head not in survey.targets and survey.head.slurm_conf != "ours":
        yield head_outside_limit(survey, "has not been provisioned")


STAGE = Stage(
    "munge",
    (_make_key, _run),
    lambda view: view.distro.packages["munge"] if view.settings.slurm else [],
    _obstacles,
    resurvey=True,
)
