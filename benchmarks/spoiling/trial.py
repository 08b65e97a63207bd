"""What any tool would measure on a machine, with or without one fault. The writers only print it."""

import random
from dataclasses import dataclass
from enum import StrEnum

from spoiling.machines import Machine

HOST = "host"
End = int | str
MIB = 2**20
NOISE = 0.006
SAMPLES = 36
INTERVAL_S = 5
STRETCH = range(12, 24)
"""The samples of a log in which a passing fault shows."""
POWER_CAP_BIT, THERMAL_BIT = 0x4, 0x20
# What is left of a lone copy's rate, between the host and a GPU and between GPUs.
_SHARES = {
    "alone": (1, 1),
    "kernel": (0.93, 0.96),
    "both ways": (0.86, 0.98),
    "all at once": (0.72, 1),
    "all both ways": (0.45, 1),
}
_STAGED_SHARE = 0.76
_COPY_OVERHEAD_S, _COLLECTIVE_OVERHEAD_S = 8e-6, 35e-6


class Fault(StrEnum):
    HOST_LINK = "a GPU's host link is slow"
    PEER_LINK = "the link between two GPUs is slow"
    ALL_PEER_LINKS = "a GPU is slow to all its peers"
    FEWER_NVLINKS = "a GPU has lost NVLinks"
    TO_GPU = "copies from the host to a GPU are slow"
    FROM_GPU = "copies from a GPU to the host are slow"
    TO_PEER = "copies from one GPU to another are slow"
    IN_PLACE = "the in-place half of a collective is slow"
    LARGEST_SIZES = "the largest sizes are slow"
    LARGE_SIZES = "some large sizes are slow, but not the largest"
    SLOW_STRETCH = "a GPU computes slowly for a while"
    LOW_CLOCK = "a loaded GPU's clock is low for a while, with no reason given"
    HEAT = "a GPU throttles on heat for a while"
    NARROW_LINK = "a loaded GPU's link is narrow for a while"
    LOW_LIMIT = "a GPU's power limit is low for a while"
    CAPPED = "a GPU's power limit is low"
    ECC = "a GPU has uncorrectable memory errors"
    GONE = "a GPU is missing from the second half"
    DEGRADED_PORT = "a network port has trained at a lower rate"
    SLOW_PORT = "a network port is slow, though it looks sound"
    EVERYTHING = "every rate is slow"


@dataclass
class Sample:
    """One look at one loaded GPU."""

    gpu: int
    temperature_c: int
    power_w: float
    power_limit_w: int
    clock_mhz: int
    reasons: int = POWER_CAP_BIT
    lanes: int = 16
    ecc_errors: int = 0


