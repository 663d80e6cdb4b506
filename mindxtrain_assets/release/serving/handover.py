"""Moves a port from one server of ours to the next. `server/listener.py` is the other side."""

import os
import socket
from contextlib import suppress

CONTROL, OWNER = "MINDXTRAIN_SERVER_CONTROL", "MINDXTRAIN_SERVER_OWNER"
"""In a server's environment: the path of its control socket, and a process with which it ends."""
GIVE, TAKE, DRAIN = b"give", b"take", b"drain"
DRAIN_SECONDS = 300


def _order(control: str, order: bytes, descriptors: list[int], seconds: float = 30) -> list[int]:
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(seconds)
        line.connect(control)
        socket.send_fds(line, [order], descriptors)
        reply, given, _, _ = socket.recv_fds(line, 16, 1)
    if not reply:
        raise ConnectionError("The server ended.")
    return given


def share_port(old: str, new: str) -> None:
    """Afterwards both answer on the old one's port. Raises OSError."""
    given = _order(old, GIVE, [])
    try:
        _order(new, TAKE, given)
    finally:
        os.close(given[0])


def drain(control: str) -> None:
    """It takes no more connections. Returns once it has finished its answers."""
    with suppress(OSError):
        _order(control, DRAIN, [], DRAIN_SECONDS + 10)
