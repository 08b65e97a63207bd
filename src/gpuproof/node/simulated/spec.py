"""Node files: what a simulated node is made of, and what is wrong with it."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from gpuproof.node.simulated.host_spec import HostSpec
from gpuproof.node.simulated.spec_files import SpecFiles
from gpuproof.record.base import Model
from gpuproof.record.telemetry import Sensor
from gpuproof.units import GIB

# Above the largest NVLink domain, 72. The time of a check grows with the square of the count.
MAX_SIMULATED_GPUS = 128

FaultKind = Literal[
    "narrow-link",
    "slow-host-link",
    "slow-host-memory",
    "slow-peer-link",
    "corrupt-peer-copy",
    "hung-peer-copy",
    "poor-cooling",
    "power-brake",
    "low-power-limit",
    "wrong-results",
    "bad-memory",
    "slow-memory",
    "falls-off-bus",
    "lost-nvlinks",
    "link-errors",
    "slow-compute",
    "hung-compute",
    "slow-collective",
    "fabric-not-ready",
    "fabric-degraded",
    "repair-pending",
    "unrepairable-memory",
    "port-down",
    "degraded-port",
    "port-errors",
]
PEER_FAULTS: tuple[FaultKind, ...] = ("slow-peer-link", "corrupt-peer-copy", "hung-peer-copy")
PORT_FAULTS: tuple[FaultKind, ...] = ("port-down", "degraded-port", "port-errors")
Feature = Literal["cublas", "nccl", "xids", "counters", "throttle_reasons"] | Sensor

Indices = Annotated[list[NonNegativeInt], Field(min_length=1)]
Generation = Literal[1, 2, 3, 4, 5, 6]
Lanes = Literal[1, 2, 4, 8, 16]
NumaNode = Annotated[int, Field(ge=0, lt=64)]
Rate = Annotated[float, Field(ge=0.001, le=100_000)]


class LinkSpec(Model):
    """A boundary around some GPUs, which a flow crosses when exactly one of its ends is inside."""

    gpus: Indices | None = None
    each_gpu: bool = False
    carries: Literal["all", "host", "peer"] = "all"
    out_gb_s: Rate | None = None
    in_gb_s: Rate | None = None
    flow_gb_s: Rate | None = None

    @model_validator(mode="after")
    def _has_one_boundary(self) -> Self:
        if self.each_gpu == (self.gpus is not None):
            raise ValueError("give either `gpus = [...]` or `each_gpu = true`")
        return self


class UplinkSpec(Model):
    """A PCIe switch between some GPUs and the CPU, which sysfs shows. Their host copies share its uplink."""

    gpus: Indices
    pcie_generation: Generation
    pcie_lanes: Lanes
    fitted_lanes: Lanes | None = None
    """What both ends can do, if it has trained at fewer."""


class FaultSpec(Model):
    kind: FaultKind
    gpus: Indices
    peers: Indices | None = None
    """Confines a peer fault to the paths between `gpus` and these. Without it, all their peer paths suffer."""
    factor: Annotated[float, Field(ge=0.01, le=1)] | None = None
    """The share that is left of the healthy rate, lanes, clock, limit or cooling."""
    data_type: Literal["fp8", "fp16", "bf16", "tf32", "fp32", "fp64"] | None = None
    """Confines `wrong-results` to the products of one type."""
    after_s: NonNegativeFloat = 0
    under_load: bool = False
    """It shows only while the GPU runs matrix products."""

    @model_validator(mode="after")
    def _keys_suit_kind(self) -> Self:
        if self.peers and self.kind not in PEER_FAULTS:
            raise ValueError(f"`peers` goes only with {', '.join(PEER_FAULTS)}")
        if self.data_type and self.kind != "wrong-results":
            raise ValueError("`data_type` goes only with wrong-results")
        return self


class CardSettings(Model):
    """What may be set for all the GPUs, or for some under `[[card]]`."""

    memory_gib: Annotated[float, Field(gt=0, le=4096)] | None = None
    pcie_generation: Generation | None = None
    pcie_lanes: Lanes | None = None
    numa_node: NumaNode | None = None
    hidden_numa: bool = False
    """Nothing says which NUMA node it is on, as in many VMs."""
    busy: bool = False
    mig: bool = False
    """Only a slice of it is visible."""
    vgpu: bool = False
    """It is a virtual GPU, which gets its turn on the card for part of the time."""
    far_host_buffer: bool = False
    """Its first pinned buffer lands on a distant NUMA node, as it may in a VM."""
    far_retests: NonNegativeInt = 0
    """So many fresh buffers after that one land there too, unless they are bound to a node."""
    weight: Annotated[float, Field(ge=0.01, le=100)] = 1
    """Its claim on a full link, relative to the other GPUs'."""
    cooling_time_s: PositiveFloat = 20
    """The time constant of its heat sink."""


