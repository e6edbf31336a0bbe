"""Good inventories, and what they come to mean."""

import os
import sys
from pathlib import Path

import pytest
from pyinfra.api import Config, State
from pyinfra.api.exceptions import InventoryError
from pyinfra.connectors import vagrant

from cluster_setup.commands.driver.start import load_inventory
from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import validate
from cluster_setup.features import all_features
from cluster_setup.features.shares.settings import shares_of

YAML = """\
hosts:
  - name: n1
    ssh_port: 2222
  - n[2-3]
ssh_user: admin
head: n2
nfs_server: n3
slurm: false
root_login: password
users:
  trainer:
    uid: 2000
"""
PYTHON = """\
cluster = (
    [("n1", {"ssh_port": 2222}), "n2", "n3"],
    {"ssh_user": "admin", "head": "n2", "nfs_server": "n3", "slurm": False, "root_login": "password",
     "users": {"trainer": {"uid": 2000}}},
)
"""
ENVIRONMENT = """\
name: ignored
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - pip:
      - tensorboard
"""
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "empty lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
SAVED_YAML = SAVED | {
    "utf-16": lambda text: text.encode("utf-16"),
    "document marker": lambda text: f"---\n{text}".encode(),
    "space before colon": lambda text: text.replace(":", " :").encode(),
    "capitals": lambda text: (
        "\n".join(line.title() if line[-1] == ":" else line for line in text.splitlines())
        .replace("Trainer", "trainer")
        .encode()
    ),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def write(name, content=""):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def read(name, content=None):
    """Return the cluster, and each host's data as pyinfra's connector gets it."""
    if content is not None:
        write(name, content)
    source = load_inventory(name)
    inventory = source.build()
    cluster = validate(inventory, source.name, source.directory, all_features())
    State(inventory, Config(PARALLEL=1))  # Checks the types of the SSH settings, and connects to nothing.
    return cluster, {host.name: host.data.dict() for host in inventory}


def assert_is_the_sample(cluster, data):
    assert list(cluster.by_name) == ["n1", "n2", "n3"]
    assert (cluster.head.name, shares_of(cluster)["/srv/share"].server) == ("n2", "n3")
    assert (cluster.settings.slurm, cluster.settings.root_login) == (False, "password")
    assert cluster.settings.users["trainer"].uid == 2000
    assert (data["n1"]["ssh_port"], data["n3"]["ssh_user"]) == (2222, "admin")


@pytest.mark.parametrize("way", SAVED)
def test_python_as_saved(way):
    assert_is_the_sample(*read("i.py", SAVED[way](PYTHON)))


@pytest.mark.parametrize("way", SAVED_YAML)
def test_yaml_as_saved(way):
    assert_is_the_sample(*read("I.YAML", SAVED_YAML[way](YAML)))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("2222", '"2222"'),
        ("2000", "' 2000 '"),
        ("admin", "' admin '"),
        ("name: n1", "Name: ' n1 '"),
        ("ssh_user", "SSH_User"),
        ("uid", "UID"),
        ("false", "No"),
        ("false", "FALSE"),
        ("password", "Password"),
        ("head: n2", "head: N2"),
        ("server: n3", "server: N3"),
        ("users:", "packages:\nshares:\nusers:"),
    ],
)
def test_yaml_as_typed(clean, typed):
    assert_is_the_sample(*read("i.yml", YAML.replace(clean, typed)))


