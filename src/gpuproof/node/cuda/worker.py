"""All the CUDA work of a node. It lives in a child process, and ends with it after any hang or driver error."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ctypes import c_void_p
from functools import cached_property
from math import inf
from uuid import UUID

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda import copies, memory
from gpuproof.node.cuda.arithmetic import Arithmetic
from gpuproof.node.cuda.buffers import Buffers
from gpuproof.node.cuda.collectives import Collectives
from gpuproof.node.cuda.deadline import DriverError
from gpuproof.node.cuda.device import attribute, compute_capability, for_each
from gpuproof.node.cuda.devices import Devices, can_access
from gpuproof.node.cuda.driver import BINDINGS_VERSION, call, cu, start_cuda
from gpuproof.node.cuda.libraries import Cublas, Nccl
from gpuproof.node.cuda.load import Load
from gpuproof.node.cuda.sensors import NvmlSensors
from gpuproof.node.cuda.stream import Stream
from gpuproof.node.cuda.visible import Offer, match
from gpuproof.node.linux import allowances
from gpuproof.node.protocol import (
    CollectiveTimes,
    Copy,
    CopyRound,
    LoadProgress,
    MemoryScan,
    MemoryTimes,
    NodeFault,
    Operation,
    ProductCheck,
    Reservation,
)
from gpuproof.record.base import End
from gpuproof.record.inventory import Gpu

_NAME_BYTES = 256


class Worker:
    def __init__(self) -> None:
        start_cuda()
        count = call(cu.cuDeviceGetCount)
        self._offers = [_offer(ordinal, count) for ordinal in range(count)]
        self._loads: dict[int, Load] = {}
        self._matmul_streams: dict[int, tuple[Stream, c_void_p]] = {}
        self._collectives: Collectives | None = None
        self._sensors: NvmlSensors | None = None
        self._versions = {"cuda-bindings": BINDINGS_VERSION}
        self.adopt([])

    def offers(self) -> list[Offer]:
        return self._offers

    def adopt(self, gpus: Sequence[Gpu], buffer_nodes: Mapping[int, int | None] | None = None) -> None:
        """Learn nvidia-smi's indices, by which all later requests name the GPUs, and where buffers were moved to."""
        ordinals = {index: offer.ordinal for index, offer in match(self._offers, gpus).items()}
        if missing := [gpu.index for gpu in gpus if gpu.index not in ordinals]:
            raise NodeFault("gpu-lost", missing, "CUDA no longer sees the GPU.")
        self._devices = Devices(ordinals, self._end_collectives)
        self._buffers = Buffers(self._devices, {gpu.index: gpu.numa_node for gpu in gpus} | dict(buffer_nodes or {}))

    def library_versions(self) -> dict[str, str]:
        return self._versions

    def reserve(self, gpus: Sequence[int], device_bytes: int, pinned_bytes: int, pageable_bytes: int) -> Reservation:
        return self._buffers.reserve(gpus, device_bytes, pinned_bytes, pageable_bytes)

    def move_host_buffer(self, gpu: int, numa_node: int | None) -> None:
        self._buffers.move_pinned(gpu, numa_node)

    def copy(self, planned: Sequence[Copy], verify: bool, read_pcie: bool) -> CopyRound:
        if read_pcie:
            self._sensors = self._sensors or NvmlSensors()
        reader = self._sensors.read_pcie if read_pcie and self._sensors else None
        return copies.run_copies(self._devices, self._buffers, planned, verify, reader)

    def chase_pointers(self, gpu: int, target: End) -> float:
        return copies.chase_pointers(self._devices, self._buffers, gpu, target)

    def time_memory(self, gpus: Sequence[int], count: int) -> dict[int, MemoryTimes]:
        self._open_apart(gpus)
        return for_each(gpus, lambda gpu: self._time_memory(gpu, count))

    def scan_memory(self, gpus: Sequence[int]) -> dict[int, MemoryScan]:
        self._open_apart(gpus)
        return for_each(gpus, lambda gpu: memory.scan_memory(self._devices.stream(gpu)))

    def start_load(self, gpus: Sequence[int]) -> None:
        cublas, idle = self._cublas, [gpu for gpu in gpus if gpu not in self.read_load()]
        self._devices.open(idle)

        def prepare(gpu: int) -> None:
            if gpu not in self._loads:
                self._loads[gpu] = Load(cublas, *self._matmul_stream(gpu))
            self._loads[gpu].prepare()

        try:
            for_each(idle, prepare)
        except UnavailableError as error:
            if not isinstance(error, NodeFault | DriverError):
                self.stop_load(idle)
            raise
        for gpu in idle:
            self._loads[gpu].start()

    def check_arithmetic(self, gpus: Sequence[int]) -> dict[int, list[ProductCheck]]:
        cublas = self._cublas
        self._open_apart(gpus)
        return for_each(gpus, lambda gpu: Arithmetic(cublas, *self._matmul_stream(gpu)).check())

    def read_load(self) -> dict[int, LoadProgress]:
        return {gpu: load.read() for gpu, load in sorted(self._loads.items()) if load.is_running}

    def stop_load(self, gpus: Sequence[int]) -> None:
        for_each([gpu for gpu in gpus if gpu in self._loads], lambda gpu: self._loads[gpu].stop())

    def free_shared_memory_bytes(self) -> float:
        free_bytes = allowances.free_shared_memory_bytes()
        return inf if free_bytes == "unlimited" else free_bytes or 0

    def run_collective(self, operation: Operation, gpus: Sequence[int], size_bytes: int, count: int) -> CollectiveTimes:
        if self._collectives is None:
            nccl = Nccl()
            self._versions[nccl.title] = nccl.version
            self._collectives = Collectives(self._devices, nccl)
        return self._collectives.run(operation, gpus, size_bytes, count)

    def close(self) -> None:
        self.stop_load(list(self._loads))
        self._end_collectives()
        self._buffers.release()
        self._devices.close()
        if self._sensors:
            self._sensors.close()

    @cached_property
    def _cublas(self) -> Cublas:
        cublas = Cublas()
        self._versions[cublas.title] = cublas.version
        return cublas

    def _matmul_stream(self, gpu: int) -> tuple[Stream, c_void_p]:
        """With its cuBLAS handle, which is slow to make. The load and the other data types never run together."""
        if gpu not in self._matmul_streams:
            stream = Stream(self._devices[gpu], in_background=True)
            self._matmul_streams[gpu] = stream, self._cublas.open(stream)
        return self._matmul_streams[gpu]

    def _time_memory(self, gpu: int, count: int) -> MemoryTimes:
        """Products between the copies would be timed with them. The heat sink doesn't cool in so short a pause."""
        with ExitStack() as resume:
            if (load := self._loads.get(gpu)) and load.is_running:
                load.pause()
                resume.callback(load.start)
            return memory.time_memory(self._devices.stream(gpu), count)

    def _open_apart(self, gpus: Sequence[int]) -> None:
        """With peer access on, each allocation is mapped into every peer, which is slow for a GPU's whole memory."""
        self._devices.disconnect()
        self._devices.open(gpus)

    def _end_collectives(self) -> None:
        if self._collectives:
            self._collectives.close()


