"""How the ranks of a ring find each other over TCP, and keep strangers out."""

import secrets
import selectors
import socket
from contextlib import ExitStack, suppress
from time import monotonic

# One stream fills neither a fast port nor, after a loss, a slow one, and single streams share a bottleneck unevenly.
STREAMS = 8
_TOKEN_BYTES = 16
# Those who have yet to show the token. The oldest makes room, so that strangers can't use up the descriptors.
_MAX_WAITING = 128


class Listener:
    """A port for one meeting. It never sends a byte, and keeps only the callers who start with its token."""

    def __init__(self, address: str) -> None:
        self._token = secrets.token_bytes(_TOKEN_BYTES)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._socket = socket.create_server((address, 0), family=family, backlog=socket.SOMAXCONN)
        self._socket.setblocking(False)
        self.ticket = f"{address} {self._socket.getsockname()[1]} {self._token.hex()}"

    def accept_streams(self, deadline: float, cleanup: ExitStack) -> list[socket.socket]:
        """The streams of the rank before this one. The port is closed afterwards."""
        streams: list[socket.socket] = []
        waiting: dict[socket.socket, bytes] = {}
        with self._socket, selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            try:
                while len(streams) < STREAMS:
                    if monotonic() >= deadline:
                        raise TimeoutError("timed out")
                    ready = {key.fileobj for key, _ in selector.select(deadline - monotonic())}
                    for caller in [each for each in waiting if each in ready]:
                        if (is_known := self._hear(caller, waiting)) is None:
                            continue
                        selector.unregister(caller)
                        del waiting[caller]
                        if is_known:
                            streams.append(cleanup.enter_context(caller))
                        else:
                            caller.close()
                    if self._socket in ready:
                        self._admit(waiting, selector)
            finally:
                for caller in waiting:
                    caller.close()
        return streams

    def close(self) -> None:
        self._socket.close()

    def _admit(self, waiting: dict[socket.socket, bytes], selector: selectors.BaseSelector) -> None:
        if len(waiting) >= _MAX_WAITING:
            oldest = next(iter(waiting))
            selector.unregister(oldest)
            del waiting[oldest]
            oldest.close()
        # A caller may have left again.
        with suppress(BlockingIOError, ConnectionError):
            caller, _ = self._socket.accept()
            caller.setblocking(False)
            selector.register(caller, selectors.EVENT_READ)
            waiting[caller] = b""

    def _hear(self, caller: socket.socket, waiting: dict[socket.socket, bytes]) -> bool | None:
        """Whether it has the token. None while it is still saying it."""
        try:
            piece = caller.recv(_TOKEN_BYTES - len(waiting[caller]))
        except OSError:
            return False
        waiting[caller] += piece
        if piece and len(waiting[caller]) < _TOKEN_BYTES:
            return None
        return secrets.compare_digest(waiting[caller], self._token)


def open_streams(ticket: str, own_address: str, deadline: float, cleanup: ExitStack) -> list[socket.socket]:
    """The streams to the next rank. Its kernel accepts them, so they needn't wait for that rank's own turn."""
    address, port, token = ticket.split()
    streams = []
    for _ in range(STREAMS):
        left_s = max(deadline - monotonic(), 0.001)
        stream = socket.create_connection((address, int(port)), left_s, source_address=(own_address, 0))
        streams.append(cleanup.enter_context(stream))
        stream.sendall(bytes.fromhex(token))
    return streams
