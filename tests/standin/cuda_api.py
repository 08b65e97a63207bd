"""libcuda. Each method that is named after a function takes that function's arguments, as integers."""

import ctypes
import itertools
import os
import re
import threading
import uuid
from dataclasses import dataclass, field

import numpy as np

from standin.build import LIBRARIES
from standin.engine import Engine, Stream, Work
from standin.kernels import Kernels
from standin.memory import Memory
from standin.world import Status, require, store, store_text

NO_DEVICE, PEER_UNSUPPORTED, NOT_FOUND, NOT_READY = 100, 217, 500, 600
PEER_ENABLED, PEER_NOT_ENABLED, TOO_MANY_PEERS, LAUNCH_FAILED, UNKNOWN = 704, 705, 711, 719, 999
_MOST_PEERS = 8
_NON_BLOCKING, _PORTABLE, _PROHIBITED = 1, 1, 2
_POINTER = ctypes.c_uint64


@dataclass(eq=False)
class Context:
    gpu: int
    references: int = 0
    peers: set = field(default_factory=set)
    communicators: int = 0


@dataclass(eq=False)
class Event:
    context: Context
    stream: Stream | None = None
    work: Work | None = None


@dataclass(eq=False)
class Module:
    context: Context
    parameter_counts: dict


@dataclass(eq=False)
class Function:
    module: Module
    name: str
    has_run: bool = False


def slice_uuid(gpu):
    return f"MIG-{uuid.uuid5(uuid.NAMESPACE_OID, gpu.uuid)}"


