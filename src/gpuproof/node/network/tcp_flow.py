"""Sending a known pattern over TCP streams, and timing and verifying what arrives.

Each stream has a thread, which spends nearly all its time in calls that release Python's lock.
"""

import ctypes
import fcntl
import hashlib
import socket
import struct
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from threading import Event
from time import monotonic

from gpuproof.record.meetings import Outcome

# A prime, so that bytes that are lost or repeated in blocks of any usual size don't match.
_PATTERN_BYTES = 524_287
# A `struct timeval` of 50 ms: how long a call waits to move a whole pattern before it returns with less.
_CALL_TIMEOUT = struct.pack("ll", 0, 50_000)

# Python's own comparison of buffers would hold its lock, which all the streams' threads need.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


@dataclass(frozen=True)
class Timing:
    warm_up_s: float = 0.4
    measured_s: float = 1.2
    tail_s: float = 0.2
    """The flow goes on, so that flows that started a little later never have a shared link to themselves."""
    patience_s: float = 10.0
    """For the other end to connect, and then to start."""

    @property
    def longest_s(self) -> float:
        return self.patience_s + self.warm_up_s + self.measured_s + self.tail_s


@dataclass
class _Received:
    bytes_s: float = 0
    wrong_bytes: int = 0
    error: str | None = None


@cache
def _pattern() -> "ctypes.Array[ctypes.c_char]":
    """Twice over, so that a whole pattern follows every offset. It doesn't compress."""
    once = hashlib.shake_128(b"gpuproof").digest(_PATTERN_BYTES)
    return ctypes.create_string_buffer(once * 2, 2 * _PATTERN_BYTES)


class Exchange:
    """One rank's traffic in one round. The receiver ends a flow, by closing its streams."""

    def __init__(self, outgoing: list[socket.socket], incoming: list[socket.socket], timing: Timing) -> None:
        self._outgoing, self._incoming, self._timing = outgoing, incoming, timing
        self._pattern = memoryview(_pattern())
        self._stop = Event()
        self._started = monotonic()
        self._first_byte_at: float | None = None
        self._has_measured_any_byte = False
        self.sent_bytes = 0
        for stream in (*outgoing, *incoming):
            stream.setblocking(True)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _CALL_TIMEOUT)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _CALL_TIMEOUT)
            # Closing drops what is still queued, which would otherwise load the next round.
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def run(self, rail: int) -> Outcome:
        with ThreadPoolExecutor(len(self._outgoing) + len(self._incoming)) as threads:
            try:
                receivers = [threads.submit(self._receive, stream) for stream in self._incoming]
                senders = [threads.submit(self._send, stream) for stream in self._outgoing]
                received = [receiver.result() for receiver in receivers]
                self.sent_bytes = sum(sender.result() for sender in senders)
            finally:
                self._stop.set()
        outcome = Outcome(rail=rail, wrong_bytes=sum(each.wrong_bytes for each in received))
        if error := next((each.error for each in received if each.error), None):
            outcome.failure, outcome.detail = "error", error
        elif bytes_s := sum(each.bytes_s for each in received):
            outcome.gb_s = bytes_s / 1e9
        else:
            outcome.failure = "hang"
            outcome.detail = "It connected, but the data stopped or never came. Check the MTU of every hop."
        return outcome

    def _send(self, stream: socket.socket) -> int:
        """How many bytes arrived. Whatever goes wrong is the receiver's to report."""
        sent_bytes = 0
        with stream:
            with suppress(OSError):
                # Of what every kernel allows to every user, Reno shares a link most evenly. BBR also hides losses.
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
            with suppress(OSError):
                while not self._stop.is_set() and monotonic() < self._started + self._timing.longest_s:
                    offset = sent_bytes % _PATTERN_BYTES
                    with suppress(BlockingIOError):
                        sent_bytes += stream.send(self._pattern[offset : offset + _PATTERN_BYTES])
            return max(0, sent_bytes - _unacknowledged_bytes(stream))

    def _receive(self, stream: socket.socket) -> _Received:
        """Warm-up, the measured time and the tail follow each other from the first byte of any of the streams."""
        timing, reader = self._timing, _Reader(stream, self._stop)
        gives_up_at = self._started + timing.patience_s
        result = _Received()
        with stream:
            try:
                while self._first_byte_at is None and monotonic() < gives_up_at:
                    if reader.read():
                        self._first_byte_at = self._first_byte_at or monotonic()
                if self._first_byte_at is not None:
                    reader.read_until(self._first_byte_at + timing.warm_up_s)
                    result.bytes_s = self._measure(reader, gives_up_at)
                    # The measurement stands, whatever happens now.
                    with suppress(OSError):
                        reader.read_until(monotonic() + timing.tail_s)
            except OSError as error:
                result.error = f"The connection broke: {error.strerror}."
        result.wrong_bytes = reader.wrong_bytes
        return result

    def _measure(self, reader: "_Reader", gives_up_at: float) -> float:
        start, start_bytes = monotonic(), reader.received_bytes
        end = start + self._timing.measured_s
        # A flow that only pauses is slow, and hasn't hung, so the time is drawn out until any stream has had a byte.
        while monotonic() < end or (not self._has_measured_any_byte and monotonic() < gives_up_at):
            if reader.read():
                self._has_measured_any_byte = True
        return (reader.received_bytes - start_bytes) / (monotonic() - start)


class _Reader:
    """Counts and verifies one stream's bytes."""

    def __init__(self, stream: socket.socket, stop: Event) -> None:
        self._stream, self._stop = stream, stop
        self._buffer = ctypes.create_string_buffer(_PATTERN_BYTES)
        self.received_bytes = self.wrong_bytes = 0

    def read_until(self, moment: float) -> None:
        """At least once, so that what had piled up before isn't counted afterwards."""
        self.read()
        while monotonic() < moment:
            self.read()

    def read(self) -> int:
        """How many bytes came within the call's time, which may be none."""
        if self._stop.is_set():
            raise ConnectionAbortedError(0, "stopped")
        try:
            count = self._stream.recv_into(self._buffer, 0, socket.MSG_WAITALL)
        except BlockingIOError:
            return 0
        if not count:
            raise ConnectionResetError(0, "closed by the sender")
        self.wrong_bytes += self._count_wrong(count)
        self.received_bytes += count
        return count

    def _count_wrong(self, count: int) -> int:
        pattern, offset = _pattern(), self.received_bytes % _PATTERN_BYTES
        if not _memcmp(self._buffer, ctypes.addressof(pattern) + offset, count):
            return 0
        expected = memoryview(pattern)[offset : offset + count]
        # Equal bytes cancel to 0.
        difference = int.from_bytes(memoryview(self._buffer)[:count]) ^ int.from_bytes(expected)
        return count - difference.to_bytes(count).count(0)


def _unacknowledged_bytes(stream: socket.socket) -> int:
    try:
        return int(struct.unpack("i", fcntl.ioctl(stream, termios.TIOCOUTQ, bytes(4)))[0])
    except OSError:
        return 0