def _offer(ordinal: int, count: int) -> Offer:
    device = call(cu.cuDeviceGet, ordinal)
    # Only the second version tells a MIG slice from its GPU. cuda-bindings 13 has it under the plain name.
    uuid = call(getattr(cu, "cuDeviceGetUuid_v2", cu.cuDeviceGetUuid), device)
    # A GB10 gives its memory's transfer rate as the clock, where other parts give half of it.
    memory_clock_khz = 0 if attribute(device, "INTEGRATED") else attribute(device, "MEMORY_CLOCK_RATE")
    return Offer(
        ordinal=ordinal,
        uuid=str(UUID(bytes=bytes(uuid.bytes))),
        bus_id=_text(call(cu.cuDeviceGetPCIBusId, _NAME_BYTES, device)),
        model=_text(call(cu.cuDeviceGetName, _NAME_BYTES, device)),
        multiprocessors=attribute(device, "MULTIPROCESSOR_COUNT"),
        memory_bytes=call(cu.cuDeviceTotalMem, device),
        memory_bus_bits=attribute(device, "GLOBAL_MEMORY_BUS_WIDTH") or None,
        max_memory_clock_mhz=memory_clock_khz / 1000 or None,
        compute_capability=compute_capability(device),
        is_prohibited=attribute(device, "COMPUTE_MODE") == int(cu.CUcomputemode.CU_COMPUTEMODE_PROHIBITED),
        peers=frozenset(peer for peer in range(count) if peer != ordinal and can_access(ordinal, peer)),
    )


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")
