"""ZeroMQ sockets with heartbeats, size limits and, beyond loopback, CURVE keys."""

import ipaddress
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import zmq
import zmq.auth

from flimfuse.core.address import DEFAULT_ADDRESS
from flimfuse.core.authenticator import admitting
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.wire import MAX_PART_BYTES


def make_keys(folder: Path, peers: list[str]) -> None:
    """Write the daemon's keys into ``folder/daemon``, and a folder for each peer, to copy to its machine."""
    if folder.exists():
        raise FlimfuseError(f"{folder} already exists, and keys are never overwritten.")
    if not all(re.fullmatch(r"\w[\w-]*", name) for name in peers) or len(
        {"daemon", *map(str.lower, peers)}
    ) <= len(peers):
        raise FlimfuseError(
            "Give each peer its own name, of letters, digits and hyphens, other than 'daemon'."
        )
    folder.mkdir(mode=0o700, parents=True)
    allowed = folder / "daemon" / "allowed"
    allowed.mkdir(parents=True)
    for name in ("daemon", *peers):  # the daemon's own folder also serves the clients on its machine
        (folder / name).mkdir(exist_ok=True)
        public, secret = map(Path, zmq.auth.create_certificates(folder / name, "own"))
        secret.chmod(0o600)
        shutil.copy(public, allowed / f"{name}.key")  # Windows may refuse to move a file that is so new
        shutil.copy(allowed / "daemon.key", folder / name)


@contextmanager
def listening(address: str, keys: Path | None) -> Iterator[zmq.Socket]:
    """The daemon's ROUTER socket. Port ``*`` picks a free one."""
    host, port = _split(address)
    if keys is None and not _is_loopback(host):
        raise FlimfuseError(
            f"{address} can be reached from other machines, so it needs keys. "
            "Make them with `flimfuse keys`, and name the daemon's folder in daemon.keys."
        )
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        if keys:
            if not any((keys / "allowed").glob("*.key")):
                raise FlimfuseError(
                    f"{keys / 'allowed'} lists no peers. Name the daemon's folder from `flimfuse keys`."
                )
            stack.enter_context(admitting(context, keys / "allowed"))  # without it, CURVE admits any key
        socket = stack.enter_context(_socket(context, zmq.ROUTER, keys))  # so it is closed before that ends
        socket.router_mandatory = True
        if keys:
            socket.curve_server = True
        try:
            socket.bind(f"tcp://{host}:{port}")
        except zmq.ZMQError as error:
            advice = (
                " Stop the other daemon, or change daemon.address." if error.errno == zmq.EADDRINUSE else ""
            )
            raise FlimfuseError(
                f"Cannot listen on {address}: {os.strerror(error.errno or 0)}.{advice}"
            ) from None
        yield socket


@contextmanager
def connected(address: str, keys: Path | None) -> Iterator[zmq.Socket]:
    """A DEALER socket that reconnects by itself, and queues nothing while the daemon is away."""
    host, port = _split(address)
    with _socket(zmq.Context.instance(), zmq.DEALER, keys) as socket:
        socket.immediate = True
        socket.rcvhwm = 0  # credit bounds it, and a full queue would stop the heartbeats during a long job
        if keys:
            socket.curve_serverkey = _certificate(keys / "daemon.key")[0]
        try:
            socket.connect(f"tcp://{host}:{port}")
        except zmq.ZMQError as error:
            raise FlimfuseError(f"Cannot connect to {address}: {error.strerror}.") from None
        yield socket


def _socket(context: zmq.Context, kind: int, keys: Path | None) -> zmq.Socket:
    own = _certificate(keys / "own.key_secret") if keys else None
    socket = context.socket(kind)
    socket.linger = 0
    socket.maxmsgsize = MAX_PART_BYTES
    socket.rcvhwm = socket.sndhwm = 16
    socket.heartbeat_ivl, socket.heartbeat_timeout = 2000, 15000
    if own:
        socket.curve_publickey, socket.curve_secretkey = own[0], own[1] or b""
    return socket


def _certificate(path: Path) -> tuple[bytes, bytes | None]:
    try:
        return zmq.auth.load_certificate(path)
    except (OSError, ValueError):
        raise FlimfuseError(
            f"{path} is missing or is not a key. Give one of the folders from `flimfuse keys`."
        ) from None


def _split(address: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?:tcp://)?([\w.*-]+):(\d{1,5}|\*)", address.strip(), re.IGNORECASE)
    if not match or (match[2] != "*" and int(match[2]) > 65535):
        raise FlimfuseError(f"{address!r} is not an address such as {DEFAULT_ADDRESS}.")
    return "127.0.0.1" if match[1].lower() == "localhost" else match[1], match[2]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
