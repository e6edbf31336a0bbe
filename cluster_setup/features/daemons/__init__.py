"""Whether the other features' services run, and why not."""

from cluster_setup.core.feature import Feature, lazy

FEATURE = Feature(name="daemons", diagnosis=lazy(__name__, "checks:DIAGNOSIS"))
