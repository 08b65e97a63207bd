"""What probes can ask of a node. A node answers with times, bytes and sensor readings, and judges nothing.

GPUs are always named by nvidia-smi's index.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from gpuproof.errors import InputError, UnavailableError
from gpuproof.record.base import End
from gpuproof.record.health import Health, Xid
from gpuproof.record.host_tests import DiskTest, HostLimits, NumaBandwidth, PcieRouting
from gpuproof.record.inventory import ClaimedPath, Gpu, Host, LinkState, PcieLink
from gpuproof.record.ports import Port
from gpuproof.record.telemetry import Sensor
from gpuproof.record.transfers import Method
from gpuproof.text import name_gpus

# A stream holds about 32 operations behind a closed gate, and each copy is followed by an event.
MAX_QUEUED_COPIES = 15

Operation = Literal["all-reduce", "all-gather", "all-to-all"]


class NoGpuError(UnavailableError):
    """There is no driver, or no GPU is visible. Unlike a broken driver, that is no evidence against the machine."""


class NodeFault(UnavailableError):
    """Work hung, or a GPU vanished.

    The node stays usable and keeps its reservation, but running loads have stopped. `gpus` are those whose work was
    stuck, or those that are lost.
    """

    def __init__(self, kind: Literal["hang", "gpu-lost"], gpus: Sequence[int], detail: str) -> None:
        super().__init__(kind, gpus, detail)
        self.kind, self.gpus, self.detail = kind, sorted(gpus), detail

    def __str__(self) -> str:
        return self.detail

    @classmethod
    def loss_of(cls, gpus: Collection[int]) -> "NodeFault":
        return cls("gpu-lost", list(gpus), f"The driver can no longer reach {name_gpus(gpus)}.")


@dataclass(frozen=True)
class Inventory:
    host: Host
    gpus: list[Gpu]
    topology: list[ClaimedPath] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """One sentence for each GPU that is visible but can't be measured."""
    obstacle: UnavailableError | None = None
    """Why no GPU can work, if none can. The GPUs are then all that NVML sees."""
    has_hidden_gpus: bool = False
    """CUDA_VISIBLE_DEVICES hid some that NVML sees. Slurm sets it even for a job that has them all."""

    def choose(self, chosen: Sequence[int] | None) -> set[int]:
        """The GPUs that `--gpus` names, or else all."""
        visible = {gpu.index for gpu in self.gpus}
        if chosen is not None and (not chosen or set(chosen) - visible):
            missing = f"{name_gpus(set(chosen) - visible)} can't be found" if chosen else "it names no GPU"
            raise InputError(f"--gpus: {missing}. Choose from {name_gpus(visible)}, as nvidia-smi numbers them.")
        return visible if chosen is None else set(chosen)


@dataclass(frozen=True)
class Reading:
    """One GPU's sensors at one moment. An unsupported sensor is absent."""

    gpu: int
    values: dict[Sensor, float]
    throttle_bits: int | None = None
    lost: bool = False


@dataclass(frozen=True)
class Reservation:
    """What each GPU was granted for copies: the least over the GPUs."""

    device_bytes: int
    pinned_bytes: int
    pageable_bytes: int = 0
    notes: tuple[str, ...] = ()
    """What didn't go as asked, such as a refused NUMA binding."""


@dataclass(frozen=True)
class Copy:
    """`count` copies, back to back in one stream.

    It takes `size_bytes` of the device reservation at each GPU end. A host end, or the stop of a staged copy, takes
    as much of the host reservation of its GPU (of `src` when staged).
    """

    src: End
    dst: End
    size_bytes: int
    count: int
    issuer: int
    """The GPU whose stream or kernel does the work. Direct peer copies need its access to the other end."""
    method: Method = "engine"
    pinned: bool = True


@dataclass(frozen=True)
class CopyResult:
    ends_s: tuple[float, ...]
    """When each copy ended, from the moment at which all flows were let go."""
    bad_bytes: int | None
    """None if not verified."""


@dataclass(frozen=True)
class CopyRound:
    results: list[CopyResult]
    pcie: dict[int, PcieLink] = field(default_factory=dict)
    """The links of the GPUs involved, read while the copies ran."""


@dataclass(frozen=True)
class MemoryTimes:
    buffer_bytes: int
    """Several times the L2 cache. Each copy reads and writes this much."""
    seconds: tuple[float, ...]


@dataclass(frozen=True)
class MemoryScan:
    tested_bytes: int
    bad_words: int
    bad_addresses: tuple[int, ...]
    """The first few, as byte offsets into the tested memory."""


