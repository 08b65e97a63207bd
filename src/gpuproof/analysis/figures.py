"""Figures, and the words for what they measure, how they were taken and what they are held against."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from gpuproof.analysis import finding_kinds as kinds
from gpuproof.analysis.subjects import Subject
from gpuproof.record.base import Basis, End, Origin
from gpuproof.text import span


@dataclass(frozen=True, eq=False)
class Measure:
    """A quantity of which more is better."""

    label: str
    subject: Subject
    kind: kinds.FindingKind
    form: str
    """With `{}` for the number."""
    complaint: str
    """How a finding starts, with `{}` for what it blames."""
    decimals: int = 1
    is_of_paths: bool = False
    is_read_from_driver: bool = False
    brief: str = ""
    """For a headline, with `{}` for the figure, where the kind's words say too little."""

    def show(self, *values: float) -> str:
        return self.form.format(span(values, 0 if min(values) >= 100 else self.decimals))


# fmt: off
HOST_COPY = Measure("CPU-GPU copies", Subject.HOST_COPIES, kinds.SLOW_HOST_LINK, "{} GB/s",
    "CPU-GPU copies are slow on {}", is_of_paths=True)
PEER_COPY = Measure("GPU-GPU copies", Subject.PEER_COPIES, kinds.SLOW_PEER_LINK, "{} GB/s",
    "GPU-GPU copies are slow on {}", is_of_paths=True)
HOST_COPIES_AT_ONCE = Measure("CPU-GPU copies at once", Subject.COPIES_AT_ONCE, kinds.SLOW_HOST_LINK, "{} GB/s",
    "CPU-GPU copies are far slower when they run at once on {}")
PEER_COPIES_AT_ONCE = Measure("GPU-GPU copies at once", Subject.COPIES_AT_ONCE, kinds.SLOW_PEER_LINK, "{} GB/s",
    "GPU-GPU copies are far slower when they run at once on {}")
HOT_HOST_COPY = Measure("CPU-GPU copies under load", Subject.COPIES_UNDER_LOAD, kinds.SLOW_HOST_LINK, "{} GB/s",
    "CPU-GPU copies slow down under load on {}", is_of_paths=True)
HOT_PEER_COPY = Measure("GPU-GPU copies under load", Subject.COPIES_UNDER_LOAD, kinds.SLOW_PEER_LINK, "{} GB/s",
    "GPU-GPU copies slow down under load on {}", is_of_paths=True)
PCIE_WIDTH = Measure("PCIe width under load", Subject.PCIE, kinds.DEGRADED_LINK, "x{}",
    "The PCIe link of {} is narrow under load", 0, is_read_from_driver=True, brief="PCIe link at {}")
PCIE_GENERATION = Measure("PCIe generation under load", Subject.PCIE, kinds.DEGRADED_LINK, "PCIe {}",
    "The PCIe link of {} runs at an older generation under load", 0, is_read_from_driver=True, brief="link at {}")
PCIE_UPLINK = Measure("PCIe uplink", Subject.PCIE, kinds.DEGRADED_LINK, "{} GB/s",
    "A narrow PCIe uplink limits {}", is_read_from_driver=True, brief="narrow PCIe uplink")
NVLINKS_UP = Measure("NVLinks up", Subject.NVLINKS, kinds.DEGRADED_LINK, "{} links",
    "NVLinks are down on {}", 0, is_read_from_driver=True, brief="NVLinks down")
NVLINKS_OF_PAIR = Measure("NVLinks between a pair", Subject.NVLINKS, kinds.DEGRADED_LINK, "NV{}",
    "NVLinks are down on {}", 0, is_of_paths=True, is_read_from_driver=True, brief="NVLinks down")
NVLINK_PEERS = Measure("GPUs reached over NVLink", Subject.NVLINKS, kinds.DEGRADED_LINK, "{}",
    "NVLink reaches too few other GPUs from {}", 0, is_read_from_driver=True, brief="NVLinks down")
