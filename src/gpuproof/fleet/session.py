"""Run one command on each host and talk to all of them from one thread, whatever the engine.

with engine.start(hosts, argv_of_host, timeout_s) as session:
    session.handles["gpu1"].write(b"a request\\n")
    while not session.has_ended:
        for handle in session.wait(1.0):
            print(handle.read_lines(), handle.ending and handle.explain())
"""

import selectors
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import ClassVar, Protocol

from gpuproof.errors import InputError
from gpuproof.fleet.ending import KEPT_ERROR_BYTES, MAX_OUTPUT_BYTES, Ending, StopReason
from gpuproof.fleet.wire import move_bytes

# One host starts in each tick. A jump host's sshd drops connections when more than ten are logging in.
TICK_S = 0.05
# A command that was told to stop has this long to send what it measured, and then its engine as long to leave.
STOP_GRACE_S = 10.0
# Each running host takes one open file. These are for the rest of the process.
_SPARE_FILES = 48


class Connection(Protocol):
    """An engine's way to one host's command. No method waits for the host."""

    @property
    def has_started(self) -> bool: ...

    @property
    def error_bytes(self) -> int:
        """How much has been printed to the standard error."""

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes: ...

    def close_input(self) -> None: ...

    def cut(self) -> None:
        """End it without waiting for the command. A second call is rougher than the first."""

    def poll(self) -> Ending | None:
        """Move on, and give the ending from the time that all output can be read."""


Connect = Callable[[str, Sequence[str]], Connection]


class Handle:
    """One host's command, from before it starts until after it has ended. `Session.wait` moves its bytes."""

    def __init__(self, host: str, timeout_s: float) -> None:
        self.host = host
        self.ending: Ending | None = None
        self._timeout_s = timeout_s
        self._connection: Connection | None = None
        self._early_input = bytearray()
        self._output = bytearray()
        self._last_output = b""
        self._stopped: StopReason | None = None
        self._started_at: float | None = None
        self._deadline = float("inf")

    @property
    def running_for_s(self) -> float:
        """0 while it waits for its turn, or for its pod. ssh's login and Slurm's queue count as running."""
        return 0.0 if self._started_at is None else time.monotonic() - self._started_at

    def write(self, data: bytes) -> None:
        """Add to its standard input. It is kept until the command starts, and dropped once it has been stopped."""
        if self.ending or self._stopped:
            return
        if self._connection:
            self._connection.write(data)
        else:
            self._early_input += data

    def read(self) -> bytes:
        """The standard output that has arrived since the last call."""
        return self._take(len(self._output))

    def read_lines(self) -> list[bytes]:
        """The whole lines that have arrived since the last call, without their ends. Login scripts print some too."""
        return self._take(self._output.rfind(b"\n") + 1).splitlines()

    def stop(self, reason: StopReason = "finished") -> None:
        """Close its standard input. If it hasn't ended after `STOP_GRACE_S`, its connection is cut."""
        if self.ending or self._stopped or (self._connection and self._connection.poll()):
            return
        self._stopped = reason
        if self._connection is None:
            self.ending = Ending(stopped=reason)
            return
        self._connection.close_input()
        self._deadline = time.monotonic() + (0 if reason == "flood" else STOP_GRACE_S)

    def explain(self) -> str | None:
        """Why it ended or never started, with its last words. None until then."""
        return self.ending.explain(self.host, output=self._last_output) if self.ending else None

    def _take(self, count: int) -> bytes:
        taken = bytes(self._output[:count])
        del self._output[:count]
        return taken

    def _begin(self, connection: Connection) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + self._timeout_s
        connection.write(bytes(self._early_input))

    def _advance(self) -> bool:
        """Take in what has happened, and say whether there is news."""
        assert self._connection
        ending = self._connection.poll()
        if self._started_at is None and self._connection.has_started:
            self._started_at = time.monotonic()
        output = self._connection.read()
        if output and self._stopped != "flood":
            self._output += output
            self._last_output = (self._last_output + output[-KEPT_ERROR_BYTES:])[-KEPT_ERROR_BYTES:]
        if ending:
            self.ending = replace(ending, stopped=self._stopped)
        elif time.monotonic() >= self._deadline:
            if self._stopped:
                self._deadline = time.monotonic() + STOP_GRACE_S
                self._connection.cut()
            self.stop("timeout")
        elif max(len(self._output), self._connection.error_bytes) > MAX_OUTPUT_BYTES:
            self.stop("flood")
        return bool(output or ending)

    def _abandon(self) -> None:
        if self._connection and not self.ending:
            self._connection.close_input()
            self._connection.cut()


