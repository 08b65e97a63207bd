"""This machine's GPUs, through the NVIDIA driver.

NVML and CUDA each run in a child process. The one for CUDA is replaced after a hang or an error; the one for NVML
carries on, and so keeps the Xid events and error counters that explain it.
"""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpuproof.catalog.safeguards import HANG_AFTER_S
from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.child import Child
from gpuproof.node.cuda.deadline import DriverError
from gpuproof.node.cuda.visible import Offer, narrow
from gpuproof.node.nccl_buffers import settings_that_fit
from gpuproof.node.protocol import (
    CollectiveTimes,
    Copy,
    CopyRound,
    Inventory,
    LoadProgress,
    MemoryScan,
    MemoryTimes,
    NodeFault,
    NoGpuError,
    Operation,
    ProductCheck,
    Reading,
    Reservation,
)
from gpuproof.record.base import End
from gpuproof.record.health import Health, Xid
from gpuproof.record.inventory import LinkState
from gpuproof.record.ports import Port

_SENSORS, _WORKER = "gpuproof.node.cuda.sensors:NvmlSensors", "gpuproof.node.cuda.worker:Worker"
HARMFUL_SETTINGS = (
    # It would block every launch behind a gate.
    "CUDA_LAUNCH_BLOCKING",
    # They forbid or force compiling.
    *("CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT"),
    # NCCL would look for ranks on another host.
    "NCCL_COMM_ID",
    # They move a data type's products to other units than those that are to be checked.
    *("NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATE_DOUBLE_PRECISION"),
)
_NEEDED_SETTINGS = {
    # Streams that share a hardware queue wait for each other, and there are only 8 by default.
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",
    # R525 would load every kernel of cuBLAS and NCCL on every GPU.
    "CUDA_MODULE_LOADING": "LAZY",
    # All ranks are in one process. A cloud image's network plug-in, the InfiniBand cards and a rack's NVLink domain
    # would only slow NCCL's start, fail it, or carry traffic that is meant to test this node's own links.
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_IB_DISABLE": "1",
    "NCCL_MNNVL_ENABLE": "0",
    "NCCL_RAS_ENABLE": "0",
}
_SELECTION = "CUDA_VISIBLE_DEVICES"
# The fault of the selection where there is one, and not of the node.
_BAD_SELECTIONS = ("CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_INVALID_DEVICE")


