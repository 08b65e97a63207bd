"""One rank's traffic in one meeting.

A pair runs an all-gather, in which each rank sends its half to the other. ncclSend would get only two channels to a
peer on the network, in small chunks, which may not fill a 400G port.
"""

import ctypes
import hashlib
import struct
from contextlib import ExitStack

from gpuproof.catalog.safeguards import COLLECTIVE_HANG_AFTER_S, HANG_AFTER_S
from gpuproof.node.cuda.deadline import SET_UP
from gpuproof.node.cuda.driver import cu
from gpuproof.node.cuda.kernels import SUMMAND_BITS, WORD_BYTES, Pattern
from gpuproof.node.cuda.libraries import FLOAT32, FLOAT_BYTES, SUM, Nccl, UniqueId
from gpuproof.node.cuda.memory import too_little_memory
from gpuproof.node.cuda.stream import Stream, finish
from gpuproof.record.meetings import Meeting
from gpuproof.units import GB, GIB, MIB

RUN_S = 1.0
# A batch is queued at once, so that the port doesn't wait for Python between its steps.
_STEPS_IN_BATCH = 4
# Steps double in size until a batch takes this long. A ring through many nodes needs larger ones to hide its latency.
_BATCH_S, _ALL_REDUCE_BATCH_S = 0.1, 0.5
_FIRST_STEP_BYTES = 4 * MIB
_BUFFER_BYTES_PER_RANK, _LEAST_BUFFER_BYTES, _MOST_BUFFER_BYTES = 4 * MIB, GIB, 4 * GIB
# The check works out every term of a sum again, so further ranks add zeros.
_MOST_TERMS = 16
_ZEROS = Pattern(0, keep=0)
# The least that the kernels work on, and their alignment.
_UNIT_BYTES = 16
# A collective has hung after this many times the deadline of other work.
_HANG_ALLOWANCE = COLLECTIVE_HANG_AFTER_S / HANG_AFTER_S