MEMORY_BANDWIDTH = Measure("Memory bandwidth", Subject.MEMORY_BANDWIDTH, kinds.SLOW_MEMORY, "{} GB/s",
    "The memory of {} is slow")
MATMUL_RATE = Measure("Matmul rate", Subject.MATMUL_RATE, kinds.SLOW_COMPUTE, "{} TFLOPS", "Matmul is slow on {}")
BUS_BANDWIDTH = Measure("NCCL bus bandwidth", Subject.COLLECTIVES, kinds.SLOW_COLLECTIVE, "{} GB/s",
    "The bus bandwidth of {} is low")
RDMA_BANDWIDTH = Measure("RDMA bandwidth", Subject.RDMA_BANDWIDTH, kinds.SLOW_PORT, "{} GB/s",
    "The rate of {} is low")
POWER_LIMIT = Measure("Power limit", Subject.POWER_LIMIT, kinds.LOW_POWER_LIMIT, "{} W",
    "The power limit of {} is set low", 0, is_read_from_driver=True, brief="power limit at {}")
POWER_AT_CAP = Measure("Power at the cap, in a soak's summary", Subject.SOAK, kinds.LOW_POWER_LIMIT, "{} W",
    "{} reached the power cap at too few watts", 0)
SOAK_CLOCK = Measure("Clock, in a soak's summary", Subject.SOAK, kinds.CLOCK_COLLAPSE, "{} MHz",
    "The clock of {} was low in the soak", 0)
# fmt: on


class When(StrEnum):
    """The conditions under which a figure was taken, as the manual puts them."""

    IMPORTED = "another tool's"
    KERNEL = "in kernel copies"
    WRITE = "in writes"
    STAGED = "through host memory"
    TWO_WAY = "both ways at once"
    PAGEABLE = "in pageable memory"
    SMALL = "of an unknown, small size"
    SECONDARY = "a plain copy was timed too"
    SWEPT = "one size of a sweep"
    ONE_DIRECTION = "the other direction is fine or untimed"
    UNKNOWN_LINK = "the link is unknown"
    NVLINK = "on equal NVLinks"
    ISLANDS = "between NVLink islands"
    MAYBE_FAR = "a faulty GPU may be its only neighbour"
    WHOLE_SET = "the total of a set"
    SLOWEST_FLOWS = "the slowest flows of a set"
    NEVER_ALONE = "no copy was timed alone"
    NARROW_WAY = "it fills its own PCIe link or uplink"
    FAR_MEMORY = "the GPU's own NUMA node can't be used"
    FAST_WHEN_SMALL = "small copies reach the link's rate"
    NARROW_SLOT = "the slot gives no more"
    HOT = "at the end of the soak"
    VGPU = "on a vGPU"
    BOARD = "on an SXM board"
    COLD = "a buffer under 64 MiB"
    FP32 = "in FP32 or TF32"
    POWER_BOUND = "a model with little power for its rate"
    SECOND_HALF = "the second half of a run"
    SLOWEST_STRETCH = "the slowest three samples in a row"
    FULL_ALL_REDUCE = "all-reduce on 8 GPUs or more"
    RING = "a ring collective"
    ALL_TO_ALL = "all-to-all"
    ONE_GPU_EACH = "between two hosts, with one GPU on each"
    LOOPBACK = "in loopback"
    LAPTOP = "a limit that a laptop could have"
    FORCED = "an NCCL setting rules out the usual way"


