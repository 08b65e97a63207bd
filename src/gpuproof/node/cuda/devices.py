"""The GPUs that have been asked to work, and their access to each other."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import permutations
from typing import Any

from gpuproof.node.cuda.deadline import SET_UP, DriverError
from gpuproof.node.cuda.device import Device, for_each, retain_context
from gpuproof.node.cuda.driver import call, cu
from gpuproof.node.cuda.stream import Stream, finish

_Pair = tuple[int, int]


class Devices:
    def __init__(self, ordinals: dict[int, int], before_unmapping: Callable[[], None]) -> None:
        """`before_unmapping` must end whatever else relies on peer access."""
        self._ordinals, self._before_unmapping = ordinals, before_unmapping
        self._devices: dict[int, Device] = {}
        self._started: dict[int, Future[Any]] = {}
        self._streams: dict[int, list[Stream]] = {}
        self._mapped: set[_Pair] = set()

    def __getitem__(self, gpu: int) -> Device:
        return self._devices[gpu]

    def start_contexts(self, gpus: Iterable[int]) -> None:
        """Have them made in the background. `open` waits for them, and raises their errors."""
        # The driver makes one at a time anyway, and one thread leaves the other CPUs to the test that runs meanwhile.
        pool = ThreadPoolExecutor(1)
        for gpu in gpus:
            if gpu not in self._devices and gpu not in self._started:
                self._started[gpu] = pool.submit(retain_context, gpu, self._ordinals[gpu])
        pool.shutdown(wait=False)

    def open(self, gpus: Iterable[int]) -> None:
        """Make the contexts that don't exist yet."""
        for_each([gpu for gpu in gpus if gpu not in self._devices], self._open)

    def stream(self, gpu: int, number: int = 0) -> Stream:
        streams = self._streams[gpu]
        while len(streams) <= number:
            streams.append(Stream(self._devices[gpu]))
        return streams[number]

    def connect(self, pairs: Collection[_Pair]) -> None:
        """Give the first of each pair access to the second, and the reverse where that is possible."""
        try:
            self._connect(pairs)
        except DriverError as error:
            # Without NVSwitch a GPU has at most 8 peers at a time.
            if error.code != "CUDA_ERROR_TOO_MANY_PEERS":
                raise
            # NCCL's count too, and outlive its communicators.
            self._mapped.update(permutations(self._devices, 2))
            self.disconnect()
            self._connect(pairs)

    def disconnect(self) -> None:
        self._before_unmapping()
        while self._mapped:
            gpu, peer = self._mapped.pop()
            accept = "CUDA_ERROR_PEER_ACCESS_NOT_ENABLED"
            self[gpu].call(cu.cuCtxDisablePeerAccess, self[peer].context, allowance=SET_UP, accept=accept)

    def close(self) -> None:
        """Contexts that were started and never opened, as after Ctrl-C, end with the process."""
        for_each(self._devices, lambda gpu: self._devices[gpu].close())

    def _open(self, gpu: int) -> None:
        ordinal, started = self._ordinals[gpu], self._started.pop(gpu, None)
        context = started.result() if started else retain_context(gpu, ordinal)
        device = self._devices[gpu] = Device(gpu, ordinal, context)
        stream = Stream(device)
        self._streams[gpu] = [stream]
        # A kernel's first launch may load it, which waits for the GPU and so mustn't happen behind a gate.
        stream.launch("copy", 0, 0, 0)
        stream.pass_gate(0)
        finish([stream], "The first kernel", SET_UP)

    def _connect(self, pairs: Collection[_Pair]) -> None:
        for gpu, peer in pairs:
            self._map(gpu, peer)
            # As in nvbandwidth. The driver may otherwise stage an engine's copy through the host.
            if (peer, gpu) not in self._mapped and can_access(self[peer].ordinal, self[gpu].ordinal):
                self._map(peer, gpu)

    def _map(self, gpu: int, peer: int) -> None:
        if (gpu, peer) not in self._mapped:
            # NCCL enables access for itself.
            accept = "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED"
            self[gpu].call(cu.cuCtxEnablePeerAccess, self[peer].context, 0, allowance=SET_UP, accept=accept)
            self._mapped.add((gpu, peer))


def can_access(ordinal: int, peer_ordinal: int) -> bool:
    handles = call(cu.cuDeviceGet, ordinal), call(cu.cuDeviceGet, peer_ordinal)
    return bool(call(cu.cuDeviceCanAccessPeer, *handles, allowance=SET_UP))
