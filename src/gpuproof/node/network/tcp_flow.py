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
# How long a call waits to move a whole pattern before it returns with less.
_CALL_TIMEOUT = struct.pack("ll", 0, 50_000)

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
        self._pattern = _pattern()
        self._stop = Event()
        self._started = monotonic()
        self._first_byte_at: float | None = None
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
            outcome.detail = "It connected, but no data arrived. Check that all hops have the same MTU."
        return outcome

    def _send(self, stream: socket.socket) -> int:
        """How many bytes arrived. Whatever goes wrong is the receiver's to report."""
        pattern, sent_bytes = memoryview(self._pattern), 0
        with stream:
            with suppress(OSError):
                # Of what every kernel allows to every user, Reno shares a link most evenly. BBR also hides losses.
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
            with suppress(OSError):
                while not self._stop.is_set() and monotonic() < self._started + self._timing.longest_s:
                    offset = sent_bytes % _PATTERN_BYTES
                    with suppress(BlockingIOError):
                        sent_bytes += stream.send(pattern[offset : offset + _PATTERN_BYTES])
            return max(0, sent_bytes - _unacknowledged_bytes(stream))

    def _receive(self, stream: socket.socket) -> _Received:
        result, timing = _Received(), self._timing
        buffer = ctypes.create_string_buffer(_PATTERN_BYTES)
        received_bytes = 0
        window_start: tuple[float, int] | None = None
        is_measured = False
        with stream:
            while not self._stop.is_set():
                try:
                    count = _read(stream, buffer)
                except OSError as error:
                    if not is_measured:
                        result.error = f"The connection broke: {error.strerror}."
                    break
                now = monotonic()
                result.wrong_bytes += self._count_wrong(buffer, count, received_bytes % _PATTERN_BYTES)
                received_bytes += count
                if count and self._first_byte_at is None:
                    self._first_byte_at = now
                if self._first_byte_at is None:
                    if now > self._started + timing.patience_s:
                        break
                    continue
                age_s = now - self._first_byte_at
                if window_start is None:
                    if age_s >= timing.warm_up_s:
                        window_start = now, received_bytes
                elif not is_measured and age_s >= timing.warm_up_s + timing.measured_s:
                    result.bytes_s = (received_bytes - window_start[1]) / (now - window_start[0])
                    is_measured = True
                if is_measured and age_s >= timing.warm_up_s + timing.measured_s + timing.tail_s:
                    break
        return result

    def _count_wrong(self, buffer: "ctypes.Array[ctypes.c_char]", count: int, offset: int) -> int:
        if not _memcmp(buffer, ctypes.addressof(self._pattern) + offset, count):
            return 0
        expected = memoryview(self._pattern)[offset : offset + count]
        difference = int.from_bytes(memoryview(buffer)[:count]) ^ int.from_bytes(expected)
        return count - difference.to_bytes(count).count(0)


def _read(stream: socket.socket, buffer: "ctypes.Array[ctypes.c_char]") -> int:
    """How many bytes came within the call's time, which may be none."""
    try:
        count = stream.recv_into(buffer, 0, socket.MSG_WAITALL)
    except BlockingIOError:
        return 0
    if not count:
        raise ConnectionResetError(0, "closed by the sender")
    return count


def _unacknowledged_bytes(stream: socket.socket) -> int:
    try:
        return int(struct.unpack("i", fcntl.ioctl(stream, termios.TIOCOUTQ, bytes(4)))[0])
    except OSError:
        return 0
