"""The baseline for a run that changes nothing: playbook.yml, with Ansible set up for speed."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.bench import SCRIPTS, SITE, Bench
from benchmarks.measure import Cost, all_at_once, cost, require

# The connections outlast the runs, so no timed one logs in. They end with the lab's nodes.
_CONFIG = """\
[defaults]
forks = 32
interpreter_python = /usr/bin/python3
home = {home}
local_tmp = {home}/tmp
[ssh_connection]
pipelining = true
control_path_dir = {home}/cp
ssh_args = -F none -o ControlMaster=auto -o ControlPersist=10m -o UserKnownHostsFile={known_hosts}
"""


def set_up(bench: Bench, packages: Mapping[str, list[str]], ours: Path) -> Callable[..., Cost]:
    """Have the playbook make a cluster of nodes that have only the packages. Return a function that reruns it.

    It takes the files that are the same on all nodes from under `ours`, the root of a node that we provisioned.
    """
    python = f"http_proxy={bench.settings['proxy']} apt-get -q install --yes --no-install-recommends python3-apt"
    all_at_once(bench.on(node, f"DEBIAN_FRONTEND=noninteractive {python}") for node in bench.addresses)
    config, inventory = SITE.directory / "ansible.cfg", SITE.directory / "ansible.json"
    config.write_text(_CONFIG.format(home=SITE.directory / "ansible", known_hosts=SITE.known_hosts))
    hosts = {node: {"ansible_host": address, "packages": packages[node]} for node, address in bench.addresses.items()}
    login = {"ansible_user": bench.settings["ssh_user"], "ansible_ssh_private_key_file": bench.settings["ssh_key"]}
    inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": {**login, "ours": str(ours)}}}))
    playbook = [SCRIPTS / "ansible-playbook", "--inventory", inventory, Path(__file__).with_name("playbook.yml")]
    command = [*bench.controller, "env", "LC_ALL=C.UTF-8", f"ANSIBLE_CONFIG={config}", *playbook]

    def again(*options: str) -> Cost:
        done = cost([*command, *options])
        require(re.findall(r"changed=(\d+)", done.output) == ["0"] * len(hosts), "the playbook changes nothing")
        return done

    cost(command)
    bench.command("verify", bench.inventory, "--no-drift")  # Its cluster too has to train, by mpirun and by Slurm.
    return again
