"""Each use of a private part of pyinfra or paramiko, against the installed libraries and an SSH server on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from threading import Thread

import gevent
import paramiko
import pytest
from paramiko import ECDSAKey, HostKeys, Transport
from pyinfra.connectors.sshuserclient import client as pyinfra_client

from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.remote import Fleet, NodeError, patches
from cluster_setup.core.remote.fleet import new_state
from cluster_setup.deploy import _command
from cluster_setup.features import all_features
from tests.support.rig import ROOT

KEY, OLD_KEY = ECDSAKey.generate(), ECDSAKey.generate()


def line(name, key):
    return f"{name} {key.get_name()} {key.get_base64()}\n"


class Server(paramiko.ServerInterface):
    """Accepts any key. As a jump host it forwards nothing, and answers for the node behind it too."""

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_direct_tcpip_request(self, chanid, origin, destination):
        return paramiko.OPEN_SUCCEEDED

    def serve(self, connection):
        with suppress(OSError, EOFError, paramiko.SSHException), Transport(connection) as transport:
            transport.add_server_key(KEY)
            transport.start_server(server=self)
            if channel := transport.accept(20):
                self.serve(channel)

    def listen(self, listening):
        with suppress(OSError):
            while True:
                Thread(target=self.serve, args=[listening.accept()[0]], daemon=True).start()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        Thread(target=Server().listen, args=[listening], daemon=True).start()
        yield listening.getsockname()[1]
        listening.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def known_hosts(tmp_path):
    (path := tmp_path / "known").touch()
    return path


@pytest.fixture
def node(tmp_path, monkeypatch, port, known_hosts):
    """Return a function that makes the node. Only the SSH configuration names its port and its known_hosts."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr("builtins.input", lambda prompt: pytest.fail(prompt))
    for patched in ("HostKeys", "get_missing_host_key_policy"):
        monkeypatch.setattr(pyinfra_client, patched, getattr(pyinfra_client, patched))  # To be restored afterwards.
    (tmp_path / ".ssh").mkdir()
    ECDSAKey.generate().write_private_key_file(tmp_path / ".ssh/id_ecdsa")
    (config := tmp_path / "config").write_text(
        "Host behind\n  ProxyJump jump\n  HostName localhost\n"
        f"Host *\n  HostName 127.0.0.1\n  Port {port}\n  UserKnownHostsFile {known_hosts}\n"
    )

    def make(name="n1", **data):
        groups = {"all": ([(name, {})], {"ssh_config_file": str(config), **data})}
        inventory, cluster = InventorySource("i.py", tmp_path, groups, all_features()).read()
        new_state(inventory)
        fleet = Fleet(cluster, inventory)
        cleanup.callback(fleet.close)
        return fleet[name]

    with ExitStack() as cleanup:
        yield make


def refusal(remote):
    with pytest.raises(NodeError) as caught:
        remote.connect()
    return caught.value


def test_paramiko_looks_only_at_the_known_hosts_that_the_index_finds(node, port, known_hosts, monkeypatch):
    names = [*(f"other{number}" for number in range(50)), f"[127.0.0.1]:{port}"]
    known_hosts.write_text("".join(line(HostKeys.hash_host(name), KEY) for name in names))
    compared, matches = [], HostKeys._hostname_matches
    monkeypatch.setattr(HostKeys, "_hostname_matches", lambda *args: compared.append(args) or matches(*args))
    node(ssh_strict_host_key_checking="yes").connect()
    assert 0 < len(compared) < 5


def test_a_new_jump_host_is_recorded_without_a_question(node, port, known_hosts):
    node("behind").connect()
    assert known_hosts.read_text() == line(f"[127.0.0.1]:{port}", KEY) + line(f"[localhost]:{port}", KEY)


def test_a_new_jump_host_is_refused_under_strict_checking(node, port, known_hosts):
    known_hosts.write_text(line(f"[localhost]:{port}", KEY))
    error = refusal(node("behind", ssh_strict_host_key_checking="yes"))
    assert error.id == "host-key-changed" and "127.0.0.1" in error.evidence


