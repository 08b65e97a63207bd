"""Sockets that one thread reads and writes without ever blocking."""

import selectors
import socket
from contextlib import suppress

from gpuproof.units import MIB


class Wire:
    """A socket with a buffer each way. `move_bytes` fills and drains the buffers of all a selector's wires."""

    def __init__(self, connected: socket.socket, selector: selectors.BaseSelector) -> None:
        connected.setblocking(False)
        self._socket = connected
        self._selector = selector
        self._received = bytearray()
        self._unsent = bytearray()
        self._is_writable = True
        self.is_open = True
        selector.register(connected, selectors.EVENT_READ, self)

    def write(self, data: bytes) -> None:
        if self._is_writable:
            self._unsent += data
            self.send_some()

    def read(self) -> bytes:
        """What has arrived since the last call."""
        data, self._received = self._received, bytearray()
        return bytes(data)

    def end_writing(self) -> None:
        """The other end reads what was written, and then the end of its input."""
        if self._is_writable:
            self._is_writable = False
            self.send_some()

    def drain_and_close(self) -> None:
        """Take what has been sent so far, without waiting for the other end to close."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)
        while self.is_open and self.receive_some():
            pass
        self.close()

    def close(self) -> None:
        if self.is_open:
            self.is_open = self._is_writable = False
            self._selector.unregister(self._socket)
            self._socket.close()

    def receive_some(self) -> bool:
        """Whether anything came."""
        try:
            data = self._socket.recv(MIB)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._received += data
        if not data:
            self.close()
        return bool(data)

    def send_some(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # The other end has gone, which reading will show.
            self._unsent.clear()
        if not self._unsent and not self._is_writable:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)
        self._selector.modify(self._socket, events, self)


def move_bytes(selector: selectors.BaseSelector, timeout_s: float) -> None:
    """Wait until any wire is ready, and serve all that are."""
    for key, events in selector.select(timeout_s):
        if events & selectors.EVENT_WRITE:
            key.data.send_some()
        if events & selectors.EVENT_READ:
            key.data.receive_some()
