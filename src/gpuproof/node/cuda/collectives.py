"""NCCL collectives with all the ranks in this process, out of place and on 32-bit floats as in nccl-tests."""

from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import c_int, c_void_p
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from gpuproof.catalog.safeguards import COLLECTIVE_HANG_AFTER_S, HANG_AFTER_S
from gpuproof.node.cuda.deadline import SET_UP
from gpuproof.node.cuda.devices import Devices
from gpuproof.node.cuda.kernels import SUMMAND_BITS, WORD_BYTES, Pattern
from gpuproof.node.cuda.libraries import FLOAT32, FLOAT_BYTES, SUM, Nccl
from gpuproof.node.cuda.memory import too_little_memory
from gpuproof.node.cuda.stream import Stream, finish, held
from gpuproof.node.protocol import CollectiveTimes, Operation

_SHARE_ALIGNMENT_BYTES = 16
_ALLOWANCE = COLLECTIVE_HANG_AFTER_S / HANG_AFTER_S


@dataclass(frozen=True)
class _Rank:
    number: int
    stream: Stream
    communicator: int
    send: int
    receive: int


class Collectives:
    """Keeps the communicators of the last set of GPUs, which take seconds to make, and their buffers."""

    def __init__(self, devices: Devices, nccl: Nccl) -> None:
        self._devices, self._nccl = devices, nccl
        self._gpus: tuple[int, ...] = ()
        self._communicators: list[int] = []
        self._memory = ExitStack()
        self._ranks: list[_Rank] = []
        self._room_bytes = 0

    def run(self, operation: Operation, gpus: Sequence[int], size_bytes: int, count: int) -> CollectiveTimes:
        self._connect(tuple(gpus))
        share_bytes = max(1, size_bytes // len(gpus) // _SHARE_ALIGNMENT_BYTES) * _SHARE_ALIGNMENT_BYTES
        ranks = self._ranks_with_room(share_bytes * len(gpus))
        pattern = Pattern.fresh(*SUMMAND_BITS) if operation == "all-reduce" else Pattern.fresh()
        for rank in ranks:
            _fill(operation, rank, len(ranks), share_bytes, pattern)
        events = {rank: rank.stream.events(count + 1) for rank in ranks}
        # The warm-up connects the ranks and loads NCCL's kernel as it is queued, which may wait for the GPUs.
        self._queue(operation, ranks, share_bytes, SET_UP)
        # An all-to-all of 8 ranks is 128 calls, which take Python longer than NVLink takes to carry 256 MiB.
        with held([rank.stream for rank in ranks]):
            for repeat in range(count + 1):
                if repeat:
                    self._queue(operation, ranks, share_bytes, _ALLOWANCE)
                for rank in ranks:
                    rank.stream.record(events[rank][repeat])
        for rank in ranks:
            _check(operation, rank, len(ranks), share_bytes, pattern)
        finish([rank.stream for rank in ranks], f"NCCL's {operation}", _ALLOWANCE)
        seconds = [[rank.stream.seconds_between(*pair) for pair in pairwise(events[rank])] for rank in ranks]
        wrong = [rank.stream.read_tally(share_bytes * len(ranks)).wrong for rank in ranks]
        per_value = 1 if operation == "all-reduce" else FLOAT_BYTES
        return CollectiveTimes(tuple(map(max, zip(*seconds, strict=True))), sum(ceil(n / per_value) for n in wrong))

    def close(self) -> None:
        self._free()
        while self._communicators:
            self._nccl.call("ncclCommDestroy", self._communicators.pop(0), gpus=self._gpus)
        self._gpus = ()

    def _connect(self, gpus: tuple[int, ...]) -> None:
        if gpus == self._gpus:
            return
        # NCCL needs room under the limit of 8 peers, and its buffers would be mapped to every peer of ours.
        self._devices.disconnect()
        self._devices.open(gpus)
        communicators = (c_void_p * len(gpus))()
        ordinals = (c_int * len(gpus))(*(self._devices[gpu].ordinal for gpu in gpus))
        self._nccl.call("ncclCommInitAll", communicators, len(gpus), ordinals, gpus=gpus)
        self._gpus, self._communicators = gpus, list(communicators)

    def _ranks_with_room(self, size_bytes: int) -> list[_Rank]:
        if size_bytes > self._room_bytes:
            self._free()
            self._ranks = [self._rank(number, size_bytes) for number in range(len(self._gpus))]
            self._room_bytes = size_bytes
        return self._ranks

    def _free(self) -> None:
        self._room_bytes = 0
        self._memory.close()

    def _rank(self, number: int, size_bytes: int) -> _Rank:
        stream = self._devices.stream(self._gpus[number])
        send = stream.device.allocate(2 * size_bytes, self._memory)
        if send is None:
            raise too_little_memory(stream.device, "run a collective")
        return _Rank(number, stream, self._communicators[number], send, send + size_bytes)

    def _queue(self, operation: Operation, ranks: Sequence[_Rank], share_bytes: int, allowance: float) -> None:
        def call(function: str, *arguments: object) -> None:
            self._nccl.call(function, *arguments, gpus=self._gpus, allowance=allowance)

        share = share_bytes // FLOAT_BYTES
        call("ncclGroupStart")
        for rank in ranks:
            where = rank.communicator, int(rank.stream.handle)
            if operation == "all-reduce":
                call("ncclAllReduce", rank.send, rank.receive, share * len(ranks), FLOAT32, SUM, *where)
            elif operation == "all-gather":
                call("ncclAllGather", rank.send, rank.receive, share, FLOAT32, *where)
            else:
                for peer in range(len(ranks)):
                    call("ncclSend", rank.send + peer * share_bytes, share, FLOAT32, peer, *where)
                    call("ncclRecv", rank.receive + peer * share_bytes, share, FLOAT32, peer, *where)
        call("ncclGroupEnd")


def _fill(operation: Operation, rank: _Rank, ranks: int, share_bytes: int, pattern: Pattern) -> None:
    """Inputs are cut from the pattern so that each rank's result is one unbroken stretch of it, or a sum of them."""
    size_bytes = ranks * share_bytes
    if operation == "all-reduce":
        rank.stream.fill(rank.send, size_bytes, pattern.after(rank.number * size_bytes))
        return
    for peer in range(ranks if operation == "all-to-all" else 1):
        piece = pattern.after(peer * size_bytes + rank.number * share_bytes)
        rank.stream.fill(rank.send + peer * share_bytes, share_bytes, piece)


def _check(operation: Operation, rank: _Rank, ranks: int, share_bytes: int, pattern: Pattern) -> None:
    stream, size_bytes = rank.stream, ranks * share_bytes
    stream.clear_tally()
    if operation == "all-reduce":
        stream.add_to_tally("check_sums", rank.receive, size_bytes, *pattern.arguments, ranks, size_bytes // WORD_BYTES)
    else:
        stream.check(
            rank.receive, size_bytes, pattern.after(rank.number * size_bytes if operation == "all-to-all" else 0)
        )
    stream.fetch_tally()
