"""The transport `tcp`: one endpoint, on one network interface."""

import hashlib
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from time import monotonic

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.host import read_system_file
from gpuproof.node.cuda.ports import read_ports
from gpuproof.node.network.tcp_flow import Exchange, Timing
from gpuproof.node.network.tcp_interface import choose_interface
from gpuproof.node.network.tcp_meeting import Listener, open_streams
from gpuproof.record.meetings import Meeting, Outcome
from gpuproof.record.network import Endpoint, NetworkNode
from gpuproof.record.ports import Port, ports_since

_RAIL = 0


class TcpTransport:
    """With one endpoint, it has at most one meeting in a round."""

    def __init__(self, interface: str | None, timing: Timing | None = None) -> None:
        self._interface = choose_interface(interface)
        self._timing = timing or Timing()
        self.connect_deadline_s = self._timing.patience_s
        self.run_deadline_s = self._timing.longest_s
        self._first_look: tuple[list[Port], float] | None = None
        self._first_counted_bytes = self._interface.sent_bytes()
        self._sent_bytes = 0
        self._sockets = ExitStack()
        self._listener: Listener | None = None
        self._streams: tuple[list[socket.socket], list[socket.socket]] | None = None
        self._failure: str | None = None

    def look(self) -> NetworkNode:
        ports = read_ports([]) or []
        if self._first_look is None:
            self._first_look = ports, monotonic()
        else:
            first_ports, first_look_at = self._first_look
            ports = ports_since(first_ports, ports, monotonic() - first_look_at)
        endpoint = Endpoint(name=self._interface.name, rail=_RAIL, gbit_s=self._interface.gbit_s())
        endpoint.sent_bytes = self._sent_bytes
        before, now = self._first_counted_bytes, self._interface.sent_bytes()
        # A counter that stands at 0 is a sandbox's, and one that has fallen was reset.
        if before is not None and now and now >= before:
            endpoint.counted_bytes = now - before
        return NetworkNode(name="", identity=self._identity(), ports=ports, endpoints=[endpoint])

    def offer(self, meetings: Sequence[Meeting]) -> list[str]:
        self.close()
        if not meetings:
            return []
        try:
            self._listener = Listener(self._interface.address)
        except OSError as error:
            name = self._interface.name
            raise UnavailableError(
                f"Can't listen on {name}: {os.strerror(error.errno or 0)}. Check `ip addr`."
            ) from None
        self._sockets.callback(self._listener.close)
        return [self._listener.rendezvous_id]

    def connect(self, meetings: Sequence[Meeting]) -> None:
        if not meetings or self._listener is None:
            self.close()
            return
        deadline = monotonic() + self.connect_deadline_s
        try:
            outgoing = open_streams(meetings[0].next_rendezvous_id, self._interface.address, deadline, self._sockets)
            self._streams = outgoing, self._listener.accept_streams(deadline, self._sockets)
        except OSError as error:
            self.close()
            self._failure = f"No TCP connection: {error.strerror or error}. Check the route, and any firewall."

    def run(self) -> list[Outcome]:
        try:
            if self._streams is None:
                return [Outcome(rail=_RAIL, failure="error", detail=self._failure)] if self._failure else []
            exchange = Exchange(*self._streams, self._timing)
            outcome = exchange.run(_RAIL)
            self._sent_bytes += exchange.sent_bytes
            return [outcome]
        finally:
            self.close()

    def close(self) -> None:
        self._sockets.close()
        self._listener = self._streams = self._failure = None

    def _identity(self) -> str | None:
        """Of the network stack. The address tells apart machines that were cloned from one running snapshot."""
        boot_id = read_system_file("/proc/sys/kernel/random/boot_id")
        try:
            namespace = Path("/proc/self/ns/net").readlink()
        except OSError:
            return None
        facts = f"{boot_id} {namespace} {self._interface.address}"
        return hashlib.sha256(facts.encode()).hexdigest()[:16] if boot_id else None
