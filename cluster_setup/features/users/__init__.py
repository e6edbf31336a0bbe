"""Job users and service accounts, with the same numbers on every node."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.core.inventory.cluster import JOB_USERS
from cluster_setup.core.survey.questions import HEAD_LOOKUPS
from cluster_setup.features.users import settings, stage, survey

FEATURE = Feature(
    name="users",
    settings=settings.UserSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=(
        JOB_USERS.add(lambda cluster: cluster.settings[settings.UserSettings].users),
        HEAD_LOOKUPS.add(survey.head_lookups),
    ),
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
