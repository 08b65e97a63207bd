"""Keeping one GPU at full power with matrix products, and checking every one."""

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import c_void_p
from dataclasses import replace
from itertools import cycle
from math import ceil

from gpuproof.node.cuda.deadline import SET_UP
from gpuproof.node.cuda.device import Scratch
from gpuproof.node.cuda.kernels import OPERAND_BITS, Pattern
from gpuproof.node.cuda.libraries import Cublas, Factors
from gpuproof.node.cuda.memory import too_little_memory
from gpuproof.node.cuda.stream import Event, Stream, finish, wait
from gpuproof.node.data_types import load_type
from gpuproof.node.protocol import LoadProgress

_VALUE_BYTES = 2
# The largest that fits. Older parts are slow enough that the smaller keeps them full, and their progress visible.
_SIDES = {"BF16": (8192, 4096), "FP16": (4096,)}
# Products are timed and checked in batches, so that the check is a few percent of the time, and none of the rate.
_BATCH = 8
# The queue outlasts any stall of this thread, and stays under the driver's limit of about 1,000 launches.
_QUEUED_S, _FEWEST_BATCHES, _MOST_BATCHES = 0.2, 2, 32
_ACTIVITY = "Matrix products"


class Load:
    """Runs on a thread of its own, and can be started again once stopped."""

    def __init__(self, cublas: Cublas, stream: Stream, handle: c_void_p) -> None:
        self._cublas, self._stream, self._handle = cublas, stream, handle
        # Made now, since the load's thread may start while a copy waits behind a gate.
        self._events = self._stream.events(3 * _MOST_BATCHES)
        self._data_type = load_type(stream.device.compute_capability)
        self._memory = Scratch()
        self._stopping = threading.Event()
        self._running: Future[None] | None = None
        self._progress = LoadProgress(self._data_type, 0, 0.0, 0.0, 0)
        self._side = self._matrix_bytes = self._address = 0

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def prepare(self) -> None:
        """Make the operands and the reference product, which the later ones must equal bit for bit."""
        stream = self._stream
        self._allocate()
        stream.fill(self._address, 2 * self._matrix_bytes, Pattern.fresh(*OPERAND_BITS[self._data_type]))
        # What an earlier load left here must not pass for products.
        stream.fill(self._matrix(2), (1 + _BATCH) * self._matrix_bytes, Pattern.fresh())
        stream.clear_tally()
        self._multiply(self._matrix(2), SET_UP)
        # A unit that always errs in the same way would agree with itself.
        is_bf16 = self._data_type == "BF16"
        stream.add_to_tally("audit_product", *map(self._matrix, range(3)), self._side, int(is_bf16))
        stream.fetch_tally()
        finish([stream], _ACTIVITY)
        self._progress = LoadProgress(self._data_type, 0, 0.0, 0.0, stream.read_tally(self._matrix_bytes).wrong)

    def start(self) -> None:
        self._stopping.clear()
        pool = ThreadPoolExecutor(1)
        self._running = pool.submit(self._run)
        pool.shutdown(wait=False)

    def read(self) -> LoadProgress:
        if self._running and self._running.done():
            self._running.result()
        return self._progress

    def pause(self) -> None:
        """Let the queued products finish. The operands and the totals stay, so that `start` carries on."""
        self._stopping.set()
        if self._running:
            self._running.result()
        self._running = None

    def stop(self) -> None:
        self.pause()
        self._memory.close()

    def _allocate(self) -> None:
        device = self._stream.device
        for side in _SIDES[self._data_type]:
            self._side, self._matrix_bytes = side, side**2 * _VALUE_BYTES
            size_bytes = (3 + _BATCH) * self._matrix_bytes
            if size_bytes <= device.usable_bytes() and (address := device.allocate(size_bytes, self._memory)):
                self._address = address
                return
        raise too_little_memory(device, "multiply matrices")

    def _matrix(self, number: int) -> int:
        """The address of A, B, the reference, and then of each product of a batch."""
        return self._address + number * self._matrix_bytes

    def _multiply(self, product: int, allowance: float = 1.0) -> None:
        self._stream.device.enter()
        factors = Factors(self._data_type, self._matrix(0), self._matrix(1), self._side, depth=self._side)
        self._cublas.multiply(self._handle, factors, product, allowance=allowance)

    def _run(self) -> None:
        events = cycle(self._events)
        queued: deque[tuple[Event, Event]] = deque()
        depth = _FEWEST_BATCHES
        while queued or not self._stopping.is_set():
            while len(queued) < depth and not self._stopping.is_set():
                queued.append((next(events), next(events)))
                self._queue_batch(*queued[-1], next(events))
            if queued:
                start, end = queued.popleft()
                wait({self._stream: 3 * len(queued)}, _ACTIVITY, promptly=False)
                batch_s = self._stream.seconds_between(start, end)
                self._count_batch(batch_s)
                depth = min(_MOST_BATCHES, max(_FEWEST_BATCHES, ceil(_QUEUED_S / max(batch_s, 1e-6))))

    def _queue_batch(self, start: Event, end: Event, checked: Event) -> None:
        stream = self._stream
        stream.record(start)
        for number in range(_BATCH):
            self._multiply(self._matrix(3 + number))
        stream.record(end)
        batch, reference = self._matrix(3), self._matrix(2)
        stream.add_to_tally("check_products", batch, reference, self._matrix_bytes, _BATCH, 8 * _VALUE_BYTES)
        stream.fetch_tally()
        stream.record(checked)

    def _count_batch(self, batch_s: float) -> None:
        products = self._progress.products + _BATCH
        self._progress = replace(
            self._progress,
            products=products,
            flop=2.0 * self._side**3 * products,
            busy_s=self._progress.busy_s + batch_s,
            wrong_values=self._stream.read_tally((1 + products) * self._matrix_bytes).wrong,
        )
