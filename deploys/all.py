"""Set up the whole cluster: run every stage in order, then the smoke job.

Each stage also has a file of its own here, and custom.py is an example of a deploy of your own.

Settings: those of all stages. The stages' files name them, and docs/settings.md explains them.

    pyinfra inventory.py deploys/all.py
"""

from cluster_setup.deploy import provision, smoke

provision()
smoke()
