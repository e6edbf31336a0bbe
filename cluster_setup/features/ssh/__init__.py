"""Root's login, and keys by which every user gets from every node to every other."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.core.stage import HUNG_HOMES
from cluster_setup.features.ssh import removal, settings, stage, survey

FEATURE = Feature(
    name="ssh",
    settings=settings.SshSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=(HUNG_HOMES.add(lambda context: context.facts[survey.SshFacts].hung_homes),),
    removal=removal.REMOVAL,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
