"""An example of a deploy of your own: a scratch directory on each node's disk, and a login message that names it.

Copy this file and change it. It is plain pyinfra, and runs in either of two ways:

    cluster-setup provision inventory.py --deploy deploys/custom.py
    pyinfra inventory.py deploys/custom.py

Settings: `shared_dir`, and `vars`, which holds your own data and may differ between nodes. Both keys are optional:

    "vars": {"scratch_dir": "/var/scratch", "contact": "the administrator"}

Give scratch_dir a directory of its own, below one that only root can write to: it is opened to every user.
"""

from io import StringIO

from pyinfra import host
from pyinfra.facts.server import Command
from pyinfra.operations import files

# pyinfra runs this file once for each node. host.data has that node's settings as the inventory gives them, without
# cluster-setup's defaults.
site = host.data.get("vars") or {}
scratch_dir = site.get("scratch_dir", "/var/scratch")
contact = site.get("contact", "the administrator")
shared_dir = host.data.get("shared_dir", "/srv/share")

# A fact reads from the node. `provision --deploy` turns sudo on by itself, but the pyinfra command does not.
needs_sudo = host.get_fact(Command, "id -u", _sudo=False) != "0"

# An operation states what should be true, and changes the node only if it is not. Its name appears in the report.
files.directory(
    name="Create the scratch directory",
    path=scratch_dir,
    user="root",
    mode="1777",  # As for /tmp: anyone may create files, and delete only their own.
    _sudo=needs_sudo,
)

message = f"""\
Keep your work in {shared_dir}, which all nodes share.
Put temporary files in {scratch_dir}, which is on this node alone.
For help, ask {contact}.
"""
files.put(
    name="Write the login message",
    src=StringIO(message),
    dest="/etc/motd.d/cluster",
    mode="644",
    _sudo=needs_sudo,
)
