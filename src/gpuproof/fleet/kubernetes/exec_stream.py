"""The standard streams of a command in a pod, over one WebSocket.

Each message starts with a byte that names its channel. Version 5 of this protocol, which Kubernetes has from 1.30, is
the first in which the input can be closed.
"""

import selectors
import time
from collections.abc import Sequence
from urllib.parse import urlencode

from wsproto import ConnectionType, WSConnection, events
from wsproto.connection import ConnectionState
from wsproto.utilities import RemoteProtocolError

from gpuproof.fleet.ending import KEPT_ERROR_BYTES
from gpuproof.fleet.kubernetes.api_server import ApiServer, message_in
from gpuproof.fleet.kubernetes.manifest import CONTAINER
from gpuproof.fleet.kubernetes.pod_scripts import END_MARK, END_MARK_BYTES, exec_command
from gpuproof.fleet.wire import Wire
from gpuproof.units import KIB

_PROTOCOL = "v5.channel.k8s.io"
_INPUT, _OUTPUT, _ERRORS, _OUTCOME, _CLOSE = 0, 1, 2, 3, 255
_MESSAGE_BYTES = 32 * KIB
# A soak prints nothing for minutes, and load balancers drop a connection that is idle for one.
_PING_EVERY_S = 15


class MarkedStream:
    """A stream that is known to be whole once `END_MARK` has arrived, with the command's exit status."""

    def __init__(self) -> None:
        self.status: int | None = None
        self.total_bytes = 0
        self._unread = b""

    def add(self, data: bytes) -> None:
        if self.status is not None:
            return
        self.total_bytes += len(data)
        self._unread += data
        # The mark may have begun in the piece before.
        search_from = max(0, len(self._unread) - len(data) - END_MARK_BYTES)
        if mark := END_MARK.search(self._unread, search_from):
            self.status = int(mark[1])
            self._unread = self._unread[: mark.start()]

    def read(self) -> bytes:
        """All but what may be the start of the mark."""
        end = self._unread.rfind(b"\x1e", -END_MARK_BYTES)
        if end < 0 or self.status is not None or b"\n" in self._unread[end:]:
            end = len(self._unread)
        data, self._unread = self._unread[:end], self._unread[end:]
        return data


class ExecStream:
    def __init__(
        self, server: ApiServer, pod_path: str, command: Sequence[str], selector: selectors.BaseSelector
    ) -> None:
        self.output, self.errors = MarkedStream(), MarkedStream()
        self.last_errors = b""
        self.was_accepted = False
        self._outcome = b""
        self._early_messages: list[bytes] = []
        self._channel: int | None = None
        self._next_ping = time.monotonic() + _PING_EVERY_S
        self._wire = Wire(server.connect(), selector)
        self._websocket = WSConnection(ConnectionType.CLIENT)
        query = {
            "container": CONTAINER,
            "stdin": "true",
            "stdout": "true",
            "stderr": "true",
            "command": exec_command(command),
        }
        target = f"{pod_path}/exec?{urlencode(query, doseq=True)}"
        self._send(
            events.Request("localhost", target, subprotocols=[_PROTOCOL], extra_headers=[(b"User-Agent", b"gpuproof")])
        )

    @property
    def status(self) -> int | None:
        """The command's exit status, once all that it printed has arrived."""
        return None if self.errors.status is None else self.output.status

    @property
    def is_open(self) -> bool:
        return self._wire.is_open

    @property
    def complaint(self) -> str:
        """What Kubernetes said as it refused or ended the exec."""
        return "" if b'"Success"' in self._outcome else message_in(self._outcome)

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _MESSAGE_BYTES):
            self._send_message(bytes([_INPUT]) + data[start : start + _MESSAGE_BYTES])

    def close_input(self) -> None:
        self._send_message(bytes([_CLOSE, _INPUT]))

    def close(self) -> None:
        self._wire.close()

    def advance(self) -> None:
        """Sort what has arrived into the streams."""
        if data := self._wire.read():
            try:
                self._websocket.receive_data(data)
                for event in self._websocket.events():
                    self._take(event)
            except RemoteProtocolError as error:
                self._outcome = str(error).encode()
                self.close()
            self.last_errors = (self.last_errors + self.errors.read())[-KEPT_ERROR_BYTES:]
        if self._websocket.state is ConnectionState.OPEN and time.monotonic() > self._next_ping:
            self._next_ping = time.monotonic() + _PING_EVERY_S
            self._send(events.Ping())

    def _take(self, event: events.Event) -> None:
        match event:
            case events.AcceptConnection():
                self.was_accepted = True
                while self._early_messages:
                    self._send_message(self._early_messages.pop(0))
            case events.BytesMessage():
                self._take_data(bytes(event.data))
                if event.message_finished:
                    self._channel = None
            case events.Ping() if self._websocket.state is ConnectionState.OPEN:
                self._send(event.response())
            case events.RejectData():
                self._note_outcome(event.data)
                if event.body_finished:
                    self.close()
            case events.CloseConnection() | events.RejectConnection(has_body=False):
                self.close()

    def _take_data(self, data: bytes) -> None:
        """A long message comes in pieces, of which only the first names the channel."""
        if self._channel is None and data:
            self._channel, data = data[0], data[1:]
        if self._channel == _OUTPUT:
            self.output.add(data)
        elif self._channel == _ERRORS:
            self.errors.add(data)
        elif self._channel == _OUTCOME:
            self._note_outcome(data)

    def _note_outcome(self, data: bytes) -> None:
        self._outcome = (self._outcome + data)[:KEPT_ERROR_BYTES]

    def _send_message(self, message: bytes) -> None:
        if not self.was_accepted:
            self._early_messages.append(message)
        elif self._websocket.state is ConnectionState.OPEN:
            self._send(events.BytesMessage(message))

    def _send(self, event: events.Event) -> None:
        self._wire.write(self._websocket.send(event))
