"""An object that lives in a process of its own, so that a driver that hangs or crashes can be left behind."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from math import inf
from multiprocessing import Pipe
from typing import Any

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.deadline import HEARTBEAT, SET_UP, DriverError
from gpuproof.node.protocol import NodeFault
from gpuproof.text import printable

# A process stuck inside the kernel driver ignores SIGKILL. This wait keeps a hang's finding within 15 s.
_KILL_WAIT_S = 3.0
# The driver takes seconds to clear away a sound process's contexts, and until then the next check finds the GPUs busy.
_EXIT_WAIT_S = 30.0
_OUTPUT_TAIL_BYTES = 2000


class Child:
    """`factory` is `module:Class`. The process starts at once, and makes the object at the first request."""

    def __init__(
        self, factory: str, environment: Mapping[str, str], hang_after_s: float, *, most_allowance: float = SET_UP
    ) -> None:
        self._silence_s = most_allowance * hang_after_s
        self._is_waiting = False
        self._connection, theirs = Pipe()
        try:
            # Not our own streams: NCCL logs to standard output, and a stuck child would hold a pipe or ssh open.
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            arguments = factory, theirs.fileno(), os.getpid(), hang_after_s, most_allowance
            # Unlike multiprocessing, this never imports the user's main module. In its own session, it gets no Ctrl-C.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gpuproof.node.cuda.serve", *map(str, arguments)],
                env={**environment, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            self._connection.close()
            raise UnavailableError(
                f"The process that calls the driver couldn't start: {error}. Check `ulimit -u`, and room in TMPDIR."
            ) from None
        finally:
            theirs.close()

    @property
    def is_ready(self) -> bool:
        """False once killed, or if a request was interrupted."""
        return not (self._is_waiting or self._connection.closed)

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: object) -> None:
        self._is_waiting = True
        # A child that has ended may have left its reason for `receive`.
        with contextlib.suppress(ConnectionError):
            self._connection.send((method, arguments))

    def receive(self, until_s: float = inf) -> Any:
        """TimeoutError if the monotonic clock reaches `until_s` first."""
        value: object = HEARTBEAT
        while value is HEARTBEAT:
            left_s = max(0.0, until_s - time.monotonic())
            if not self._connection.poll(min(left_s, self._silence_s)):
                if left_s < self._silence_s:
                    raise TimeoutError
                raise NodeFault("hang", [], f"The process that calls the driver froze for {self._silence_s:.0f} s.")
            try:
                value = self._connection.recv()
            except (EOFError, OSError):
                raise DriverError(self._describe_crash()) from None
        self._is_waiting = False
        if isinstance(value, UnavailableError):
            raise value
        return value

    def close(self) -> None:
        """Have the object free what it holds, if it is able to, and end the process. Raises if that fails."""
        try:
            if self.is_ready:
                self.call("close")
                self.kill(_EXIT_WAIT_S)
        finally:
            self.kill()

    def kill(self, wait_s: float = _KILL_WAIT_S) -> None:
        if self._connection.closed:
            return
        self._connection.close()
        self._output.close()
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)

    def _describe_crash(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_KILL_WAIT_S)
        status = self._process.returncode or 0
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
        last_line = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else "stopped"
        return (
            f"The process that calls the driver {cause}{f', saying: {printable(last_line)}' if last_line else ''}. "
            "Look in `dmesg` for Xid or out-of-memory lines, and run the check again."
        )