class CudaNode:
    simulated = False

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise NoGpuError("Measuring needs Linux. Run the check on the GPU node, and analyse its record here.")
        self._lost: set[int] = set()
        self._reserved: tuple[Sequence[int], int, int, int] | None = None
        self._has_buffers = False
        self._buffer_nodes: dict[int, int | None] = {}
        self._shared_memory_bytes: float | None = None
        self._nccl_settings: dict[str, str] = {}
        self._children = {_SENSORS: self._spawn(_SENSORS)}
        try:
            self._children[_WORKER] = self._spawn(_WORKER)
            self._inventory: Inventory = self._take_inventory()
        except BaseException:
            self._kill(*self._children)
            raise

    def now_s(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(0.0, seconds))

    def inventory(self) -> Inventory:
        """As it was before any context of ours. `host.libraries` gains cuBLAS and NCCL when they are loaded."""
        return self._inventory

    def read_sensors(self, gpus: Sequence[int]) -> list[Reading]:
        readings: list[Reading] = self._ask(_SENSORS, "read_sensors", gpus)
        self._raise_if_newly_lost(reading.gpu for reading in readings if reading.lost)
        return readings

    def read_health(self, gpus: Sequence[int]) -> list[Health]:
        looks: list[Health] = self._ask(_SENSORS, "read_health", gpus)
        self._raise_if_newly_lost(set(gpus) - {look.gpu for look in looks})
        return looks

    def read_xids(self) -> list[Xid] | None:
        xids: list[Xid] | None = self._ask(_SENSORS, "read_xids", self._indices())
        return xids

    def read_ports(self) -> list[Port] | None:
        # In the child, because a card whose firmware hangs blocks whoever reads its counters.
        ports: list[Port] | None = self._ask(_SENSORS, "read_ports", self._inventory.gpus)
        return ports

    def reserve(
        self, gpus: Sequence[int], *, device_bytes: int, pinned_bytes: int, pageable_bytes: int = 0
    ) -> Reservation:
        self._reserved = None
        if not gpus and not self._children[_WORKER].is_ready:
            return Reservation(0, 0)
        granted: Reservation = self._work(gpus, "reserve", gpus, device_bytes, pinned_bytes, pageable_bytes)
        self._reserved = list(gpus), granted.device_bytes, granted.pinned_bytes, granted.pageable_bytes
        self._has_buffers = True
        return granted

    def read_links(self, gpus: Sequence[int]) -> dict[int, LinkState]:
        states: dict[int, LinkState] = self._ask(_SENSORS, "read_links", gpus)
        self._raise_if_newly_lost(set(gpus) - set(states))
        return states

    def move_host_buffer(self, gpu: int, numa_node: int | None) -> None:
        self._work_on_buffers([gpu], "move_host_buffer", gpu, numa_node)
        self._buffer_nodes[gpu] = numa_node

    def copy(self, copies: Sequence[Copy], *, verify: bool = True, read_pcie: bool = False) -> CopyRound:
        ends = [end for copy in copies for end in (copy.src, copy.dst)]
        finished: CopyRound = self._work_on_buffers(ends, "copy", copies, verify, read_pcie)
        return finished

    def chase_pointers(self, gpu: int, target: End) -> float:
        return float(self._work_on_buffers([gpu, target], "chase_pointers", gpu, target))

    def time_memory(self, gpus: Sequence[int], count: int) -> dict[int, MemoryTimes]:
        return dict(self._work(gpus, "time_memory", gpus, count))

    def scan_memory(self, gpus: Sequence[int]) -> dict[int, MemoryScan]:
        return dict(self._work(gpus, "scan_memory", gpus))

    def start_load(self, gpus: Sequence[int]) -> None:
        self._work(gpus, "start_load", gpus)
        self._note_libraries()

    def check_arithmetic(self, gpus: Sequence[int]) -> dict[int, list[ProductCheck]]:
        return dict(self._work(gpus, "check_arithmetic", gpus))

    def read_load(self) -> dict[int, LoadProgress]:
        return dict(self._work([], "read_load")) if self._children[_WORKER].is_ready else {}

    def stop_load(self, gpus: Sequence[int]) -> None:
        if self._children[_WORKER].is_ready:
            self._work([], "stop_load", gpus)

    def run_collective(self, operation: Operation, gpus: Sequence[int], size_bytes: int, count: int) -> CollectiveTimes:
        self._fit_nccl_buffers(gpus)
        times: CollectiveTimes = self._work(gpus, "run_collective", operation, gpus, size_bytes, count)
        self._note_libraries()
        return replace(times, settings=self._nccl_settings)

    def release(self) -> None:
        self._reserved = None
        self._close_worker()

    def close(self) -> None:
        try:
            for factory in (_WORKER, _SENSORS):
                with suppress(UnavailableError):
                    self._children[factory].close()
        finally:
            self._kill(*self._children)

    def _close_worker(self) -> None:
        try:
            self._children[_WORKER].close()
        except (NodeFault, DriverError):
            self._raise_if_newly_lost(self._find_lost())
            raise

    def _fit_nccl_buffers(self, gpus: Sequence[int]) -> None:
        """NCCL reads its variables once in a process, so other ones take another worker."""
        if self._shared_memory_bytes is None:
            # Only once, before any buffer of ours takes room.
            self._shared_memory_bytes = float(self._work(gpus, "free_shared_memory_bytes"))
        settings = settings_that_fit(self._inventory, gpus, self._shared_memory_bytes)
        if settings != self._nccl_settings:
            self._close_worker()
            self._nccl_settings = settings

    def _take_inventory(self) -> Inventory:
        # Starting CUDA takes seconds on a large node and makes no context, so it overlaps NVML's look.
        self._children[_WORKER].send("offers")
        whole: Inventory = self._children[_SENSORS].call("inventory")
        self._inventory = whole
        try:
            return self._join_cuda(whole)
        except UnavailableError as error:
            if isinstance(error, DriverError) and error.code in _BAD_SELECTIONS and _SELECTION in os.environ:
                raise NoGpuError(str(error)) from None
            # What NVML says is worth a record, and its counters may hold the cause.
            self._kill(_WORKER)
            return replace(whole, obstacle=error)

    def _join_cuda(self, whole: Inventory) -> Inventory:
        """Those of NVML's GPUs that CUDA can work on."""
        lost = self._ask(_SENSORS, "find_lost", self._indices())
        inventory = narrow(whole, self._receive_offers(lost), lost)
        if not inventory.gpus:
            raise UnavailableError(" ".join(inventory.left_out) or "CUDA sees no GPU. Check CUDA_VISIBLE_DEVICES.")
        inventory.gpus[:] = [
            self._ask(_SENSORS, "look_at_slice", gpu) if gpu.mig_enabled else gpu for gpu in inventory.gpus
        ]
        self._ask(_SENSORS, "read_xids", [gpu.index for gpu in inventory.gpus])
        self._lost.update(lost)
        self._children[_WORKER].call("adopt", [gpu for gpu in inventory.gpus if gpu.index not in lost])
        inventory.host.libraries.update(self._children[_WORKER].call("library_versions"))
        return inventory

    def _receive_offers(self, lost: Sequence[int]) -> list[Offer]:
        """One GPU off the bus can keep CUDA from starting, until it is hidden."""
        try:
            return list(self._children[_WORKER].receive())
        except DriverError:
            if not lost:
                raise
        self._lost.update(lost)
        if _SELECTION not in os.environ:
            self._restart(_WORKER)
            with suppress(DriverError):
                return list(self._children[_WORKER].call("offers"))
        raise NodeFault.loss_of(self._lost)

    def _indices(self) -> list[int]:
        return [gpu.index for gpu in self._inventory.gpus]

    def _spawn(self, factory: str) -> Child:
        environment = {name: value for name, value in os.environ.items() if name not in HARMFUL_SETTINGS}
        if self._lost:
            uuids = [gpu.uuid for gpu in self._inventory.gpus if gpu.uuid and gpu.index not in self._lost]
            environment[_SELECTION] = ",".join(uuids)
        return Child(factory, environment | _NEEDED_SETTINGS | self._nccl_settings, HANG_AFTER_S)

    def _restart(self, factory: str) -> None:
        self._kill(factory)
        self._children[factory] = self._spawn(factory)

    def _kill(self, *factories: str) -> None:
        for factory in factories:
            self._children[factory].kill()

    def _note_libraries(self) -> None:
        self._inventory.host.libraries.update(self._work([], "library_versions"))

    def _work_on_buffers(self, ends: Iterable[End], method: str, *arguments: object) -> Any:
        self._prepare_worker(ends)
        if self._reserved and not self._has_buffers:
            gpus, *sizes_bytes = self._reserved
            self._ask(_WORKER, "reserve", [gpu for gpu in gpus if gpu not in self._lost], *sizes_bytes)
            self._has_buffers = True
        return self._ask(_WORKER, method, *arguments)

    def _work(self, ends: Iterable[End], method: str, *arguments: object) -> Any:
        self._prepare_worker(ends)
        return self._ask(_WORKER, method, *arguments)

    def _prepare_worker(self, ends: Iterable[End]) -> None:
        if lost := self._lost.intersection(ends):
            raise NodeFault.loss_of(lost)
        if not self._children[_WORKER].is_ready:
            self._restart(_WORKER)
            self._has_buffers = False
            try:
                present = [gpu for gpu in self._inventory.gpus if gpu.index not in self._lost]
                self._ask(_WORKER, "adopt", present, self._buffer_nodes)
            except UnavailableError:
                self._kill(_WORKER)
                raise

    def _ask(self, factory: str, method: str, *arguments: object) -> Any:
        if not self._children[factory].is_ready:
            self._restart(factory)
        try:
            return self._children[factory].call(method, *arguments)
        except (NodeFault, DriverError) as error:
            self._kill(factory, _WORKER)
            told = error.gpus if isinstance(error, NodeFault) and error.kind == "gpu-lost" else None
            self._raise_if_newly_lost(told or self._find_lost())
            raise

    def _raise_if_newly_lost(self, gpus: Iterable[int]) -> None:
        """NVML may know of a loss long before CUDA does, and a worker that has touched the GPU is of no more use."""
        if lost := set(gpus) - self._lost:
            self._kill(_WORKER)
            self._lost |= lost
            raise NodeFault.loss_of(lost) from None

    def _find_lost(self) -> set[int]:
        sensors = self._children[_SENSORS]
        try:
            return set(sensors.call("find_lost", self._indices())) if sensors.is_ready else set()
        except UnavailableError:
            sensors.kill()
            return set()