class Cuda:
    FAILURE = UNKNOWN

    def __init__(self, world):
        self.world, self.engine, self.memory = world, Engine(world), Memory(world)
        self.kernels = Kernels(world, self.memory)
        self.contexts = {}
        self.current = {}
        """Each thread's context."""
        self._gpus = None
        self._objects, self._handles = {}, itertools.count(0x1000, 0x10)

    def register(self, thing, result_at):
        handle = next(self._handles)
        self._objects[handle] = thing
        store(result_at, handle, _POINTER)

    def lookup(self, handle, kind, *, forget=False):
        require(isinstance(self._objects.get(handle), kind), f"not a live {getattr(kind, '__name__', kind)}")
        return self._objects.pop(handle) if forget else self._objects[handle]

    def context(self):
        context = self.current.get(threading.current_thread())
        require(context and context.references, "no context is current")
        if context.gpu in self.world.state.lost:
            raise Status(LAUNCH_FAILED)
        return context

    def own(self, handle, kind, *, forget=False):
        require(self.lookup(handle, kind).context is self.context(), f"the {kind.__name__} is of another context")
        return self.lookup(handle, kind, forget=forget)

    def gpu(self, device):
        require(self._gpus is not None, "cuInit wasn't called")
        require(0 <= device < len(self._gpus), "no such device")
        return self._gpus[device]

    def enable_peer(self, context, peer):
        if not self.world.machine.wiring.can_access(context.gpu, peer.gpu):
            return PEER_UNSUPPORTED
        if peer in context.peers:
            return PEER_ENABLED
        for one, other in ((context, peer), (peer, context)):
            partners = {other, *one.peers, *(each for each in self.contexts.values() if one in each.peers)}
            if len(partners) > _MOST_PEERS and not self.world.machine.wiring.nvlinks_between(one.gpu, other.gpu):
                return TOO_MANY_PEERS
        context.peers.add(peer)
        return 0

    def blocking(self):
        """The context of a call that may wait for the GPU."""
        self.engine.require_open_gates("this call")
        return self.context()

    def cuDriverGetVersion(self, version):
        store(version, self.world.settings.cuda_version)

    def cuInit(self, flags):
        require(flags == 0, "flags must be 0")
        require(os.environ.get("CUDA_LAUNCH_BLOCKING", "0") == "0", "CUDA_LAUNCH_BLOCKING makes a gate a deadlock")
        self.world.catch_up()
        gpus = self._visible_gpus()
        if not gpus or self.world.state.lost.intersection(gpu.index for gpu in gpus):
            raise Status(UNKNOWN if gpus else NO_DEVICE)
        self._gpus = gpus
        for library in {"cublas", "nccl"} - set(self.world.settings.absent):
            # cuda-pathfinder takes a library that is loaded over one that is installed.
            ctypes.CDLL(LIBRARIES[library][0])

    def _visible_gpus(self):
        settings = self.world.settings
        gpus = [gpu for gpu in self.world.inventory.gpus if gpu.index not in settings.forbidden]
        if settings.cuda_skips_lost:
            gpus = [gpu for gpu in gpus if gpu.index not in settings.lost]
        if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
            gpus = gpus[1:] + gpus[:1]
        if "CUDA_VISIBLE_DEVICES" not in os.environ:
            return gpus
        names = {str(ordinal): gpu for ordinal, gpu in enumerate(gpus)}
        names |= {slice_uuid(gpu) if gpu.index in settings.mig else gpu.uuid: gpu for gpu in gpus}
        return list(itertools.takewhile(bool, map(names.get, os.environ["CUDA_VISIBLE_DEVICES"].split(","))))

    def cuDeviceGetCount(self, count):
        self.gpu(0)
        store(count, len(self._gpus))

    def cuDeviceGet(self, device, ordinal):
        self.gpu(ordinal)
        store(device, ordinal)

    def cuDeviceGetName(self, name, room, device):
        gpu = self.gpu(device)
        store_text(name, room, gpu.model + (" MIG 1g.10gb" if gpu.index in self.world.settings.mig else ""))

    def cuDeviceGetPCIBusId(self, bus_id, room, device):
        store_text(bus_id, room, self.gpu(device).bus_id[4:].lower())

    def cuDeviceGetUuid(self, result, device):
        ctypes.memmove(result, uuid.UUID(self.gpu(device).uuid[4:]).bytes, 16)

    def cuDeviceGetUuid_v2(self, result, device):
        gpu = self.gpu(device)
        name = slice_uuid(gpu) if gpu.index in self.world.settings.mig else gpu.uuid
        ctypes.memmove(result, uuid.UUID(name[4:]).bytes, 16)

    def cuDeviceTotalMem_v2(self, size, device):
        gpu = self.gpu(device)
        store(size, gpu.memory_bytes // (7 if gpu.index in self.world.settings.mig else 1), _POINTER)

    def cuDeviceGetAttribute(self, value, attribute, device):
        from cuda.bindings.driver import CUdevice_attribute

        gpu = self.gpu(device)
        card = self.world.machine.cards[gpu.index]
        is_integrated = card.part.host_link == "integrated"
        values = {
            "MULTIPROCESSOR_COUNT": gpu.multiprocessors,
            "GLOBAL_MEMORY_BUS_WIDTH": gpu.memory_bus_bits,
            "MEMORY_CLOCK_RATE": round(1000 * card.memory_clock_mhz * (2 if is_integrated else 1)),
            "L2_CACHE_SIZE": 50 * 2**20,
            "INTEGRATED": is_integrated,
            "COMPUTE_MODE": _PROHIBITED * (gpu.index in self.world.settings.prohibited),
            "COMPUTE_CAPABILITY_MAJOR": gpu.compute_capability[0],
            "COMPUTE_CAPABILITY_MINOR": gpu.compute_capability[1],
        }
        store(value, values[CUdevice_attribute(attribute).name.removeprefix("CU_DEVICE_ATTRIBUTE_")])

    def cuDeviceCanAccessPeer(self, result, device, peer):
        pair = self.gpu(device).index, self.gpu(peer).index
        store(result, self.world.machine.wiring.can_access(*pair) and not set(pair) & set(self.world.settings.mig))

    def cuDevicePrimaryCtxRetain(self, result, device):
        gpu = self.gpu(device)
        require(gpu.index not in self.world.settings.prohibited, "a context on a GPU in prohibited mode")
        require(not gpu.busy, "a context on a busy GPU")
        context = self.contexts.setdefault(gpu.index, Context(gpu.index))
        context.references += 1
        self.world.note("context", gpu=gpu.index)
        self.register(context, result)

    def cuDevicePrimaryCtxRelease_v2(self, device):
        context = self.contexts[self.gpu(device).index]
        require(context.references, "the context wasn't retained")
        context.references -= 1
        things = [*self._objects.values(), *self.memory.allocations.values()]
        leaked = {type(thing).__name__ for thing in things if getattr(thing, "context", None) is context}
        is_excused = context.references or (self.world.folder / "mishap").exists()
        require(is_excused or not leaked, f"a leak: {sorted(leaked)}")
        if not any(each.references for each in self.contexts.values()):
            self.world.note_ledger()

    def cuCtxSetCurrent(self, context):
        self.current[threading.current_thread()] = self.lookup(context, Context) if context else None

    def cuCtxGetStreamPriorityRange(self, lowest, highest):
        self.context()
        store(lowest, 0, ctypes.c_int)
        store(highest, -5, ctypes.c_int)

    def cuCtxEnablePeerAccess(self, peer, flags):
        require(flags == 0 and self.lookup(peer, Context) is not self.context(), "bad flags, or a peer of itself")
        return self.enable_peer(self.blocking(), self.lookup(peer, Context))

    def cuCtxDisablePeerAccess(self, peer):
        context, other = self.blocking(), self.lookup(peer, Context)
        require(not context.communicators, "NCCL still relies on this access")
        if other not in context.peers:
            raise Status(PEER_NOT_ENABLED)
        context.peers.remove(other)

    def cuModuleLoadData(self, result, image):
        context, ptx = self.blocking(), ctypes.string_at(image).decode()
        capability = self.world.inventory.gpus[context.gpu].compute_capability
        require(int(re.search(r"\.target sm_(\d+)", ptx)[1]) // 10 <= capability[0], "PTX for a newer GPU")
        require(".version 8.0\n" in ptx, "PTX that a driver of CUDA 12.0 refuses")
        entries = re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx)
        require(all(text.count(".param") == text.count(".param .u64") for _, text in entries), "a narrow parameter")
        self.register(Module(context, {name: text.count(".param") for name, text in entries}), result)

    def cuModuleGetFunction(self, result, module, name):
        self.blocking()
        function = Function(self.own(module, Module), ctypes.string_at(name).decode())
        if function.name not in function.module.parameter_counts:
            raise Status(NOT_FOUND)
        self.register(function, result)

    def cuModuleUnload(self, module):
        self.own(module, Module, forget=True)

    def cuLaunchKernel(self, kernel, blocks, grid_y, grid_z, threads, block_y, block_z, shared, stream, values, extra):
        function, stream = self.lookup(kernel, Function), self.own(stream, Stream)
        require(function.module.context is stream.context, "the function is of another context")
        require(blocks > 0 and 0 < threads <= 512 and grid_y == grid_z == block_y == block_z == 1, "a bad grid")
        require(not shared and not extra, "shared memory or extra options")
        if not function.has_run:
            self.engine.require_open_gates("a kernel's first launch")
            function.has_run = True
        pointers = (_POINTER * function.module.parameter_counts[function.name]).from_address(values)
        arguments = [_POINTER.from_address(pointer).value for pointer in pointers]
        require(function.name not in ("wait_at_gate", "chase") or blocks == threads == 1, "more than one thread")
        if function.name == "wait_at_gate":
            require(self.memory.reach(stream.context, arguments[0], 8).pages, "a gate that the CPU can't open")
            self.engine.close_gate(stream, *arguments)
        else:
            self.engine.queue(stream, getattr(self.kernels, function.name)(stream.context, *arguments))

    def cuMemGetInfo_v2(self, free, total):
        gpu = self.context().gpu
        store(free, self.memory.free_bytes(gpu), _POINTER)
        store(total, self.world.inventory.gpus[gpu].memory_bytes, _POINTER)

    def cuMemAlloc_v2(self, result, size):
        store(result, self.memory.allocate(self.blocking(), size, is_pinned=False), _POINTER)

    def cuMemHostAlloc(self, result, size, flags):
        require(flags & _PORTABLE and flags < 4, "pinned memory that isn't portable, or is write-combined")
        context = self.blocking()
        store(result, self.memory.allocate(context, size, is_pinned=True), _POINTER)

    def cuMemFree_v2(self, address):
        context = self.blocking()
        streams = [thing for thing in self._objects.values() if isinstance(thing, Stream) and thing.context is context]
        stuck = [work for stream in streams for work in stream.queue if work.slowness == float("inf")]
        require(not stuck, "a free waits for work that has hung")
        self.memory.free(address, is_pinned=False)

    def cuMemFreeHost(self, address):
        self.blocking()
        self.memory.free(address, is_pinned=True)

    def cuMemcpyAsync(self, dst, src, size, stream):
        stream = self.own(stream, Stream)
        require(not self.engine.is_paced(stream), "a copy among matrix products, which other copies would hold up")
        work = self.engine.queue(stream, self.memory.plan_copy(stream.context, dst, src, size))
        if work.flow and not work.flow.pinned:
            self.engine.require_open_gates("a pageable copy")
            self.engine.run(stream)

    def cuMemsetD8Async(self, address, byte, size, stream):
        stream = self.own(stream, Stream)
        self.memory.reach(stream.context, address, size)
        self.engine.queue(stream, Work(lambda: self.memory.contents.write(address, np.full(size, byte, np.uint8))))

    def cuStreamCreateWithPriority(self, result, flags, priority):
        require(flags == _NON_BLOCKING, "a stream that waits for the default stream")
        self.register(Stream(self.blocking()), result)

    def cuStreamDestroy_v2(self, stream):
        self.own(stream, Stream, forget=True)

    def cuStreamWaitEvent(self, stream, event, flags):
        awaited = self.lookup(event, Event).work
        require(awaited and not flags, "a wait for an event that was never recorded, which waits for nothing")
        self.engine.queue(self.own(stream, Stream), Work(is_ready=lambda: awaited.at_s is not None))

    def cuEventCreate(self, result, flags):
        require(flags == 0, "an event that can't be timed")
        self.register(Event(self.blocking()), result)

    def cuEventDestroy_v2(self, event):
        self.own(event, Event, forget=True)

    def cuEventRecord(self, event, stream):
        event = self.own(event, Event)
        event.stream = self.own(stream, Stream)
        event.work = self.engine.queue(event.stream, Work())

    def cuEventQuery(self, event):
        event = self.own(event, Event)
        require(event.work, "a query of an event that was never recorded, which passes at once")
        if event.work.at_s is None:
            self.engine.run(event.stream)
            self.context()
        return NOT_READY if event.work.at_s is None else 0

    def cuEventElapsedTime(self, milliseconds, start, end):
        require(self.lookup(start, Event).context is self.lookup(end, Event).context, "events of two devices")
        start, end = (self.own(event, Event).work for event in (start, end))
        require(start and end and None not in (start.at_s, end.at_s), "an event that hasn't been seen to pass")
        store(milliseconds, 1000 * (end.at_s - start.at_s), ctypes.c_float)
