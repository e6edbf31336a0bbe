"""The directories that jobs and daemons write to."""

from cluster_setup.core.feature import Feature, lazy

FEATURE = Feature(name="scratch", diagnosis=lazy(__name__, "checks:DIAGNOSIS"))
