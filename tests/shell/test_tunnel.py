"""The controller's proxy, between sockets on loopback."""

import socket
from base64 import b64encode
from urllib.parse import urlsplit

import gevent
import gevent.socket
import pytest

from cluster_setup.core.remote import tunnel


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(tunnel, "socket", gevent.socket)
    monkeypatch.setattr(tunnel, "getproxies", dict)
    with gevent.socket.socket() as listening:
        listening.bind(("127.0.0.1", 0))
        listening.listen()
        listening.settimeout(5)
        yield listening


def ask(request, with_password=True):
    proxy, (ours, theirs) = tunnel.Tunnel(), gevent.socket.socketpair()
    login = b64encode(urlsplit(proxy.url).netloc.partition("@")[0].encode() if with_password else b"a:b").decode()
    ours.settimeout(5)
    ours.sendall(f"{request} HTTP/1.1\r\nHost: mirror\r\nProxy-Authorization: Basic {login}\r\n\r\n".encode() * 2)
    gevent.spawn(proxy.serve, theirs)
    return ours


def test_it_wants_the_password_and_keeps_nodes_off_the_controllers_own_ports(server):
    target = f"CONNECT 127.0.0.1:{server.getsockname()[1]}"
    assert ask(target, with_password=False).recv(99).startswith(b"HTTP/1.1 407")
    assert b"the controller's own" in ask(target).recv(200)


def test_a_server_sees_one_request_and_no_password(server, monkeypatch):
    monkeypatch.setattr(tunnel, "_connect_outside", lambda *_: gevent.socket.create_connection(server.getsockname()))
    client = ask("GET http://mirror/a%20b?c")
    with server.accept()[0] as connection:
        gevent.sleep(0.02)
        assert connection.recv(999) == b"GET /a%20b?c HTTP/1.1\r\nHost: mirror\r\nConnection: close\r\n\r\n"
        connection.sendall(b"answer")
        connection.shutdown(socket.SHUT_WR)
        assert (client.recv(99), client.recv(99)) == (b"answer", b"")