class Session:
    """The commands of one run. Hosts start, bytes move and deadlines pass only inside `wait`."""

    def __init__(
        self,
        handles: Sequence[Handle],
        connect: Callable[[str], Connection],
        selector: selectors.BaseSelector,
        at_once: int,
    ) -> None:
        self.handles = {handle.host: handle for handle in handles}
        self._connect = connect
        self._selector = selector
        self._at_once = at_once
        self._waiting = deque(handles)
        self._running: list[Handle] = []
        self._next_start = 0.0

    @property
    def has_ended(self) -> bool:
        return not self._running and all(handle.ending for handle in self._waiting)

    def wait(self, timeout_s: float) -> list[Handle]:
        """The handles that have new output or have just ended, as soon as there are any. Empty if time runs out."""
        deadline = time.monotonic() + timeout_s
        while True:
            self._start_next()
            move_bytes(self._selector, max(0.0, min(TICK_S, deadline - time.monotonic())))
            news = [handle for handle in self._running if not handle.ending and handle._advance()]
            self._running = [handle for handle in self._running if not handle.ending]
            if news or self.has_ended or time.monotonic() >= deadline:
                return news

    def stop(self, reason: StopReason = "finished") -> None:
        """Start no more hosts, and stop those that run."""
        for handle in self.handles.values():
            handle.stop(reason)

    def _start_next(self) -> None:
        while self._waiting and self._waiting[0].ending:
            self._waiting.popleft()
        if self._waiting and len(self._running) < self._at_once and time.monotonic() >= self._next_start:
            self._next_start = time.monotonic() + TICK_S
            handle = self._waiting.popleft()
            handle._begin(self._connect(handle.host))
            self._running.append(handle)


class Engine(ABC):
    """Starts commands on other nodes, with the user's own configuration."""

    needs: ClassVar[tuple[str, ...]]
    """The programs that it runs."""
    commands_know_their_host: ClassVar[bool] = True
    """Whether the host name that a command finds is its node's."""

    @contextmanager
    def start(
        self,
        hosts: Sequence[str],
        argv_of_host: Callable[[str], Sequence[str]],
        timeout_s: float,
        *,
        parallel: int | None = None,
    ) -> Iterator[Session]:
        """Run a command on each host, on all at once unless `parallel` limits them, and each for at most `timeout_s`.

        A command must end when its standard input closes. Leaving the block stops them all and waits for that;
        leaving it by an error cuts their connections at once.
        """
        at_once = min(len(hosts), parallel or len(hosts))
        _allow_open_files(at_once)
        handles = [Handle(host, timeout_s) for host in hosts]
        with selectors.DefaultSelector() as selector, self.connector(hosts, timeout_s, selector) as connect:
            session = Session(handles, lambda host: connect(host, argv_of_host(host)), selector, at_once)
            try:
                yield session
                session.stop()
                while not session.has_ended:
                    session.wait(STOP_GRACE_S)
            finally:
                for handle in handles:
                    handle._abandon()

    @abstractmethod
    def connector(
        self, hosts: Sequence[str], timeout_s: float, selector: selectors.BaseSelector
    ) -> AbstractContextManager[Connect]:
        """Prepare a run on these hosts, give the function that connects to one, and clean up afterwards."""


def _allow_open_files(hosts: int) -> None:
    # Windows lacks it, and only simulates a network.
    import resource

    needed = hosts + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or needed <= soft:
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{hosts:,} nodes at once need {needed:,} open files, which is more than this process may have. "
            "Raise the hard limit (ulimit -Hn), or take fewer nodes at once."
        ) from error
