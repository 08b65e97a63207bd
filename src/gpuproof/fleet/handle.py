"""One host's command: its input and output, its deadline, and how it is stopped."""

import time
from dataclasses import replace
from typing import Protocol

from gpuproof.fleet.ending import MAX_OUTPUT_BYTES, Ending, StopReason

# A command that was told to stop has this long to send what it measured, and then its engine as long to leave.
STOP_GRACE_S = 10.0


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


class Handle:
    """One host's command, from before it starts until after it has ended. `Session.wait` moves its bytes."""

    def __init__(self, host: str, timeout_s: float) -> None:
        self.host = host
        self.ending: Ending | None = None
        self._timeout_s = timeout_s
        self._connection: Connection | None = None
        self._early_input = bytearray()
        self._output = bytearray()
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
        if self.ending or self._stopped:
            return
        if self._connection and self._connection.poll():
            # It has just ended by itself, so it mustn't count as stopped.
            return
        self._stopped = reason
        if self._connection is None:
            self.ending = Ending(stopped=reason)
            return
        self._connection.close_input()
        self._deadline = time.monotonic() + (0 if reason == "flood" else STOP_GRACE_S)

    # Only `Session` calls the next three.

    def begin(self, connection: Connection) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + self._timeout_s
        connection.write(bytes(self._early_input))

    def advance(self) -> bool:
        """Take in what has happened, and say whether there is news."""
        assert self._connection
        ending = self._connection.poll()
        if self._started_at is None and self._connection.has_started:
            self._started_at = time.monotonic()
        output = self._connection.read()
        if output and self._stopped != "flood":
            self._output += output
        if ending:
            self.ending = replace(ending, stopped=self._stopped)
        elif time.monotonic() >= self._deadline:
            if self._stopped:
                # It has had its time to end. If it outlasts this too, it is cut again, more roughly.
                self._deadline = time.monotonic() + STOP_GRACE_S
                self._connection.cut()
            else:
                self.stop("timeout")
        elif max(len(self._output), self._connection.error_bytes) > MAX_OUTPUT_BYTES:
            self.stop("flood")
        return bool(output or ending)

    def abandon(self) -> None:
        if self._connection and not self.ending:
            self._connection.close_input()
            self._connection.cut()

    def _take(self, count: int) -> bytes:
        taken = bytes(self._output[:count])
        del self._output[:count]
        return taken
