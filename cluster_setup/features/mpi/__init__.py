"""Open MPI, its hostfile, and env.sh, which every job starts with."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.mpi import settings, stage, survey
from cluster_setup.features.packages.hooks import ESSENTIAL

FEATURE = Feature(
    name="mpi",
    settings=settings.MpiSettings,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=(ESSENTIAL.always("openmpi", "pmix"),),
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
