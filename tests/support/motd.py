"""A whole feature in one module: a message of the day, which the job user must be able to read."""

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Symptom
from cluster_setup.core.feature import Feature
from cluster_setup.core.inventory.values import Line, Model
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.file import File
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import Stage

MOTD = "/etc/motd"


class MotdSettings(Model):
    motd: Line | None = None
    """What every login is greeted with."""


def _write(context):
    yield File(MOTD, f"{context.settings[MotdSettings].motd}\n")


def _readable(run):
    for node, outcome in run.ask(Script(sh("cat {path}", path=MOTD), user=run.user)).items():
        if not outcome.ok:
            cause, fix = f"{run.user} cannot read {MOTD}", sh("chmod 644 {path}", path=MOTD)
            yield Symptom("motd-unreadable", (node,), cause, outcome.complaint, commands=(fix,))


FEATURE = Feature(
    name="motd",
    settings=MotdSettings,
    enabled=lambda cluster: cluster.settings[MotdSettings].motd,
    stage=Stage("motd", (_write,)),
    diagnosis=lambda: Diagnosis((Check("motd", _readable, stages=("motd",)),)),
)
