"""How the ranks of a ring find each other over TCP, and keep strangers out."""

import secrets
import selectors
import socket
from collections.abc import Container
from contextlib import ExitStack, closing, suppress
from time import monotonic

# One stream fills neither a fast port nor, after a loss, a slow one, and single streams share a bottleneck unevenly.
STREAMS = 8
_TOKEN_BYTES = 16
# Beyond this the oldest makes room, so that strangers can't use up the file descriptors.
_MAX_CALLERS = 128


class Listener:
    """A port for one meeting. It never sends a byte, and keeps only the callers who start with its token."""

    def __init__(self, address: str) -> None:
        self._token = secrets.token_bytes(_TOKEN_BYTES)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._socket = socket.create_server((address, 0), family=family, backlog=socket.SOMAXCONN)
        self._socket.setblocking(False)
        self.rendezvous_id = f"{address} {self._socket.getsockname()[1]} {self._token.hex()}"

    def accept_streams(self, deadline: float, cleanup: ExitStack) -> list[socket.socket]:
        """The streams of the rank before this one. The port is closed afterwards."""
        streams: list[socket.socket] = []
        with self._socket, selectors.DefaultSelector() as selector, closing(_Callers(selector, self._token)) as callers:
            selector.register(self._socket, selectors.EVENT_READ)
            while len(streams) < STREAMS:
                if monotonic() >= deadline:
                    raise TimeoutError("timed out")
                ready = {key.fileobj for key, _ in selector.select(deadline - monotonic())}
                streams += map(cleanup.enter_context, callers.take_those_with_token(ready))
                if self._socket in ready:
                    callers.accept_one(self._socket)
        return streams

    def close(self) -> None:
        self._socket.close()


class _Callers:
    """The connections that have yet to show the token, the oldest first."""

    def __init__(self, selector: selectors.BaseSelector, token: bytes) -> None:
        self._selector, self._token = selector, token
        self._received: dict[socket.socket, bytes] = {}

    def accept_one(self, listening: socket.socket) -> None:
        if len(self._received) >= _MAX_CALLERS:
            oldest = next(iter(self._received))
            self._forget(oldest)
            oldest.close()
        # A caller may have left again.
        with suppress(BlockingIOError, ConnectionError):
            caller, _ = listening.accept()
            caller.setblocking(False)
            self._selector.register(caller, selectors.EVENT_READ)
            self._received[caller] = b""

    def take_those_with_token(self, ready: Container[object]) -> list[socket.socket]:
        """Read from those that are ready. One that has left, or has sent something else, is closed."""
        partners = []
        for caller in [caller for caller in self._received if caller in ready]:
            try:
                piece = caller.recv(_TOKEN_BYTES - len(self._received[caller]))
            except OSError:
                piece = b""
            received = self._received[caller] = self._received[caller] + piece
            if piece and len(received) < _TOKEN_BYTES:
                continue
            self._forget(caller)
            if secrets.compare_digest(received, self._token):
                partners.append(caller)
            else:
                caller.close()
        return partners

    def close(self) -> None:
        for caller in self._received:
            caller.close()

    def _forget(self, caller: socket.socket) -> None:
        self._selector.unregister(caller)
        del self._received[caller]


def open_streams(rendezvous_id: str, own_address: str, deadline: float, cleanup: ExitStack) -> list[socket.socket]:
    """The streams to the next rank. Its kernel accepts them, so they needn't wait for that rank's own turn."""
    address, port, token = rendezvous_id.split()
    streams = []
    for _ in range(STREAMS):
        left_s = max(deadline - monotonic(), 0.001)
        stream = socket.create_connection((address, int(port)), left_s, source_address=(own_address, 0))
        streams.append(cleanup.enter_context(stream))
        stream.sendall(bytes.fromhex(token))
    return streams