def test_a_changed_key_is_traced_to_its_file_and_entry(node, port, known_hosts):
    known_hosts.write_text(line(f"[127.0.0.1]:{port}", OLD_KEY))
    assert refusal(node()).command == f"ssh-keygen -f {known_hosts} -R '[127.0.0.1]:{port}'"


def test_an_accepted_key_holds_at_once(node, port, known_hosts):
    known_hosts.write_text(line("other", OLD_KEY) + line(f"[127.0.0.1]:{port}", OLD_KEY))
    node(ssh_strict_host_key_checking="yes").connect(accept_new_key=True)
    assert known_hosts.read_text() == line("other", OLD_KEY) + line(f"[127.0.0.1]:{port}", KEY)


def test_a_jump_hosts_changed_key_is_not_accepted_as_the_nodes(node, port, known_hosts):
    known_hosts.write_text(before := line(f"[127.0.0.1]:{port}", OLD_KEY))
    with pytest.raises(NodeError, match="or its jump host's"):
        node("behind").connect(accept_new_key=True)
    assert known_hosts.read_text() == before


def test_pyinfra_records_no_key_while_known_hosts_is_being_edited(known_hosts):
    client = pyinfra_client.SSHClient()
    client.load_host_keys(str(known_hosts))
    with patches.editing_known_hosts():
        recording = gevent.spawn(pyinfra_client.AcceptNewPolicy().missing_host_key, client, "n1", KEY)
        gevent.sleep(0.01)
        assert known_hosts.read_text() == ""
    recording.get(timeout=5)
    assert known_hosts.read_text() == line("n1", KEY)


def test_the_socket_is_tuned_and_the_inventorys_own_options_are_kept(node):
    remote = node(ssh_paramiko_connect_kwargs={"banner_timeout": 77})
    remote.connect()
    transport = remote.host.connector.client.get_transport()
    assert transport.sock.gettimeout() == 2 and transport.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    assert transport.banner_timeout == 77


def test_pyinfra_sees_the_result_of_a_steps_function():
    assert _command(lambda: False).execute(None, None, {}) is False


# In a process of its own, since importing pyinfra_cli has gevent patch the standard library.
DRY_RUN = """
import pathlib, sys, pyinfra
from pyinfra.api import Inventory
from cluster_setup.commands.provision import user_deploy
from cluster_setup.core.remote.fleet import new_state

file, path = pathlib.Path(sys.argv[1]), [*sys.path]
state = new_state(Inventory((["@local"], {})))
state.cwd = str(file.parent)
try:
    with user_deploy._pyinfra_command_context(state):
        user_deploy._execute(state, file, dry_run=True)
    print(*(name for operation in state.get_op_order() for name in state.get_op_meta(operation).names), sep="\\n")
except user_deploy.UnexpectedExternalError as error:
    print(type(error.exception).__name__)
assert pyinfra.is_cli is False and sys.path == path
"""
OPERATION = "from pyinfra.operations import python; python.call(name={}, function=print)\n"


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("\ufeff" + OPERATION.format("'after a byte-order mark'"), "after a byte-order mark"),
        ("from pyinfra import local; local.include('included.py')", "included.py | included"),
        ("import beside\n" + OPERATION.format("beside.NAME"), "imported"),
        ("1 / 0", "ZeroDivisionError"),
    ],
    ids=["byte-order-mark", "include", "import", "error"],
)
def test_a_users_deploy_loads_as_under_the_pyinfra_command(tmp_path, text, printed):
    (tmp_path / "included.py").write_text(OPERATION.format("'included'"))
    (tmp_path / "beside.py").write_text("NAME = 'imported'")
    (deploy := tmp_path / "mine.py").write_text(text, "utf-8")
    assert subprocess.check_output([sys.executable, "-c", DRY_RUN, deploy], cwd=ROOT, text=True).strip() == printed
