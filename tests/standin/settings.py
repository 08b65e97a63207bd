"""What a stand-in is told to be, beyond its node file."""

import json
import time
from dataclasses import asdict, dataclass, field

from gpuproof.node.simulated.cards import build_cards
from gpuproof.node.simulated.spec import load_spec

FOLDER_VARIABLE = "GPUPROOF_STANDIN"


@dataclass
class Settings:
    node: str
    """A built-in name, or the path of a node file."""
    speed: float = 1.0
    """How many seconds pass for heat and faults in one real second."""
    cuda_version: int = 13000
    nvml_version: str | None = None
    """If not that of the last driver for `cuda_version`."""
    cublas_major: int = 12
    absent: list[str] = field(default_factory=list)
    """Libraries that aren't installed: cuda, nvml, cublas or nccl."""
    statuses: dict[str, int] = field(default_factory=dict)
    """Functions that always return this status, and do nothing."""
    mishap: tuple[str, int, str] | None = None
    """A function, which call of it, and what happens then, just once: `error`, `hang`, `crash` or `stall`."""
    mig: list[int] = field(default_factory=list)
    """GPUs of which CUDA offers one slice, a seventh of the memory. Those that the node file marks are added."""
    pass_through: bool = False
    nvlinks_sleep: bool = False
    prohibited: list[int] = field(default_factory=list)
    forbidden: list[int] = field(default_factory=list)
    """GPUs that NVML counts, and that a cgroup keeps from this process."""
    lost: list[int] = field(default_factory=list)
    """GPUs that fell off the bus earlier."""
    cuda_skips_lost: bool = False
    """CUDA starts without such GPUs, where it would otherwise fail."""
    counters: dict[str, int] = field(default_factory=dict)
    """Every GPU's error counters, by their names in a record's `health`."""
    fields: list[tuple[int, int]] = field(default_factory=list)
    """More of NVML's field values, each as its number and its value."""
    throttle_bits: int = 0
    """Reasons that are active even on an idle GPU."""
    sram_errors: dict[str, int] = field(default_factory=dict)
    """By their names in NVML's structure. The totals of ECC errors leave them out."""
    fabric: dict[str, int] = field(default_factory=dict)
    """NVML's numbers for `state`, `status`, `mask` or `summary`, in place of the node's."""
    flag_follows_version: bool = False
    """The flag for unrepairable memory lies where nvidia-ml-py has it, and not where nvml.h does."""
    others: list[dict] = field(default_factory=list)
    """Other work: `gpu`, `kind` (compute, graphics or hidden), `mib` and `percent` of utilisation."""
    port_trouble: dict[str, str] = field(default_factory=dict)
    """What befalls NCCL's large transfers through a port such as `mlx5_1`: `slow`, `hung`, `dead` or `corrupt`."""
    nccl_uses_sockets: bool = False
    has_gpudirect: bool = True
    started_s: float = field(default_factory=time.monotonic)

    def __post_init__(self):
        sliced = [card.index for card in build_cards(load_spec(self.node)) if card.settings.mig]
        self.mig = sorted({*self.mig, *sliced})

    def save(self, folder):
        (folder / "settings.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder):
        return cls(**json.loads((folder / "settings.json").read_text()))
