"""What other features contribute to the check `limits`."""

from cluster_setup.core.diagnosis.check import Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.hooks import Hook

OTHER_ROUTES: Hook[CheckRun, Symptom | Skipped] = Hook()
"""What is wrong with the limits of a rank that starts by another route than a login."""