class CardSpec(CardSettings):
    gpus: Indices
    gpu: str | None = None


class NodeSpec(CardSettings):
    """A node file. Whatever it leaves out is healthy for the model."""

    gpu: Annotated[str, Field(min_length=1, max_length=96)]
    gpus: Annotated[int, Field(ge=1, le=MAX_SIMULATED_GPUS)]
    noise: Annotated[float, Field(ge=0, le=1)] = 0
    seed: int = 0
    copy_overhead_us: Annotated[float, Field(ge=0, le=1e6)] = 10
    copy_engines: Literal["share", "take-turns", "drain"] = "share"
    """What one GPU's copies in one direction do: share the link, alternate, or run one stream after the other."""
    shared_memory_mib: NonNegativeFloat | None = None
    """The room in /dev/shm, if it is short."""
    peer_access: bool | None = None
    no_peer_access: list[Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]] = []
    """Pairs of which the first GPU can't reach the second."""
    pinned_limit_gib: NonNegativeFloat | None = None
    missing: list[Feature] = []
    forbidden_numa_nodes: list[NumaNode] = []
    """Those whose memory a cpuset withholds."""
    rails: Annotated[int, Field(ge=0, le=256)] = 0
    """The number of network ports."""
    port_gbit_s: Rate = 400
    port_link_layer: Literal["InfiniBand", "Ethernet", "EFA"] = "InfiniBand"
    kernel_log: list[str] = []
    """Messages for a health check to find, without their time stamps."""
    link: list[LinkSpec] = []
    uplink: list[UplinkSpec] = []
    card: list[CardSpec] = []
    fault: list[FaultSpec] = []
    host: HostSpec = HostSpec()

    @property
    def host_cpus(self) -> int:
        return self.host.cpus or 16 * self.gpus

    @property
    def host_memory_bytes(self) -> int:
        return 128 * GIB * self.gpus

    @model_validator(mode="after")
    def _names_its_own_gpus(self) -> Self:
        named = {
            "link": [link.gpus or [] for link in self.link],
            "uplink": [uplink.gpus for uplink in self.uplink],
            "card": [card.gpus for card in self.card],
            "fault": [fault.gpus + (fault.peers or []) for fault in self.fault],
            "no_peer_access": self.no_peer_access,
        }
        for key, entries in named.items():
            for number, gpus in enumerate(entries, 1):
                if max(gpus, default=0) >= self.gpus:
                    raise ValueError(f"{key} {number} names GPU {max(gpus)}, but the last GPU is {self.gpus - 1}")
        if self.gpus == 1 and any(fault.kind in PEER_FAULTS for fault in self.fault):
            raise ValueError("a fault of peer copies needs at least two GPUs")
        if self.rails < self.gpus and any(fault.kind in PORT_FAULTS for fault in self.fault):
            raise ValueError(f"a fault of ports needs a port for each GPU: set `rails = {self.gpus}`")
        return self


_FILES = SpecFiles("node", NodeSpec)
built_in_names = _FILES.built_in_names
load_spec = _FILES.load