@pytest.mark.parametrize("way", SAVED_YAML)
def test_environment_file_as_saved(way):
    write("site/environment.yml", SAVED_YAML[way](ENVIRONMENT))
    cluster, _ = read("site/i.yml", "hosts: [n1]\nconda_envs: {train: {File: ' environment.yml', packages: [numpy]}}")
    env = cluster.settings.conda_envs["train"]
    assert (env.packages, env.pip, env.channels) == (("python=3.10", "numpy"), ("tensorboard",), ("conda-forge",))


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("ssh_password: 1234", "ssh_password", "1234"),
        ("ssh_password: 0123", "ssh_password", "0123"),
        ("ssh_password: no", "ssh_password", "no"),
        ("ssh_password: ' a '", "ssh_password", " a "),
        ("_sudo_password: 1234", "_sudo_password", "1234"),
        ("_sudo: no", "_sudo", False),
        ("ssh_strict_host_key_checking: false", "ssh_strict_host_key_checking", "no"),
        ("ssh_strict_host_key_checking: Yes", "ssh_strict_host_key_checking", "yes"),
        ("ssh_hostname: 2001:db8::1", "ssh_hostname", "2001:db8::1"),
        ("ssh_config_file: /dev/null", "ssh_config_file", "/dev/null"),
        ("vars: {python: 3.10, at: 12:00:00}", "vars", {"python": "3.10", "at": "12:00:00"}),
        ("_a: &a {x: 1, y: 1}\n_b: [&b {<<: *a, y: 2}]\nvars: {<<: *b}", "vars", {"x": 1, "y": 2}),
    ],
)
def test_yaml_values(line, key, value):
    assert read("i.yml", f"hosts: [n1]\n{line}")[1]["n1"][key] == value


@pytest.mark.parametrize(
    ("text", "names", "head"),
    [
        ('z = ["n9", "n1"]\na = ["n2", "n9"]', "n9 n1 n2", "n9"),
        ('workers = ["n2"]\nall = ["n1", *workers]', "n1 n2", "n1"),
        ('_spare = ["n0"]\nports = [22]\nnodes = ["n1"]', "n1", "n1"),
        ('head = "n2"\nnodes = (["n1", "n2"], {"head": head})', "n1 n2", "n2"),
        ('nodes = ["@ssh/n1", "192.0.2.12"]', "n1 192.0.2.12", "n1"),
        ('a = (["n1"], {"slurm": "true", "vars": {"rack": 1}})\nb = ["n2"]', "n1 n2", "n1"),
    ],
)
def test_hosts_and_head(text, names, head):
    cluster, _ = read("i.py", text)
    assert (list(cluster.by_name), cluster.head.name) == (names.split(), head)


def test_defaults():
    cluster, _ = read("i.yml", "hosts: 192.0.2.[11-12]")
    assert [node.label for node in cluster.nodes] == ["node-192-0-2-11", "node-192-0-2-12"]
    assert (cluster.job_user, cluster.logins) == ("root", ("root",))
    assert all(map(cluster.computes, cluster.nodes))


@pytest.mark.parametrize(
    ("lines", "server"),
    [
        ("hosts: [n1, n2]", "n1"),
        ("hosts: [n1, n2]\nhead: n2\nnfs_server: Head", "n2"),
        ("hosts: [n1, head]", "n1"),
        ("hosts: [n1, head]\nnfs_server: head", "head"),
        ("hosts: [n1]\nnfs_server: None", None),
        ("hosts: [n1]\nnfs_server: nas.example.org", "nas.example.org"),
    ],
)
def test_nfs_server(lines, server):
    assert shares_of(read("i.yml", lines)[0])["/srv/share"].server == server


# From weakest to strongest.
LAYERS = [
    "all",
    "group_data/all.py",
    "site/group_data/all.py",
    "first",
    "site/group_data/first.py",
    "last",
    "site/group_data/prod.py",
    "host",
]


@pytest.mark.parametrize("strongest", range(len(LAYERS)), ids=LAYERS)
def test_precedence(strongest):
    data = {layer: {"ssh_port": 100 + rank} if rank <= strongest else {} for rank, layer in enumerate(LAYERS)}
    for layer in LAYERS[: strongest + 1]:
        if layer.endswith(".py"):
            write(layer, f"ssh_port = {data[layer]['ssh_port']}")
    text = f"first = (['n1'], {data['first']})\nlast = (['n1'], {data['last']})\n"
    text += f"all = ([('n1', {data['host']})], {data['all']})"
    assert read("site/prod.py", text)[1]["n1"]["ssh_port"] == 100 + strongest


