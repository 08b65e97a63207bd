"""Step `host`: the machine around the GPUs. It needs none of them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpuproof.errors import UnavailableError
from gpuproof.node.protocol import HostMachine
from gpuproof.probes.run import Progress
from gpuproof.record.host_tests import HostTest
from gpuproof.record.record import Record

DiskChoice = Path | Literal[False] | None
"""The folder to test, False to write no file, or None for the current folder if it is on a local disk."""


@dataclass
class HostRun:
    """What a step that needs no GPU works with."""

    open_host: Callable[[], HostMachine]
    record: Record
    disk: DiskChoice = None
    progress: Progress = lambda activity, share: None
    before_disk: Callable[[], None] = lambda: None
    """Starts set-up that may go on beside the disk test. The test of the memory needs every CPU to itself."""


def measure_host(run: HostRun) -> None:
    host = run.open_host()
    bus_ids = [gpu.bus_id for gpu in run.record.gpus if gpu.bus_id]
    test = HostTest(limits=host.read_limits(), routing=host.read_routing(bus_ids))
    run.record.host_tests.append(test)
    run.progress("timing the host's memory", 0.05)
    try:
        test.memory = host.time_memory()
    except UnavailableError as error:
        test.reason = str(error)
    if run.disk is not False:
        run.before_disk()
        run.progress("timing the disk", 0.35)
        test.disk = host.time_disk(run.disk)
