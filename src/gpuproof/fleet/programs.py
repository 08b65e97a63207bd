"""Engines that run one program here for each host, such as ssh."""

import os
import selectors
import signal
import socket
import subprocess
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gpuproof.errors import InputError
from gpuproof.fleet.ending import KEPT_ERROR_BYTES, Ending
from gpuproof.fleet.handle import Connection
from gpuproof.fleet.session import Connect, Engine
from gpuproof.fleet.wire import Wire


class ProgramEngine(Engine):
    @abstractmethod
    def command(self, host: str, remote: Sequence[str], timeout_s: float) -> list[str]:
        """What to run here so that `remote` runs on `host`, with the same standard streams."""

    def explain(self, status: int, errors: bytes) -> str | None:
        """What went wrong, if it was the program itself that gave up."""
        return None

    @contextmanager
    def connector(self, hosts: Sequence[str], timeout_s: float, selector: selectors.BaseSelector) -> Iterator[Connect]:
        with TemporaryDirectory(prefix="gpuproof-fleet-") as folder:

            def connect(host: str, remote: Sequence[str]) -> Connection:
                command = self.command(host, remote, timeout_s)
                return _Program(command, Path(folder) / f"{host}.err", selector, self.explain)

            yield connect


class _Program:
    """One socket is its input and output, and a file takes its errors, so that a host costs one descriptor."""

    has_started = True

    def __init__(
        self,
        command: Sequence[str],
        error_file: Path,
        selector: selectors.BaseSelector,
        explain: Callable[[int, bytes], str | None],
    ) -> None:
        self._error_file = error_file
        self._explain = explain
        # Ask first, since srun then cancels its job.
        self._signals = deque([signal.SIGTERM, signal.SIGKILL])
        try:
            ours, theirs = socket.socketpair()
            with theirs, error_file.open("wb") as errors:
                # In its own session it can't prompt for a password, and Ctrl-C doesn't cut its connection.
                self._process = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=errors, start_new_session=True
                )
        except OSError as error:
            raise InputError(f"Can't start {command[0]}: {error.strerror}. Take fewer nodes at once.") from error
        self._wire = Wire(ours, selector)

    @property
    def error_bytes(self) -> int:
        return self._error_file.stat().st_size

    def write(self, data: bytes) -> None:
        self._wire.write(data)

    def read(self) -> bytes:
        return self._wire.read()

    def close_input(self) -> None:
        self._wire.end_writing()

    def cut(self) -> None:
        if self._signals and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, self._signals.popleft())

    def poll(self) -> Ending | None:
        status = self._process.poll()
        if status is None:
            return None
        # A program that it left behind may hold the socket open, so the end of the output isn't waited for.
        self._wire.drain_and_close()
        with self._error_file.open("rb") as stream:
            stream.seek(max(0, self.error_bytes - KEPT_ERROR_BYTES))
            errors = stream.read(KEPT_ERROR_BYTES)
        return Ending(status, errors, self._explain(status, errors))
