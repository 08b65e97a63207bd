"""What `place` and `predict` answer."""

from dataclasses import dataclass, field
from typing import Literal

from gpuproof.contention.jobs import Job
from gpuproof.contention.pieces import CostBasis
from gpuproof.record.base import End

AnswerBasis = Literal["measured", "predicted"]


@dataclass(frozen=True)
class Binding:
    """The CPUs and the memory that lie next to some of the chosen GPUs."""

    gpus: list[int]
    numa_node: int | None
    cpus: str | None


@dataclass(frozen=True)
class Server:
    """One prefill or decode server."""

    role: Literal["prefill", "decode"]
    pair: int
    """Counted from 1."""
    gpus: list[int]
    """By tensor-parallel rank."""
    cuda_visible_devices: str
    bindings: list[Binding] = field(default_factory=list)


@dataclass(frozen=True)
class Placement:
    """Where to put a job."""

    job: Job
    gpus: list[int]
    """In ring order for tensor parallel; for pairs, each prefill server's and then its decode server's."""
    pairs: list[tuple[int, int]]
    """The source and the destination of each copy of the KV cache. Empty for the other jobs."""
    gb_s: float
    """The slowest copy. Where there is a range, this is an estimate inside it, or else its slow end."""
    basis: AnswerBasis
    cuda_visible_devices: str
    by_index: bool
    """The devices are indices, which hold only with `cuda_device_order`."""
    range_gb_s: tuple[float, float] | None = None
    """What the evidence allows, where it can't settle the figure."""
    first_gpus: list[int] = field(default_factory=list)
    """What a job gets that takes the first GPUs."""
    first_gb_s: float | None = None
    first_basis: AnswerBasis | None = None
    all_reduce_bus_gb_s: float | None = None
    """Measured on exactly these GPUs."""
    bindings: list[Binding] = field(default_factory=list)
    left_out: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    simulated: bool = False
    cuda_device_order: str | None = None
    """The value for CUDA_DEVICE_ORDER. None for UUIDs."""
    first_range_gb_s: tuple[float, float] | None = None
    servers: list[Server] = field(default_factory=list)
    """Empty unless the job is `pairs`."""
    ring_gb_s: float | None = None
    """The slowest tensor-parallel copy inside servers of several GPUs."""
    ring_range_gb_s: tuple[float, float] | None = None

    @property
    def gain(self) -> float | None:
        """The ratio to the slowest flow on the first GPUs."""
        if not self.first_gb_s:
            return None
        return 1.0 if self.gpus == self.first_gpus else self.gb_s / self.first_gb_s


@dataclass(frozen=True)
class PredictedFlow:
    src: End
    dst: End
    gb_s: float
    """While all the flows run, with the fixed cost of a copy. Where unknown links leave a range, this is an estimate
    inside it, or else its slow end."""
    seconds: float
    range_gb_s: tuple[float, float] | None = None
    """What the evidence allows, where it can't settle the figure."""
    range_s: tuple[float, float] | None = None
    """The same range, as the shortest and the longest time."""
    fixed_cost_s: float | None = None
    """What each piece costs before it moves a byte. None unless the pieces, or the whole copies, are small."""
    fixed_cost_basis: CostBasis | None = None


@dataclass(frozen=True)
class Prediction:
    """Copies that run together."""

    flows: list[PredictedFlow]
    size_bytes: int
    basis: AnswerBasis
    notes: list[str] = field(default_factory=list)
    simulated: bool = False
    piece_bytes: int | None = None
    pieces: int = 1
    """In each copy."""
    kv_cache: str | None = None
    """The shape that gave the size, in words."""
