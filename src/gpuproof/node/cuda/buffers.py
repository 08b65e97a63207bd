"""The memory that is reserved for copies."""

import ctypes
import mmap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda import host_memory
from gpuproof.node.cuda.deadline import SET_UP, DriverError
from gpuproof.node.cuda.device import MAX_STREAMS, Device, for_each
from gpuproof.node.cuda.devices import Devices
from gpuproof.node.cuda.driver import cu
from gpuproof.node.cuda.host import numa_cpus
from gpuproof.node.protocol import Reservation
from gpuproof.text import name_gpus
from gpuproof.units import KIB, MIB, format_size

Kind = Literal["device", "pinned", "pageable"]

_ALIGNMENT_BYTES = 4 * KIB
# Beyond what is granted, so that copies of odd sizes can be aligned.
_SLACK_BYTES = (MAX_STREAMS + 1) * _ALIGNMENT_BYTES
# The rest is for the driver, NCCL and whatever else runs on the host.
_HOST_SHARE = 0.6
# Sandboxes and VMs refuse to pin with any of these.
_REFUSALS = ("CUDA_ERROR_OUT_OF_MEMORY", "CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_OPERATING_SYSTEM")


@dataclass
class _Buffer:
    address: int = 0
    size_bytes: int = 0
    owner: ExitStack = field(default_factory=ExitStack)


class Buffers:
    def __init__(self, devices: Devices, numa_nodes: dict[int, int | None]) -> None:
        self._devices = devices
        self._host_nodes = list(numa_cpus())
        self._chosen_nodes = dict(numa_nodes)
        self._buffers: dict[tuple[int, Kind], _Buffer] = {}
        self._unbound: set[int] = set()

    def reserve(self, gpus: Sequence[int], device_bytes: int, pinned_bytes: int, pageable_bytes: int) -> Reservation:
        """Where no bytes are asked for, the GPUs' contexts are started and not waited for."""
        self.release()
        if not gpus or not (device_bytes or pinned_bytes or pageable_bytes):
            self._devices.start_contexts(gpus)
            return Reservation(0, 0)
        self._devices.open(gpus)
        asked_bytes = len(gpus) * (pinned_bytes + pageable_bytes)
        share = min(1.0, _HOST_SHARE * host_memory.available_bytes() / max(1, asked_bytes))
        for_each(
            gpus, lambda gpu: self._reserve(gpu, device_bytes, _cut(pinned_bytes, share), _cut(pageable_bytes, share))
        )
        kinds: tuple[Kind, ...] = ("device", "pinned", "pageable")
        granted = [min(self._buffers[gpu, kind].size_bytes for gpu in gpus) for kind in kinds]
        notes = []
        if self._unbound:
            notes.append(
                f"Host memory couldn't be placed on the NUMA node of {name_gpus(self._unbound)}, so CPU-GPU copies "
                "may be slow. Give the job all of the machine's CPUs."
            )
        return Reservation(granted[0], granted[1], granted[2], tuple(notes))

    def move_pinned(self, gpu: int, numa_node: int | None) -> None:
        """The old pages are held until the new ones are pinned, or the same ones would come back."""
        self._chosen_nodes[gpu] = numa_node
        old = self._buffers[gpu, "pinned"]
        if old.size_bytes > _HOST_SHARE * host_memory.available_bytes():
            return
        new = for_each([gpu], lambda gpu: self._pin(gpu, old.size_bytes))[gpu]
        self._buffers[gpu, "pinned"], unused = (new, old) if new.size_bytes == old.size_bytes else (old, new)
        unused.owner.close()

    def release(self) -> None:
        self._unbound.clear()
        while self._buffers:
            self._buffers.popitem()[1].owner.close()

    def span(self, gpu: int, kind: Kind) -> tuple[int, int]:
        """The address and size of a whole buffer."""
        buffer = self._buffers.get((gpu, kind), _Buffer())
        return buffer.address, buffer.size_bytes

    def _reserve(self, gpu: int, device_bytes: int, pinned_bytes: int, pageable_bytes: int) -> None:
        device = self._devices[gpu]
        self._buffers[gpu, "device"] = _largest(min(device_bytes, device.usable_bytes()), device.allocate)
        self._buffers[gpu, "pinned"] = self._pin(gpu, pinned_bytes)
        self._buffers[gpu, "pageable"] = _largest(pageable_bytes, _map_pageable)

    def _pin(self, gpu: int, size_bytes: int) -> _Buffer:
        node = self._chosen_nodes[gpu]
        if size_bytes and len(self._host_nodes) > 1 and node is not None and not host_memory.prefer_node(node):
            self._unbound.add(gpu)
        return _largest(size_bytes, lambda size_bytes, owner: _try_to_pin(self._devices[gpu], size_bytes, owner))


class Layout:
    """Deals out the buffers to the flows of one round."""

    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self._used_bytes: dict[tuple[int, Kind], int] = {}

    def take(self, gpu: int, kind: Kind, size_bytes: int) -> int:
        address, reserved_bytes = self._buffers.span(gpu, kind)
        offset_bytes = self._used_bytes.get((gpu, kind), 0)
        if not reserved_bytes or offset_bytes + size_bytes > reserved_bytes + _SLACK_BYTES:
            raise UnavailableError(
                f"GPU {gpu} has {format_size(reserved_bytes)} of {kind} memory for copies, and they need "
                f"{format_size(offset_bytes + size_bytes)}. Free some memory, and run the check again."
            )
        self._used_bytes[gpu, kind] = offset_bytes + size_bytes + -size_bytes % _ALIGNMENT_BYTES
        return address + offset_bytes


def _cut(size_bytes: int, share: float) -> int:
    return size_bytes if share >= 1 else int(size_bytes * share) // MIB * MIB


def _largest(size_bytes: int, allocate: Callable[[int, ExitStack], int | None]) -> _Buffer:
    """Halve the size until it is granted, or nothing is left."""
    owner = ExitStack()
    while size_bytes:
        if address := allocate(size_bytes + _SLACK_BYTES, owner):
            return _Buffer(address, size_bytes, owner)
        size_bytes = _cut(size_bytes, 0.5)
    return _Buffer()


def _try_to_pin(device: Device, size_bytes: int, owner: ExitStack) -> int | None:
    try:
        address = device.pin(size_bytes)
    except DriverError as error:
        if error.code in _REFUSALS:
            return None
        raise
    owner.callback(device.call, cu.cuMemFreeHost, address, allowance=SET_UP)
    return address


def _map_pageable(size_bytes: int, owner: ExitStack) -> int | None:
    try:
        pages = owner.enter_context(mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE))
    except OSError:
        return None
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))
