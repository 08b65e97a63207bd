"""Runs tests in a fork of this process, which has imported all that is slow to import and that no mutant changes."""

import gc
import importlib
import multiprocessing
import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from mutating.mutants import Mutant
from mutating.recording import file_of

_WARM_MODULES = ("numpy", "pydantic", "hypothesis.strategies", "typer", "rich.console", "rich.table", "jinja2")
_WARM_PACKAGES = ("record", "catalog")
_MEMORY_BYTES = 6 * 2**30
_WALL_S_FOR_CPU_S = 40


@dataclass(frozen=True)
class Result:
    finished: bool
    failed: str | None = None
    """The first test that failed, or the file that couldn't be collected."""


def warm_up() -> None:
    modules = [path for package in _WARM_PACKAGES for path in Path("src/gpuproof", package).glob("[a-z]*.py")]
    for name in [*_WARM_MODULES, *(".".join(path.with_suffix("").parts[1:]) for path in modules)]:
        importlib.import_module(name)
    gc.freeze()


@contextmanager
def applied(mutant: Mutant) -> Iterator[None]:
    path = Path(mutant.path)
    original = path.read_text()
    _rewrite(path, mutant.source)
    try:
        yield
    finally:
        _rewrite(path, original)


def _rewrite(path: Path, source: str) -> None:
    """Python would trust its compiled copy after a change of the same size within the same second."""
    path.write_text(source)
    Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)


def run_tests(tests: list[str], limit_cpu_s: int) -> Result:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_run_in_child, args=(tests, limit_cpu_s, sender))
    child.start()
    sender.close()
    try:
        if receiver.poll(limit_cpu_s * _WALL_S_FOR_CPU_S):
            return receiver.recv()
    except EOFError:
        pass
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()
    return Result(finished=False)


def _run_in_child(tests: list[str], limit_cpu_s: int, sender: Connection) -> None:
    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_CPU, (limit_cpu_s, limit_cpu_s))
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
    # Collecting costs more than most tests, so it grows only while the mutant lives.
    done, batch = 0, 4
    while done < len(tests):
        chosen = _Chosen(tests[done : done + batch], sender)
        files = dict.fromkeys(map(file_of, chosen.tests))
        options = [
            "-q",
            "-x",
            "--tb=no",
            "--disable-plugin-autoload",
            "-p",
            "no:cacheprovider",
            f"--basetemp={Path.cwd()}-tmp",
        ]
        status = pytest.main([*options, *files], plugins=[chosen])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            # A conftest.py that can't be imported is reported to no plugin.
            sender.send(Result(finished=True, failed=chosen.tests[0]))
            return
        done, batch = done + batch, batch * 6
    sender.send(Result(finished=True))


@dataclass(eq=False)
class _Chosen:
    tests: list[str]
    sender: Connection

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Files stay together, since their fixtures would be made again each time."""
        place = {test: number for number, test in enumerate(self.tests)}
        files = list(dict.fromkeys(map(file_of, self.tests)))
        chosen = [item for item in items if item.nodeid in place]
        items[:] = sorted(chosen, key=lambda item: (files.index(file_of(item.nodeid)), place[item.nodeid]))

    def pytest_runtest_logreport(self, report) -> None:
        if report.failed:
            self.sender.send(Result(finished=True, failed=report.nodeid))

    pytest_collectreport = pytest_runtest_logreport