class Yardstick(StrEnum):
    """What a figure is held against, as findings and the manual put it."""

    # The evaluator works these out from the other figures.
    BEST_SIBLING = "the best on this node"
    MEDIAN_SIBLING = "the others' median"
    MAJORITY = "what most GPUs reach"
    SLOWEST_SIBLING = "the slowest of the others"
    OTHER_RUN = "the best run of the same test"
    FIXED = "a fixed floor"
    # Whoever makes a figure supplies these.
    NORMAL = "the link's typical rate"
    FASTEST_LINK = "the most that the model's link can carry"
    SMALLEST_COPIES = "what copies of 1 MiB would reach"
    OTHER_DIRECTION = "the other direction"
    OTHER_TEST = "the path's fastest other test"
    OTHER_SIZES = "the rate at other large sizes"
    SMALLER_SIZES = "the rate at smaller sizes"
    BEST_SIZE = "the rate at the best size"
    LARGEST_SIZE = "the rate at the largest size"
    LIKE_PAIRS = "similar pairs"
    DETOUR = "a detour through a third GPU"
    OTHER_GPUS = "the other GPUs' paths"
    LINE_RATE = "the NVLink line rate"
    BRIDGE = "the line rate of the model's NVLink bridges"
    HOST_COPIES = "the CPU-GPU copies"
    STAGED_COPY = "the same copy through host memory"
    OTHER_STAGED_COPY = "another pair's copy through host memory"
    EARLIER = "what it reached at other times"
    BEFORE_SOAK = "the same copy before the soak"
    OTHERS_UNDER_LOAD = "what the other paths keep under load"
    BOTH_ENDS = "what both of its ends can do"
    TYPICAL = "the lowest typical rate"
    FP32_DATA_SHEET = "the data sheet's FP32 rate"
    ALONE = "one copy alone"
    PART = "the model's specification"
    SLOT = "the driver's maximum"
    DATA_SHEET = "the data sheet"
    INFERRED_PEAK = "the inferred peak"
    NVLINK_COPY = "what NVLink or xGMI should carry at this size"
    PCIE_COPY = "what PCIe should carry at this size"
    PCIE_RING = "the slowest timed copy on the ring's way"
    USUAL_PORTS = "the line rate of the usual network ports"
    STATED_PORTS = "the line rate of the ports that you state"
    PORT_RATE = "the port's line rate"
    LIKE_RUNS = "the median of like runs"
    ETHERNET = "10 Gb/s Ethernet"
    EXPECTED = "what you expect"
    DEFAULT = "the card's default"
    DEFAULT_OF_PART = "the model's usual default"


@dataclass(slots=True, eq=False)
class Figure:
    measure: Measure
    ends: tuple[End, ...]
    """A GPU, the source and destination of a path, or the GPUs of a set."""
    value: float
    place: Origin | None
    """Where it stands in the input."""
    conditions: frozenset[When]
    test: Hashable
    """Equal for figures that should be alike: the same test, on the same model and class of path."""
    run: Hashable
    """Equal for figures that were taken together."""
    yardsticks: dict[Yardstick, float] = field(default_factory=dict)
    samples: Sequence[float] = ()
    """If given, their scatter earns the figure the benefit of the doubt."""
    detail: str = ""
    """What sets it apart from the measure's other figures, such as `at 8 GiB`."""
    typical: tuple[float, float] | None = None
    """From the least to the most that healthy hardware of its model has measured."""

    def hold_to_typical(self, typical: tuple[float, float] | None) -> None:
        if typical:
            self.typical, self.yardsticks[Yardstick.TYPICAL] = typical, typical[0]

    @property
    def gpus(self) -> list[int]:
        return [end for end in self.ends if isinstance(end, int)]

    @property
    def is_between_gpus(self) -> bool:
        return self.measure.is_of_paths and len(self.gpus) == 2

    @property
    def basis(self) -> Basis:
        return "reported" if When.IMPORTED in self.conditions or self.measure.is_read_from_driver else "measured"


def conditions_of(origin: Origin | None, **conditions: object) -> frozenset[When]:
    """The members of `When` that are true, named in lower case. A figure with an origin is imported."""
    holding = [When[name.upper()] for name, is_true in conditions.items() if is_true]
    return frozenset([*holding, When.IMPORTED] if origin else holding)


def gpus_in(figures: Iterable[Figure]) -> set[int]:
    return {end for figure in figures for end in figure.ends if isinstance(end, int)}