@dataclass(frozen=True)
class Trial:
    machine: Machine
    seed: int
    fault: Fault | None = None
    gpu: int = 0
    """The one that has the fault."""
    peer: int = 1
    share: float = 1 / 3
    """What the fault leaves of the healthy figure."""

    def noise(self, *figure: object) -> float:
        """Fixed for each figure, so that a fault changes nothing else and all formats print the same."""
        return random.Random(f"{self.seed} {figure}").gauss(1, NOISE)

    def has(self, fault: Fault, gpu: End) -> bool:
        return self.fault == fault and gpu == self.gpu

    def cuda_gpus(self, progress: float = 0) -> range:
        """Those that a benchmark sees so far through its run. They are numbered without gaps, so the last one goes."""
        if self.fault == Fault.GONE and progress >= 0.5:
            return range(self.machine.gpus - 1)
        return range(self.machine.gpus)

    def copy_gb_s(self, src: End, dst: End, how: str = "alone") -> float:
        """A copy between GPUs without peer access is staged through the host."""
        machine = self.machine
        host_share, peer_share = _SHARES[how]
        if src == dst:
            healthy = machine.memory_gb_s
        elif HOST in (src, dst):
            healthy = machine.host_gb_s * host_share
        elif machine.near_gb_s is None:
            return self.staged_gb_s(src, dst, how)
        elif machine.are_near(src, dst):
            healthy = machine.near_gb_s * peer_share
        else:
            healthy = machine.far_gb_s * peer_share
        return self._measured(healthy, self._is_slow(src, dst), src, dst, how)

    def staged_gb_s(self, src: int, dst: int, how: str = "alone") -> float:
        return _STAGED_SHARE * min(self.copy_gb_s(src, HOST, how), self.copy_gb_s(HOST, dst, how))

    def sized_copy_gb_s(self, src: End, dst: End, size: int, sizes: list[int]) -> float:
        gb_s = _with_overhead(self.copy_gb_s(src, dst), size, _COPY_OVERHEAD_S) * self.noise(src, dst, size)
        if self.gpu in (src, dst) and src != dst and self._is_slow_size(size, sizes):
            return gb_s * self.share
        return gb_s

    def bus_gb_s(self, size: int, sizes: list[int], *, in_place: bool) -> float:
        healthy = _with_overhead(self.machine.all_reduce_gb_s, size, _COLLECTIVE_OVERHEAD_S)
        is_slow = self._is_slow_size(size, sizes) or (in_place and self.fault == Fault.IN_PLACE)
        return self._measured(healthy, is_slow, size, in_place)

    def rdma_gb_s(self, healthy_gb_s: float, size: int, sizes: list[int]) -> float:
        return self._measured(healthy_gb_s, self.fault == Fault.SLOW_PORT or self._is_slow_size(size, sizes), size)

    def fp32_tflops(self, gpu: int, progress: float) -> float:
        is_slow = self.has(Fault.SLOW_STRETCH, gpu) and int(progress * SAMPLES) in STRETCH
        return self._measured(self.machine.fp32_tflops, is_slow, gpu, progress)

    def ecc_errors(self, gpu: int) -> int:
        """More as the share shrinks."""
        return round(10 * (1 - self.share)) if self.has(Fault.ECC, gpu) else 0

    def samples_at(self, moment: int) -> list[Sample]:
        """The GPUs under a steady job, at one of `SAMPLES` moments."""
        samples = []
        for gpu in range(self.machine.gpus):
            if not (self.has(Fault.GONE, gpu) and moment >= SAMPLES // 2):
                samples.append(self._sample(gpu, moment))
        return samples

    def _sample(self, gpu: int, moment: int) -> Sample:
        machine, noise = self.machine, self.noise(gpu, moment)
        limit_w, clock_mhz = machine.power_limit_w, round(machine.loaded_mhz * noise)
        sample = Sample(gpu, round((63 + gpu % 4) * noise), 0.985 * limit_w * noise, limit_w, clock_mhz)
        sample.ecc_errors = self.ecc_errors(gpu)
        if gpu != self.gpu or (moment not in STRETCH and self.fault != Fault.CAPPED):
            return sample
        if self.fault in (Fault.LOW_CLOCK, Fault.HEAT, Fault.LOW_LIMIT, Fault.CAPPED):
            sample.clock_mhz = round(sample.clock_mhz * self.share)
            sample.power_w *= self.share
        if self.fault == Fault.LOW_CLOCK:
            sample.reasons = 0
        elif self.fault == Fault.HEAT:
            sample.reasons, sample.temperature_c = THERMAL_BIT, 88
        elif self.fault in (Fault.LOW_LIMIT, Fault.CAPPED):
            sample.power_limit_w = round(limit_w * self.share)
        elif self.fault == Fault.NARROW_LINK:
            while sample.lanes > max(1, 16 * self.share):
                sample.lanes //= 2
        return sample

    def _measured(self, healthy: float, is_slow: bool, *figure: object) -> float:
        if is_slow or self.fault == Fault.EVERYTHING:
            return healthy * self.noise(*figure) * self.share
        return healthy * self.noise(*figure)

    def _is_slow(self, src: End, dst: End) -> bool:
        if self.fault == Fault.ALL_PEER_LINKS:
            return self.gpu in (src, dst) and HOST not in (src, dst) and src != dst
        slow_paths = {
            Fault.HOST_LINK: [(HOST, self.gpu), (self.gpu, HOST)],
            Fault.TO_GPU: [(HOST, self.gpu)],
            Fault.FROM_GPU: [(self.gpu, HOST)],
            Fault.PEER_LINK: [(self.gpu, self.peer), (self.peer, self.gpu)],
            Fault.TO_PEER: [(self.gpu, self.peer)],
        }
        return (src, dst) in slow_paths.get(self.fault, [])

    def _is_slow_size(self, size: int, sizes: list[int]) -> bool:
        largest = max(sizes)
        if self.fault == Fault.LARGEST_SIZES:
            return size >= largest / 2
        return self.fault == Fault.LARGE_SIZES and largest / 8 <= size <= largest / 2


def _with_overhead(gb_s: float, size: int, overhead_s: float) -> float:
    return size / (overhead_s + size / gb_s / 1e9) / 1e9
