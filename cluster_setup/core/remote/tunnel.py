"""An HTTP proxy on the controller, which nodes reach through a port on their loopback that SSH forwards to it."""

import re
import secrets
import socket
from base64 import b64encode
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Protocol
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import gevent
from paramiko import SSHException, Transport

_MAX_HEAD_BYTES = 1 << 16
_HOP_BY_HOP_HEADERS = (b"connection:", b"proxy-", b"keep-alive:")


class _Socket(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...
    def close(self) -> None: ...


def _basic_auth(login: str) -> bytes:
    return b"Basic " + b64encode(login.encode())


class Tunnel:
    """The proxy. Any user of a node can connect to its port, so it requires a password, which lasts for one run."""

    def __init__(self) -> None:
        self._login = f"cluster-setup:{secrets.token_hex(16)}"
        self._port = 20000 + secrets.randbelow(12000)  # Below those that the kernel hands out.
        self.url = f"http://{self._login}@127.0.0.1:{self._port}"

    def open(self, transport: Transport) -> bool:
        """Have the node forward its port to the proxy. Return False if sshd refuses."""
        try:
            transport.request_port_forward("127.0.0.1", self._port, lambda client, *_: gevent.spawn(self.serve, client))
        except SSHException:
            return False
        return True

    def serve(self, client: _Socket) -> None:
        """Serve one request and close, so that no later one, with our password in it, is passed on unread."""
        with closing(client), suppress(OSError, EOFError, SSHException):
            head, rest = _read_head(client)
            request, *headers = head.split(b"\r\n")
            if not secrets.compare_digest(_header(headers, b"proxy-authorization"), _basic_auth(self._login)):
                _respond(client, "407 Proxy Authentication Required", 'Proxy-Authenticate: Basic realm="cluster-setup"')
                return
            try:
                method, target, version = request.decode("ascii").split()
                length = int(_header(headers, b"content-length") or 0)
                server, target, more = _connect(target, secure=method == "CONNECT")
            except (OSError, ValueError) as error:
                _respond(client, f"502 The controller cannot connect: {re.sub(r'[^ -~]', '', str(error))}")
                return
            with server:
                if target:
                    kept = [line for line in headers if not line.lower().startswith(_HOP_BY_HOP_HEADERS)]
                    closes = [] if method == "CONNECT" else [b"Connection: close"]
                    first = f"{method} {target} {version}".encode()
                    server.sendall(b"\r\n".join([first, *kept, *more, *closes, b"", b""]))
                else:
                    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                unbounded = method == "CONNECT" or _header(headers, b"transfer-encoding")
                sending = gevent.spawn(_forward, client, server, rest, None if unbounded else length)
                _forward(server, client)
                sending.kill()


def _connect(target: str, secure: bool) -> tuple[socket.socket, str, list[bytes]]:
    """Return the next hop, which may be the controller's own proxy; what to ask it for; and further headers."""
    url = urlsplit(f"https://{target}" if secure else target)
    host, port = url.hostname or "", url.port or (443 if secure else 80)
    if (upstream := getproxies().get(url.scheme)) and not proxy_bypass(host):
        proxy = urlsplit(upstream if "://" in upstream else f"http://{upstream}")
        login = unquote(proxy.netloc.rpartition("@")[0])
        server = socket.create_connection((proxy.hostname, proxy.port or 80), timeout=20)
        more = [b"Proxy-Authorization: " + _basic_auth(login)] if login else []
    else:
        server = _connect_outside(host, port)
        target, more = "" if secure else url._replace(scheme="", netloc="").geturl() or "/", []
    server.settimeout(600)
    return server, target, more


def _connect_outside(host: str, port: int) -> socket.socket:
    """Connect to the host, but never at a loopback, link-local or unspecified address."""
    failure: OSError = PermissionError("that address is the controller's own")
    for *_, (address, *_) in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        parsed = ip_address(address)
        parsed = getattr(parsed, "ipv4_mapped", None) or parsed
        if not (parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified):
            try:
                return socket.create_connection((str(address), port), timeout=20)
            except OSError as error:
                failure = error
    raise failure


def _read_head(client: _Socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _MAX_HEAD_BYTES or not (chunk := client.recv(4096)):
            raise EOFError
        data += chunk
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def _header(headers: list[bytes], name: bytes) -> bytes:
    return next((line[len(name) + 1 :].strip() for line in headers if line.lower().startswith(name + b":")), b"")


def _respond(client: _Socket, status: str, *headers: str) -> None:
    lines = [f"HTTP/1.1 {status}", *headers, "Content-Length: 0", "Connection: close", "", ""]
    client.sendall("\r\n".join(lines).encode())


def _forward(source: _Socket, target: _Socket, start: bytes = b"", limit: int | None = None) -> None:
    """Send `start` and then the source's data, dropping all after `limit` bytes. Close the target when either ends."""
    with closing(target), suppress(OSError, EOFError, SSHException):
        while chunk := start or source.recv(1 << 16):
            if wanted := chunk[:limit]:
                target.sendall(wanted)
            start, limit = b"", None if limit is None else limit - len(wanted)
