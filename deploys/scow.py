"""Prepare the head for a SCOW portal: a database login, and configuration files for the portal and its adapter.

It does nothing unless the inventory asks for it, and has never run against SCOW; see docs/how-to/scow.md. This stage
relies on those before it, which docs/reference/stages.md lists.

Settings: `scow`, `slurm_partitions`, `slurm_extra`, `slurm_source`.

    pyinfra inventory.py deploys/scow.py
"""

from cluster_setup.deploy import provision

provision("scow")
