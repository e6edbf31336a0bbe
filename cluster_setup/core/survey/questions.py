"""The shell text of a survey. It only reads, and needs nothing that a bare node lacks."""

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.paths import HOSTFILE, HOSTS, KNOWN_HOSTS, MUNGE_KEY, RANK_TABLE, SLURM_CONF, SSH_CONFIG, USERS
from cluster_setup.core.remote import Script
from cluster_setup.core.remote.batch import in_one_piece
from cluster_setup.core.resources.block import BEGIN, END, PRINT_BLOCK
from cluster_setup.core.resources.downloads import CACHE
from cluster_setup.core.resources.file import HEADER, USERS_LIMIT
from cluster_setup.core.shell import Shell, lines, sh, sh_file, words
from cluster_setup.features.accelerators import survey as detect
from cluster_setup.features.conda.state import Place
from cluster_setup.features.containers.resources import IMAGES, LIST_IMAGES
from cluster_setup.features.mpi import survey as mpi
from cluster_setup.features.rdma import survey as fabric
from cluster_setup.features.ssh.keys import public_key_script
from cluster_setup.features.users import survey as directory

_SYSTEM = sh_file(
    __name__,
    "system.sh",
    cache=CACHE,
    images=IMAGES,
    hostfile=HOSTFILE,
    munge_key=MUNGE_KEY,
    slurm_conf=SLURM_CONF,
    header=HEADER,
    begin=BEGIN,
    end=END,
    list_images=LIST_IMAGES,
    fabric=fabric.QUESTION,
)
_SSHD = sh(r"""said=$(sshd -T); echo "$said" | sed -nE 's/^hostkey (.*)/\1.pub/p' | xargs -r -d '\n' cat || true""")


def questions(cluster: Cluster, node: Node) -> dict[str, Script]:
    settings = cluster.settings
    accounts = sh(
        r"{ grep -sv '^#' {earlier} || true; } | xargs getent passwd {names}",
        earlier=USERS,
        names=(*cluster.logins, "slurm", "munge"),
    )
    asked = {
        "system": Script(in_one_piece(_SYSTEM), timeout=60),
        "conda": Script(sh("test -x {prefix}/bin/conda", prefix=settings.conda_prefix)),
        "accounts": Script(accounts),
        "directory": directory.QUESTION,
        "sshd": Script(_SSHD),
        **{f"key {user}": Script(lines(_fifos(user), public_key_script(user)), 8, user) for user in cluster.logins},
        **{f"env {name}": Place(settings.conda_prefix, name).probe() for name in cluster.environments},
    }
    if node.settings.accelerator != "cpu":
        asked["accelerator"] = detect.question(node.settings)
    if about_mpi := mpi.question(settings):
        asked["mpi"] = about_mpi
    if node == cluster.head:
        # What the head knows of the other nodes, for those that cannot be asked.
        asked |= {f"file {path}": Script(words(PRINT_BLOCK, path)) for path in (HOSTS, KNOWN_HOSTS, SSH_CONFIG)}
        asked |= {f"file {path}": Script(words("cat", path)) for path in (SLURM_CONF, HOSTFILE, RANK_TABLE)}
        asked |= {f"file ~{user}": Script(_authorized_keys(user), 8, user) for user in cluster.logins}
    return asked


def _fifos(user: str) -> Shell:
    """List the FIFOs among the files that a login opens. ssh or the shell would wait on them for ever."""
    return sh(
        """for name in ~{user}/.bashrc ~{user}/.ssh/{authorized_keys,config,known_hosts,environment,rc,id_*}; do
            [ ! -p "$name" ] || echo "fifo=$name"
        done""",
        user=user,
    )


def _authorized_keys(user: str) -> Shell:
    read = sh('head -c {limit} "$keys" | {block}', limit=USERS_LIMIT, block=PRINT_BLOCK)
    return sh('keys=~{user}/.ssh/authorized_keys; [ ! -f "$keys" ] || {read}', user=user, read=read)