@dataclass(frozen=True)
class LoadProgress:
    """Totals of finished and checked matrix products since the load started."""

    data_type: str
    products: int
    flop: float
    busy_s: float
    wrong_values: int


@dataclass(frozen=True)
class ProductCheck:
    """A short run of verified matrix products in one data type."""

    data_type: str
    products: int
    wrong_values: int
    unavailable: str | None = None
    """Why none could run, though the part has this type."""


@dataclass(frozen=True)
class CollectiveTimes:
    seconds: tuple[float, ...]
    """For each repeat, the slowest rank's time."""
    wrong_values: int
    settings: dict[str, str] = field(default_factory=dict)
    """The NCCL variables that were set so that its buffers fit in /dev/shm."""


class HostMachine(Protocol):
    """The machine around the GPUs. It needs no GPU and no driver."""

    def read_limits(self) -> HostLimits: ...

    def time_memory(self) -> list[NumaBandwidth]:
        """Raises `UnavailableError`, with the reason as a clause, if it can't be timed."""

    def time_disk(self, folder: Path | None) -> DiskTest:
        """With no folder it tests the current one, if that is on a local disk."""

    def read_routing(self, bus_ids: Sequence[str]) -> list[PcieRouting]:
        """With no bus ids, as without a driver, of all the GPUs on the bus."""

    def read_ports(self, gpus: Sequence[Gpu]) -> list[Port] | None:
        """As `Node.read_ports`, for when no `Node` could be opened."""


class Sensors(Protocol):
    """The part of a node that needs no CUDA context, and so can run beside a job."""

    simulated: bool

    def now_s(self) -> float:
        """A monotonic clock."""

    def sleep(self, seconds: float) -> None: ...

    def inventory(self) -> Inventory: ...

    def read_sensors(self, gpus: Sequence[int]) -> list[Reading]:
        """A lost GPU gives a reading that says so."""

    def read_health(self, gpus: Sequence[int]) -> list[Health]: ...

    def read_xids(self) -> list[Xid] | None:
        """Those since the last call, or since a `Node` was opened. None if the driver doesn't deliver them."""

    def close(self) -> None: ...


class Node(Sensors, Protocol):
    """Any call may raise `NodeFault`, or `UnavailableError` when the work can't be done here."""

    def read_ports(self) -> list[Port] | None:
        """The RDMA ports. None if they can't be seen from here."""

    def reserve(
        self, gpus: Sequence[int], *, device_bytes: int, pinned_bytes: int, pageable_bytes: int = 0
    ) -> Reservation:
        """Replace the buffers for copies with new ones of up to these sizes for each GPU. No GPUs frees them.

        Asking for no bytes only starts the GPUs' contexts, in the background.
        """

    def read_links(self, gpus: Sequence[int]) -> dict[int, LinkState]:
        """The PCIe link and the NVLinks as they are now. A lost GPU is left out."""

    def move_host_buffer(self, gpu: int, numa_node: int | None) -> None:
        """Pin other pages for this GPU, on this NUMA node or else wherever they land. Later reservations follow."""

    def copy(self, copies: Sequence[Copy], *, verify: bool = True, read_pcie: bool = False) -> CopyRound:
        """Start the flows at the same moment, and wait for all of them. A running load goes on meanwhile."""

    def chase_pointers(self, gpu: int, target: End) -> float:
        """Seconds for one dependent read, by a kernel on `gpu`, of reserved memory at `target`."""

    def time_memory(self, gpus: Sequence[int], count: int) -> dict[int, MemoryTimes]:
        """Time `count` copies inside each GPU after a warm-up, on all the GPUs at once. A running load waits."""

    def scan_memory(self, gpus: Sequence[int]) -> dict[int, MemoryScan]:
        """Write and read back patterns over most of the free memory, on all the GPUs at once, beside any load."""

    def start_load(self, gpus: Sequence[int]) -> None:
        """Keep the GPUs busy with checked matrix products on random data, until stopped."""

    def check_arithmetic(self, gpus: Sequence[int]) -> dict[int, list[ProductCheck]]:
        """Verified products in each data type that the part has, other than the load's, on all the GPUs at once.

        They need the whole of each GPU, so its load must have stopped.
        """

    def read_load(self) -> dict[int, LoadProgress]:
        """The progress of each GPU that is under load."""

    def stop_load(self, gpus: Sequence[int]) -> None: ...

    def run_collective(self, operation: Operation, gpus: Sequence[int], size_bytes: int, count: int) -> CollectiveTimes:
        """Time `count` repeats after a warm-up, and check the result. `size_bytes` is as nccl-tests prints it."""

    def release(self) -> None:
        """Free all that the GPUs hold for us. Unlike `close`, this raises if the driver fails at it."""
