"""Queueing work on a GPU, and waiting for it without blocking in the driver."""

import ctypes
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gpuproof.node.cuda.deadline import SET_UP, DriverError, patience
from gpuproof.node.cuda.device import Device
from gpuproof.node.cuda.driver import FAILURE_ADVICE, cu
from gpuproof.node.cuda.kernels import BLOCK_THREADS, Pattern, Tally
from gpuproof.node.protocol import NodeFault
from gpuproof.text import name_gpus

# Under the few seconds after which a display's watchdog ends a kernel.
GATE_TIMEOUT_S = 1.0
# A multiprocessor holds 2, 3 or 4 blocks, so each wave of this many is full, as the memory's bandwidth needs.
_BLOCKS_PER_MULTIPROCESSOR = 12
# A wait sleeps for this share of the time since the last progress, so it ends promptly and long work costs no CPU.
_SLEEP_SHARE, _LONGEST_SLEEP_S = 0.05, 0.005

Event = Any


class Stream:
    """Work that runs in order. Its kernels go ahead of a running load's, unless it is `in_background`."""

    def __init__(self, device: Device, *, in_background: bool = False) -> None:
        self.device = device
        lowest, highest = device.call(cu.cuCtxGetStreamPriorityRange)
        flags, priority = int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING), lowest if in_background else highest
        self.handle = device.own(
            cu.cuStreamDestroy, device.call(cu.cuStreamCreateWithPriority, flags, priority, allowance=SET_UP)
        )
        self._tally, self._mirror = device.take_tally()
        self._events: list[Event] = []
        self._end = self._new_event()
        self.pending: deque[Event] = deque()
        """The events that were recorded, and not yet seen to have passed."""

    def events(self, count: int) -> list[Event]:
        """The stream's first `count` events, which every caller uses again."""
        self._events += [self._new_event() for _ in range(count - len(self._events))]
        return self._events[:count]

    def record(self, event: Event) -> None:
        self.device.call(cu.cuEventRecord, event, self.handle)
        self.pending.append(event)

    def record_end(self) -> None:
        self.record(self._end)

    def follow(self, event: Event) -> None:
        self.device.call(cu.cuStreamWaitEvent, self.handle, event, 0)

    def seconds_between(self, start: Event, end: Event) -> float:
        return float(self.device.call(cu.cuEventElapsedTime, start, end)) / 1000

    def copy(self, dst: int, src: int, size_bytes: int, allowance: float = 1.0) -> None:
        self.device.call(cu.cuMemcpyAsync, dst, src, size_bytes, self.handle, allowance=allowance)

    def launch(self, kernel: str, *arguments: int, blocks: int = 0, threads: int = BLOCK_THREADS) -> None:
        blocks = blocks or _BLOCKS_PER_MULTIPROCESSOR * self.device.multiprocessors
        parameters = arguments, (ctypes.c_uint64,) * len(arguments)
        function = self.device.functions[kernel]
        self.device.call(cu.cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 0, self.handle, parameters, 0)

    def pass_gate(self, ticket: int) -> None:
        """Hold later work until the GPU's gate shows `ticket`, or for `GATE_TIMEOUT_S`."""
        gate = ctypes.addressof(self.device.gate)
        self.launch("wait_at_gate", gate, ticket, int(GATE_TIMEOUT_S * 1e9), blocks=1, threads=1)

    def fill(self, address: int, size_bytes: int, pattern: Pattern) -> None:
        self.launch("fill", address, size_bytes, *pattern.arguments)

    def check(self, address: int, size_bytes: int, pattern: Pattern, base: int = 0) -> None:
        self.add_to_tally("check", address, size_bytes, *pattern.arguments, base)

    def clear_tally(self) -> None:
        ctypes.memset(self._mirror, 0, ctypes.sizeof(Tally))
        self.device.call(cu.cuMemsetD8Async, self._tally, 0, ctypes.sizeof(Tally), self.handle)

    def add_to_tally(self, kernel: str, *arguments: int) -> None:
        self.launch(kernel, *arguments, self._tally)

    def fetch_tally(self) -> None:
        """By a kernel: a copy engine would make it wait for other streams' large copies, and so stall a load."""
        self.launch("copy", self._mirror, self._tally, ctypes.sizeof(Tally), blocks=1)

    def read_tally(self, checked_bytes: int) -> Tally:
        """The tally as last fetched. Checks that didn't run must not pass for checks that found nothing."""
        tally = Tally.from_buffer_copy(Tally.from_address(self._mirror))
        if tally.checked_bytes < checked_bytes:
            raise DriverError(
                f"The kernel that verifies data on GPU {self.device.index} gave no result. {FAILURE_ADVICE}"
            )
        return tally

    def advance(self, leave: int = 0) -> bool:
        """Drop the pending events that have passed, but for the last `leave`. True if there were any."""
        before = len(self.pending)
        while len(self.pending) > leave and self.device.call(
            cu.cuEventQuery, self.pending[0], accept="CUDA_ERROR_NOT_READY"
        ):
            self.pending.popleft()
        return len(self.pending) < before

    def _new_event(self) -> Event:
        return self.device.own(cu.cuEventDestroy, self.device.call(cu.cuEventCreate, 0))


class Stalled(NodeFault):
    """Work on these streams made no progress."""

    def __init__(self, streams: Collection[Stream], activity: str, waited_s: float) -> None:
        self.streams, self._activity, self._waited_s = streams, activity, waited_s
        gpus = {stream.device.index for stream in streams}
        super().__init__("hang", list(gpus), self.describe(f"on {name_gpus(gpus)}"))

    def describe(self, where: str) -> str:
        return f"{self._activity} {where} made no progress for {self._waited_s:.0f} s."

    def __reduce__(self) -> tuple[type[NodeFault], tuple[object, ...]]:
        return NodeFault, self.args


@contextmanager
def held(streams: Collection[Stream]) -> Iterator[None]:
    """What is queued on the streams inside the block starts when it ends, so the time to queue it isn't measured."""
    tickets = {stream.device: stream.device.gate.value + 1 for stream in streams}
    for stream in streams:
        stream.pass_gate(tickets[stream.device])
    yield
    for device, ticket in tickets.items():
        device.gate.value = ticket


def finish(
    streams: Iterable[Stream],
    activity: str,
    allowance: float = 1.0,
    *,
    while_waiting: Callable[[], None] = lambda: None,
) -> None:
    """Wait for all that is queued."""
    distinct = dict.fromkeys(streams, 0)
    for stream in distinct:
        stream.record_end()
    wait(distinct, activity, allowance, while_waiting=while_waiting)


def wait(
    leave: dict[Stream, int],
    activity: str,
    allowance: float = 1.0,
    *,
    promptly: bool = True,
    while_waiting: Callable[[], None] = lambda: None,
) -> None:
    """Wait until each stream has only so many pending events. It is a hang if none of them passes for too long."""
    progress_s = time.monotonic()
    while True:
        waited_s = time.monotonic() - progress_s
        if [stream for stream, count in leave.items() if stream.advance(count)]:
            progress_s, waited_s = time.monotonic(), 0.0
        stuck = [stream for stream, count in leave.items() if len(stream.pending) > count]
        if not stuck:
            return
        while_waiting()
        if waited_s > allowance * patience.hang_after_s:
            raise Stalled(stuck, activity, waited_s)
        time.sleep(min(_SLEEP_SHARE * waited_s, _LONGEST_SLEEP_S) if promptly else _LONGEST_SLEEP_S)