class Ring:
    """Whatever decides the next call is worked out from numbers that all ranks share, so they make the same calls."""

    def __init__(self, nccl: Nccl, stream: Stream, meeting: Meeting) -> None:
        self._nccl, self._stream, self._meeting = nccl, stream, meeting
        self._gpus = (stream.device.index,)
        self._cleanup = ExitStack()
        self._communicator = ctypes.c_void_p()
        wanted_bytes = _BUFFER_BYTES_PER_RANK * meeting.rank_count
        self._buffer_bytes = min(max(wanted_bytes, _LEAST_BUFFER_BYTES), _MOST_BUFFER_BYTES)
        self._step_bytes = _FIRST_STEP_BYTES
        self._buffer = self._mean_on_host = 0
        # No rendezvous id is used twice, so no memory holds this stretch of the sequence yet.
        first_word = int.from_bytes(hashlib.sha256(meeting.first_rendezvous_id.encode()).digest()[:7])
        self._pattern = Pattern(first_word, *SUMMAND_BITS) if meeting.is_all_reduce else Pattern(first_word)
        self.sent_bytes = 0
        self.wrong_bytes = 0

    def join(self) -> None:
        meeting, device = self._meeting, self._stream.device
        buffer = device.allocate(self._buffer_bytes, self._cleanup)
        if buffer is None:
            raise too_little_memory(device, "test the network")
        self._buffer, self._mean_on_host = buffer, device.pin(_UNIT_BYTES)
        self._cleanup.callback(device.call, cu.cuMemFreeHost, self._mean_on_host, allowance=SET_UP)
        unique_id = UniqueId.from_buffer_copy(bytes.fromhex(meeting.first_rendezvous_id))
        self._communicator = self._nccl.join(device, unique_id, meeting.rank, meeting.rank_count)
        self._cleanup.callback(self._nccl.call, "ncclCommDestroy", self._communicator, gpus=self._gpus)
        # The first collective connects the ranks and loads NCCL's kernel.
        self._mean_over_ranks(0.0, SET_UP)

    def warm_up(self) -> None:
        """Run batches until their steps have stopped growing."""
        earlier_step_bytes = 0
        while self._step_bytes > earlier_step_bytes:
            earlier_step_bytes = self._step_bytes
            self._run_batch()

    def measure_gb_s(self) -> float:
        """What this rank received, which in a ring is also what it sent, and for an all-reduce the bus bandwidth."""
        # The start signal reaches the nodes at different times, and that wait isn't the network's.
        self._mean_over_ranks(0.0)
        earlier_bytes, elapsed_s = self.sent_bytes, 0.0
        while elapsed_s < RUN_S:
            elapsed_s += self._run_batch()
        return (self.sent_bytes - earlier_bytes) / elapsed_s / GB

    def leave(self) -> None:
        self._cleanup.close()

    def _run_batch(self) -> float:
        """The seconds that its collectives took, without the filling and checking between them."""
        stream, ranks, is_all_reduce = self._stream, self._meeting.rank_count, self._meeting.is_all_reduce
        share_bytes = self._step_bytes // ranks // _UNIT_BYTES * _UNIT_BYTES
        queue_step = self._queue_all_reduce if is_all_reduce else self._queue_all_gather
        events = stream.events(2 * _STEPS_IN_BATCH)
        spans = list(zip(events[::2], events[1::2], strict=True))
        stream.clear_tally()
        for start, end in spans:
            queue_step(share_bytes, start, end)
        stream.fetch_tally()
        self._finish(_HANG_ALLOWANCE)
        wrong = stream.read_tally(_STEPS_IN_BATCH * ranks * share_bytes).wrong
        # The check of an all-reduce counts wrong sums, and that of an all-gather wrong bytes.
        self.wrong_bytes += wrong * FLOAT_BYTES if is_all_reduce else wrong
        # An all-reduce goes round the ring twice: once to add up, and once to hand out the sums.
        laps = 2 if is_all_reduce else 1
        self.sent_bytes += _STEPS_IN_BATCH * laps * (ranks - 1) * share_bytes
        batch_s = self._mean_over_ranks(sum(stream.seconds_between(*span) for span in spans))
        if batch_s < (_ALL_REDUCE_BATCH_S if is_all_reduce else _BATCH_S):
            self._step_bytes = min(2 * self._step_bytes, self._buffer_bytes)
        return batch_s

    def _queue_all_gather(self, share_bytes: int, start: object, end: object) -> None:
        stream, size_bytes = self._stream, self._meeting.rank_count * share_bytes
        offset_bytes = self._meeting.rank * share_bytes
        pattern = self._take_pattern(size_bytes)
        stream.fill(self._buffer + offset_bytes, share_bytes, pattern.after(offset_bytes))
        stream.record(start)
        self._queue("ncclAllGather", self._buffer + offset_bytes, self._buffer, share_bytes // FLOAT_BYTES, FLOAT32)
        stream.record(end)
        stream.check(self._buffer, size_bytes, pattern)

    def _queue_all_reduce(self, share_bytes: int, start: object, end: object) -> None:
        stream, rank, size_bytes = self._stream, self._meeting.rank, self._meeting.rank_count * share_bytes
        terms = min(self._meeting.rank_count, _MOST_TERMS)
        pattern = self._take_pattern(terms * size_bytes)
        stream.fill(self._buffer, size_bytes, pattern.after(rank * size_bytes) if rank < terms else _ZEROS)
        stream.record(start)
        self._queue("ncclAllReduce", self._buffer, self._buffer, size_bytes // FLOAT_BYTES, FLOAT32, SUM)
        stream.record(end)
        stream.add_to_tally("check_sums", self._buffer, size_bytes, *pattern.arguments, terms, size_bytes // WORD_BYTES)

    def _take_pattern(self, size_bytes: int) -> Pattern:
        pattern, self._pattern = self._pattern, self._pattern.after(size_bytes)
        return pattern

    def _mean_over_ranks(self, value: float, allowance: float = _HANG_ALLOWANCE) -> float:
        """It waits for all ranks, and gives each the very same number."""
        # The fill kernel writes 64-bit words. With none of the sequence kept, each is `flip`: the value, twice.
        (word,) = struct.unpack("Q", struct.pack("2f", value, value))
        self._stream.fill(self._buffer, _UNIT_BYTES, Pattern(0, keep=0, flip=word))
        count = _UNIT_BYTES // FLOAT_BYTES
        self._queue("ncclAllReduce", self._buffer, self._buffer, count, FLOAT32, SUM, allowance=allowance)
        self._stream.launch("copy", self._mean_on_host, self._buffer, _UNIT_BYTES, blocks=1)
        self._finish(allowance)
        return ctypes.c_float.from_address(self._mean_on_host).value / self._meeting.rank_count

    def _queue(self, function: str, *arguments: int, allowance: float = _HANG_ALLOWANCE) -> None:
        where = self._communicator, int(self._stream.handle)
        self._nccl.call(function, *arguments, *where, gpus=self._gpus, allowance=allowance)

    def _finish(self, allowance: float) -> None:
        """After an error on the network NCCL's kernel goes on waiting, so only the communicator can tell of it."""
        finish([self._stream], "NCCL's transfer", allowance, while_waiting=self._raise_network_error)

    def _raise_network_error(self) -> None:
        self._nccl.raise_async_error(self._communicator, self._gpus)