@pytest.mark.parametrize(
    "text",
    [
        "ssh_user = 'admin'",
        "import os\nfrom os import sep\ndef login(): return 'admin'\nssh_user = login()",
        "__all__ = ['ssh_user']\nlogin = 'admin'\nssh_user = login",
    ],
)
def test_group_data_beside_yaml_exports_only_settings(text):
    write("group_data/all.py", text)
    write("group_data/._all.py", b"\0")
    write("group_data/other.py", "ssh_port = 1")
    assert read("i.yml", "hosts: [n1]\nssh_user: other")[1] == {"n1": {"ssh_user": "admin"}}


def test_paths_start_at_the_inventory(tmp_path):
    for name in ("site/key", "site/conda.sh", "home/config"):
        write(name)
    write("site/ca.pem", "-----BEGIN CERTIFICATE-----")
    cluster, data = read(
        "site/i.py",
        "from pathlib import Path\n"
        "a = (['n1'], dict(ssh_key=Path('key'), ssh_config_file='~/config', ssh_known_hosts_file='new',"
        " conda_installer=Path('conda.sh'), ca_bundle='ca.pem'))",
    )
    paths = [data["n1"][key] for key in ("ssh_key", "ssh_config_file", "ssh_known_hosts_file")]
    assert paths == [str(tmp_path / name) for name in ("site/key", "home/config", "site/new")]
    assert cluster.head.settings.conda_installer == str(tmp_path / "site/conda.sh")
    assert cluster.settings.ca_bundle == tmp_path / "site/ca.pem"


def test_a_python_inventory_may_import_its_neighbours_and_print(capsys):
    write("site/rack_list.py", "NAMES = ['n1']")
    search_path = sys.path.copy()
    cluster, _ = read("site/i.py", "import rack_list\nprint('hello')\nnodes = rack_list.NAMES")
    del sys.modules["rack_list"]
    assert (cluster.head.name, sys.path) == ("n1", search_path)
    assert capsys.readouterr() == ("", "hello\n")


@pytest.fixture
def machines(tmp_path, monkeypatch):
    """Stands in for `vagrant ssh-config`, whose machines pyinfra lists in any order."""
    ports = {"n10": 2210, "n2": 2202, "head": 2222, "a1": 2201}
    write("my vms/key")

    def config(limit=None):
        block = 'Host {}\nHostName 192.0.2.1\nUser vagrant\nPort {}\nIdentityFile "{}"\n\n'
        chosen = [name for name in ports if limit in (None, name)]
        return "".join(block.format(name, ports[name], tmp_path / "my vms/key") for name in chosen).splitlines()

    monkeypatch.setattr(vagrant, "get_vagrant_config", config)
    monkeypatch.setattr(vagrant, "get_vagrant_options", dict)
    return ports


@pytest.mark.parametrize(
    ("name", "content", "nodes"),
    [
        ("@vagrant", None, "head a1 n2 n10"),
        ("@vagrant/n2,@vagrant/head", None, "n2 head"),
        ("i.py", "vms = ['first', '@vagrant']", "first head a1 n2 n10"),
        ("i.yml", "hosts: ['@vagrant/n10', '@vagrant/n2']", "n10 n2"),
    ],
)
def test_vagrant(machines, tmp_path, name, content, nodes):
    write("group_data/all.py", "slurm = False")
    cluster, data = read(name, content)
    assert list(cluster.by_name) == nodes.split()
    assert data[cluster.by_name["n2"].host] == {
        "slurm": False,
        "ssh_hostname": "192.0.2.1",
        "ssh_port": 2202,
        "ssh_user": "vagrant",
        "ssh_key": str(tmp_path / "my vms/key"),
        "ssh_known_hosts_file": os.devnull,
    }


def test_vagrant_with_nothing_running(machines):
    machines.clear()
    with pytest.raises(UsageError, match="@vagrant: No running Vagrant instances"):
        read("@vagrant")


@pytest.mark.parametrize("error", [InventoryError("vagrant failed"), ValueError("odd output")])
def test_vagrant_failing(monkeypatch, error):
    def config(limit=None):
        raise error

    monkeypatch.setattr(vagrant, "get_vagrant_config", config)
    with pytest.raises(UsageError, match=f"@vagrant: {error}"):
        read("@vagrant")
