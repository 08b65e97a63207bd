"""One GPU's context, and what lives as long as it does."""

import ctypes
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from gpuproof.node.cuda import kernels
from gpuproof.node.cuda.deadline import SET_UP, DriverError
from gpuproof.node.cuda.driver import call, cu, current
from gpuproof.node.cuda.host_memory import available_bytes
from gpuproof.node.cuda.kernels import Tally
from gpuproof.node.protocol import NodeFault
from gpuproof.units import MIB

# Enough for a flow each way to every peer of the largest node, and to the host.
MAX_STREAMS = 255
_TALLY_BYTES = ctypes.sizeof(Tally)
# Left for the driver, cuBLAS, NCCL and a desktop.
_SPARE_BYTES, _SPARE_SHARE = 256 * MIB, 0.05
# A GPU that shares the CPU's memory must not starve the host.
_INTEGRATED_SHARE = 0.5

_Result = TypeVar("_Result")


class Scratch(ExitStack):
    """Owns memory for one piece of work. Freeing waits for the GPU, so a failure leaves it to the process's end."""

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool | None:
        return None if isinstance(error, NodeFault | DriverError) else super().__exit__(kind, error, traceback)


class Device:
    def __init__(self, index: int, ordinal: int, context: Any) -> None:
        """`context` is from `retain_context`, and is released when the device closes."""
        self.index, self.ordinal, self.context = index, ordinal, context
        self.on_close = ExitStack()
        current.gpus = (index,)
        self._handle = call(cu.cuDeviceGet, ordinal)
        self.on_close.callback(call, cu.cuDevicePrimaryCtxRelease, self._handle, allowance=SET_UP)
        call(cu.cuCtxSetCurrent, self.context)
        self.multiprocessors: int = self.attribute("MULTIPROCESSOR_COUNT")
        self.compute_capability = compute_capability(self._handle)
        module = self.own(cu.cuModuleUnload, self.call(cu.cuModuleLoadData, kernels.read_ptx(), allowance=SET_UP))
        self.functions = {
            name: self.call(cu.cuModuleGetFunction, module, name.encode(), allowance=SET_UP) for name in kernels.NAMES
        }
        size_bytes = (MAX_STREAMS + 1) * _TALLY_BYTES
        self._tallies = self.own(cu.cuMemFree, int(self.call(cu.cuMemAlloc, size_bytes, allowance=SET_UP)))
        self._mirrors = self.own(cu.cuMemFreeHost, self.pin(size_bytes))
        self.gate = ctypes.c_uint64.from_address(self._mirrors + MAX_STREAMS * _TALLY_BYTES)
        self.gate.value = 0
        self._slots = iter(range(MAX_STREAMS))

    def enter(self) -> None:
        """Make this GPU's context the calling thread's."""
        if current.gpus != (self.index,):
            current.gpus = (self.index,)
            call(cu.cuCtxSetCurrent, self.context)

    def call(self, function: Callable[..., Any], *arguments: object, allowance: float = 1.0, accept: str = "") -> Any:
        self.enter()
        return call(function, *arguments, allowance=allowance, accept=accept)

    def own(self, destroy: Callable[..., Any], resource: _Result) -> _Result:
        self.on_close.callback(self.call, destroy, resource, allowance=SET_UP)
        return resource

    def attribute(self, name: str) -> int:
        return attribute(self._handle, name)

    def take_tally(self) -> tuple[int, int]:
        """The addresses of a tally on the GPU, and of its mirror in pinned memory."""
        offset_bytes = next(self._slots) * _TALLY_BYTES
        return self._tallies + offset_bytes, self._mirrors + offset_bytes

    def usable_bytes(self) -> int:
        """How much of the free memory may be taken."""
        free_bytes, _ = self.call(cu.cuMemGetInfo, allowance=SET_UP)
        if self.attribute("INTEGRATED"):
            free_bytes = min(free_bytes, _INTEGRATED_SHARE * available_bytes())
        return max(0, int(free_bytes - max(_SPARE_BYTES, _SPARE_SHARE * free_bytes)) // MIB * MIB)

    def allocate(self, size_bytes: int, owner: ExitStack) -> int | None:
        """Memory that is freed when `owner` closes, or None if there isn't enough."""
        address = self.call(cu.cuMemAlloc, size_bytes, allowance=SET_UP, accept="CUDA_ERROR_OUT_OF_MEMORY")
        if address is None:
            return None
        owner.callback(self.call, cu.cuMemFree, address, allowance=SET_UP)
        return int(address)

    def pin(self, size_bytes: int) -> int:
        """Host memory that every GPU reaches at the CPU's own address."""
        flags = cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
        return int(self.call(cu.cuMemHostAlloc, size_bytes, flags, allowance=SET_UP))

    def close(self) -> None:
        self.on_close.close()


def retain_context(index: int, ordinal: int) -> Any:
    """Make the GPU's primary context. It becomes current on no thread, so the caller's can do no other work yet."""
    current.gpus = (index,)
    return call(cu.cuDevicePrimaryCtxRetain, call(cu.cuDeviceGet, ordinal), allowance=SET_UP)


def attribute(handle: object, name: str) -> int:
    return int(call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), handle))


def compute_capability(handle: object) -> tuple[int, int]:
    return attribute(handle, "COMPUTE_CAPABILITY_MAJOR"), attribute(handle, "COMPUTE_CAPABILITY_MINOR")


def for_each(gpus: Iterable[int], work: Callable[[int], _Result]) -> dict[int, _Result]:
    """Work on the GPUs at the same time, each in a new thread."""
    pools = {gpu: ThreadPoolExecutor(1) for gpu in gpus}
    futures = {gpu: pool.submit(work, gpu) for gpu, pool in pools.items()}
    for pool in pools.values():
        pool.shutdown()
    return {gpu: future.result() for gpu, future in futures.items()}
