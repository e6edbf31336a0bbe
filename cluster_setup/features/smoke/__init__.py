"""The smoke job, which trains a small model through each launcher."""

from cluster_setup.core.feature import Feature, lazy

FEATURE = Feature(name="smoke", diagnosis=lazy(__name__, "checks:DIAGNOSIS"))
