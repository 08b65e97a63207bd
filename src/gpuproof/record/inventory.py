"""What the machine says that it is. Whatever it doesn't say is None."""

import re

from gpuproof.record.base import Evidence, GpuIndex, Model

_AMD = re.compile(r"\b(?:amd|radeon|instinct|vega|navi|mi\d+\w*|0x[0-9a-f]{4})\b")


def is_amd(model: str | None) -> bool:
    return bool(model and _AMD.search(model.lower()))


class PcieLink(Model):
    generation: int | None = None
    lanes: int | None = None


class Uplink(Model):
    """A PCIe link between a switch above a GPU and what lies nearer to the CPU."""

    bus_id: str
    """Of the switch's upstream port."""
    link: PcieLink
    most: PcieLink | None = None
    """The best that both of its ends can do."""


class LinkState(Model):
    """A GPU's links at one moment."""

    pcie: PcieLink | None = None
    nvlinks_active: int | None = None


class Process(Model):
    """Other work found on a GPU."""

    pid: int | None = None
    name: str | None = None
    memory_bytes: int | None = None


class Gpu(Evidence):
    """One GPU, under nvidia-smi's index."""

    index: GpuIndex
    model: str | None = None
    uuid: str | None = None
    serial: str | None = None
    bus_id: str | None = None
    vbios: str | None = None
    compute_capability: tuple[int, int] | None = None
    multiprocessors: int | None = None
    memory_bytes: int | None = None
    memory_bus_bits: int | None = None
    max_memory_clock_mhz: float | None = None
    """Left out for a GPU that shares the CPU's memory, where the driver counts it another way."""
    free_memory_bytes: int | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    max_clock_mhz: float | None = None
    slowdown_c: float | None = None
    shutdown_c: float | None = None
    ecc_enabled: bool | None = None
    mig_enabled: bool | None = None
    vgpu: bool | None = None
    """It is a virtual GPU, which takes turns with others on one card."""
    numa_node: int | None = None
    fastest_numa_node: int | None = None
    """The node whose memory gave the fastest copies, if slow ones made the check try them all."""
    cpu_affinity: str | None = None
    """As taskset writes it: `0-31,64-95`."""
    pcie_max: PcieLink | None = None
    """The best that the card and its slot agree on."""
    pcie_loaded: PcieLink | None = None
    """Read while the GPU was busy. An idle link drops its generation and width, so idle readings stay out."""
    pcie_slot: PcieLink | None = None
    """The best that the port above the GPU can do."""
    pcie_uplinks: list[Uplink] = []
    """From the GPU towards the CPU. A VM may make them up."""
    nvlinks_active: int | None = None
    nvlinks_total: int | None = None
    dcgm_tests_passed: list[str] = []
    """Those of `dcgmi diag` that gave it work."""
    processes: list[Process] = []
    busy: bool = False
    """Other work was using it, so it was left alone."""

    @property
    def is_part_of_a_card(self) -> bool:
        """A MIG slice or a vGPU, to which the model's figures don't apply."""
        return bool(self.mig_enabled or self.vgpu)


class Host(Model):
    name: str | None = None
    kernel: str | None = None
    cpu: str | None = None
    cpu_count: int | None = None
    memory_bytes: int | None = None
    numa_nodes: int | None = None
    usable_numa_nodes: list[int] = []
    """Those that have CPUs, and memory that the check was allowed to use."""
    port_count: int | None = None
    """Of RDMA ports, up or not."""
    virtualisation: str | None = None
    driver_version: str | None = None
    cuda_version: str | None = None
    libraries: dict[str, str] = {}
    """Versions of the libraries that did the measuring, by name."""
    environment: dict[str, str] = {}
    """Only the CUDA and NCCL settings that affect the result."""


class PciGpu(Model):
    """A GPU's place in the PCI tree."""

    bus_id: str
    bridge_bus_ids: list[str] = []
    """Of the ports and switches between it and the CPU."""


class ClaimedPath(Evidence):
    """What the driver says of the way between two GPUs."""

    src: GpuIndex
    dst: GpuIndex
    kind: str | None = None
    """As `nvidia-smi topo -m` writes it: NV18, PIX, PXB, PHB, NODE or SYS."""
    peer_access: bool | None = None
    """Whether `src` can reach the memory of `dst` directly."""

    @property
    def is_behind_one_switch(self) -> bool:
        """That is NCCL's default reach for P2P over PCIe: not across a CPU."""
        return self.kind in ("PIX", "PXB")
