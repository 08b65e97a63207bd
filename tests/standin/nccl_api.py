"""NCCL. A collective starts when every rank's stream has reached it. Ranks in other processes are `nccl_network`'s."""

import ctypes
import itertools
import os
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from types import SimpleNamespace

import numpy as np

from gpuproof.node.cuda.host import system_path
from gpuproof.node.simulated import shared_memory
from gpuproof.node.simulated.traffic import collective_rounds
from gpuproof.units import GB
from standin.contents import REAL_BYTES, Patterned, Summed
from standin.engine import Stream, Work
from standin.nccl_network import ID_BYTES, Network, RemoteCommunicator
from standin.world import Status, require, store

_FAILURE_TEXT = ctypes.create_string_buffer(b"unhandled system error")
_USUAL_ERROR = "Error while creating shared memory segment"
_FLOAT32, _SUM = 7, 0


@dataclass(eq=False)
class Communicator:
    context: object
    rank: int
    team: list
    warmed: set = field(default_factory=set)


_ANY_COMMUNICATOR = Communicator | RemoteCommunicator


@dataclass
class Part:
    """One rank's call."""

    operation: str
    communicator: Communicator
    stream: Stream
    size: int
    send: int = 0
    receive: int = 0
    peer: int | None = None


class Nccl:
    FAILURE = 2

    def __init__(self, cuda):
        self._cuda, self._world, self._contents = cuda, cuda.world, cuda.memory.contents
        self._network = Network(cuda)
        self._last_error = ctypes.create_string_buffer(1024)
        self._group = None
        self._environment = None
        """NCCL reads each variable once in a process."""
        self._real_statvfs, os.statvfs = os.statvfs, self._statvfs

    def ncclGetErrorString(self, status):
        return ctypes.addressof(_FAILURE_TEXT)

    def ncclGetLastError(self, communicator):
        self._last_error.value = (self._network.last_error or _USUAL_ERROR).encode()
        return ctypes.addressof(self._last_error)

    def ncclGetVersion(self, version):
        store(version, 22703)

    def ncclCommInitAll(self, results, count, ordinals):
        gpus = [self._cuda.gpu(ordinal).index for ordinal in (ctypes.c_int * count).from_address(ordinals)]
        require(len(set(gpus)) == count, "two ranks on one GPU")
        require(os.environ.get("NCCL_NET", "Socket") == "Socket", "a network that a lone node may not have")
        self._environment = self._environment or dict(os.environ)
        team = [self._cuda.contexts[gpu] for gpu in gpus]
        for rank, context in enumerate(team):
            context.communicators += 1
            self._cuda.register(Communicator(context, rank, team), results + 8 * rank)
        for context, peer in itertools.permutations(team, 2):
            self._cuda.enable_peer(context, peer)
        self._switch_device(team)
        print("NCCL version 2.27.3", flush=True)

    def ncclGetUniqueId(self, result):
        ctypes.memmove(result, self._network.new_id(), ID_BYTES)

    def ncclCommInitRank(self, result, count, id_address, rank):
        require(self._group is None, "inside a group, where it would return before the ranks have met")
        self._cuda.register(self._network.join(ctypes.string_at(id_address, ID_BYTES), rank, count), result)

    def ncclCommGetAsyncError(self, handle, status):
        store(status, self._cuda.lookup(handle, RemoteCommunicator).error)

    def ncclCommDestroy(self, handle):
        communicator = self._cuda.lookup(handle, _ANY_COMMUNICATOR, forget=True)
        if isinstance(communicator, RemoteCommunicator):
            self._network.leave(communicator)
            return
        communicator.context.communicators -= 1
        self._switch_device(communicator.team)

    def ncclGroupStart(self):
        require(self._group is None, "a group inside a group")
        self._group = []

    def ncclAllReduce(self, send, receive, count, kind, operator, communicator, stream):
        require(operator == _SUM, "not a sum")
        self._add("all-reduce", communicator, stream, count, kind, send=send, receive=receive)

    def ncclAllGather(self, send, receive, count, kind, communicator, stream):
        self._add("all-gather", communicator, stream, count, kind, send=send, receive=receive)

    def ncclSend(self, send, count, kind, peer, communicator, stream):
        self._add("all-to-all", communicator, stream, count, kind, send=send, peer=peer)

    def ncclRecv(self, receive, count, kind, peer, communicator, stream):
        self._add("all-to-all", communicator, stream, count, kind, receive=receive, peer=peer)

    def ncclGroupEnd(self):
        parts, self._group = self._group, None
        first, team = parts[0], parts[0].communicator.team
        if (kind := (first.operation, first.size)) not in first.communicator.warmed:
            self._cuda.engine.require_open_gates("the first collective of its kind and size")
            first.communicator.warmed.add(kind)
        self._world.counts["gated collectives"] += all(self._cuda.engine.is_gated(part.stream) for part in parts)
        require(all((p.operation, p.size) == (first.operation, first.size) for p in parts), "ranks that disagree")
        streams = {part.communicator.rank: part.stream for part in parts if part.communicator.team is team}
        require(len(streams) == len(team), "a rank is missing, so the others would wait for ever")
        gpus, traffic = [context.gpu for context in team], self._world.traffic
        # A path is connected when it is first used.
        if not shared_memory.has_room(self._world.machine, first.operation, gpus, self._environment):
            raise Status(self.FAILURE)
        paths = list(itertools.chain(*collective_rounds(first.operation, self._world.machine.wiring.ring_order(gpus))))
        pairs = [] if first.operation == "all-reduce" else self._pairs(parts, len(team))

        def act():
            if not pairs:
                self._reduce(parts)
            for pair in pairs:
                self._contents.copy(*pair, first.size)
            for _, dst in filter(lambda path: self._world.machine.routes.suffers("corrupt-peer-copy", *path), paths):
                spoilt = next(part for part in parts if part.receive and part.communicator.context.gpu == dst)
                self._cuda.memory.corrupt(spoilt.receive, spoilt.size)

        seconds = traffic.collective_s(
            first.operation, gpus, first.size * (1 if first.operation == "all-reduce" else len(team))
        )
        if len(team) == 1:  # A lone rank copies its input to its output.
            seconds = 2 * first.size / GB / self._world.machine.memory_gb_s(gpus[0])
        hangs = any(self._world.machine.routes.suffers("hung-peer-copy", *path) for path in paths)
        queue = self._cuda.engine.queue
        arrivals = [queue(stream, Work()) for stream in streams.values()]
        collective = Work(
            act, lambda: all(each.at_s is not None for each in arrivals), seconds, slowness=inf if hangs else 1
        )
        queue(streams.pop(0), collective)
        for stream in streams.values():
            queue(stream, Work(is_ready=lambda: collective.at_s is not None))
        self._switch_device(team)

    def _statvfs(self, path):
        """The process sees the node's /dev/shm, and not that of the machine under the tests."""
        if path != system_path("/dev/shm"):
            return self._real_statvfs(path)
        free_bytes = min(2**40, shared_memory.room_bytes(self._world.machine))
        return SimpleNamespace(f_frsize=1, f_blocks=2**40, f_bavail=free_bytes)

    def _add(self, operation, communicator, stream, count, kind, **where):
        require(kind == _FLOAT32, "not 32-bit floats")
        lookup = self._cuda.lookup
        part = Part(operation, lookup(communicator, _ANY_COMMUNICATOR), lookup(stream, Stream), 4 * count, **where)
        is_remote = isinstance(part.communicator, RemoteCommunicator)
        context = part.communicator.context
        ranks = len(part.communicator.members if is_remote else part.communicator.team)
        require(part.stream.context is context, "the stream is of another rank's GPU")
        for address, size in (
            (part.send, part.size),
            (part.receive, part.size * (ranks if operation == "all-gather" else 1)),
        ):
            require(
                not address or self._cuda.memory.reach(context, address, size).end == context.gpu, "a peer's buffer"
            )
        if is_remote:
            self._network.queue(part)
            # NCCL doesn't promise to leave the caller's context current.
            self._cuda.current[threading.current_thread()] = None
            return
        require(self._group is not None, "one thread calls for several ranks outside a group, which deadlocks")
        self._group.append(part)

    def _pairs(self, parts, ranks):
        """Where each share goes, and where it comes from."""
        if parts[0].operation == "all-gather":
            return [(to.receive + of.communicator.rank * of.size, of.send) for to in parts for of in parts]
        ends = defaultdict(list)
        for part in sorted(parts, key=lambda part: bool(part.send)):
            path = (part.communicator.rank, part.peer) if part.send else (part.peer, part.communicator.rank)
            ends[path].append(part.send or part.receive)
        require(len(ends) == ranks**2 and all(len(pair) == 2 for pair in ends.values()), "a send without its receive")
        return list(ends.values())

    def _reduce(self, parts):
        size = parts[0].size
        if size <= REAL_BYTES:
            total = sum(self._contents.read(part.send, size).view(np.float32) for part in reversed(parts)).view(
                np.uint8
            )
        else:
            terms = [piece for part in parts for piece in self._contents.pieces(part.send, size)]
            require(len(terms) == len(parts) and all(isinstance(t.content, Patterned) for t in terms), "unfilled input")
            total = Summed(terms[0].content, tuple(sorted(term.offset for term in terms)))
        for part in parts:
            self._contents.put(part.receive, size, total)

    def _switch_device(self, team):
        """NCCL doesn't promise to leave the caller's context current."""
        self._cuda.current[threading.current_thread()] = team[-1]
