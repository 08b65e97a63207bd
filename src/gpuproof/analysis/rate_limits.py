"""Every limit on a rate, or on anything else of which more is better. The manual's tables are made from these rows."""

from dataclasses import KW_ONLY, dataclass

from gpuproof.analysis import figures as measures
from gpuproof.analysis.figures import Measure, When, Yardstick


@dataclass(frozen=True, eq=False)
class Limit:
    """Shares of the yardstick, or amounts if it is `FIXED`. For each yardstick, the first row that fits counts."""

    against: Yardstick
    when: tuple[When, ...]
    """All of these must hold."""
    why: str
    _: KW_ONLY
    fail: float = 0
    """Under this, a figure of gpuproof's own fails. Another tool's wasn't measured again, and only warns."""
    fails_imported: bool = False
    warn: float = 0
    doubt: float = 0
    """Under this, the figure may be a fault or the machine's design. It is a gap, whatever else was measured."""
    proof: float = 0
    """Under this, the figure shows nothing. That is a gap unless another figure speaks for the part."""
    most: float = float("inf")
    """Over this, the figure can't have come from the hardware."""
    only_if_all: bool = False
    """It counts only when all the figure's siblings miss it too."""
    advice: str = ""
    """What to do about a fault, if the finding's kind doesn't say it."""
    settle: str = ""
    """What would settle a gap."""


_RERUN = "Run the test again while the node is idle, or run `gpuproof check`."
_RUNS_DIFFER = (
    "If the runs were of different GPUs, as under CUDA_VISIBLE_DEVICES, or of before and after a repair, analyse them "
    "separately. If not, the fault comes and goes: run `gpuproof check` while the node is idle."
)
_ACS = (
    "P2P copies this slow usually come from ACS or the IOMMU. Turn off ACS on the PCIe switches, or boot with "
    "iommu=pt. Meanwhile, NCCL_P2P_DISABLE=1 avoids these paths."
)
_SWITCHES = "Check the PCIe switches' firmware and ACS settings."
_NVLINKS = (
    "Check `nvidia-smi nvlink -s` and, with NVSwitch, that Fabric Manager runs. If a reset doesn't bring the links "
    "back, have the node repaired."
)
_FAR_MEMORY = (
    "Give the job the CPUs and memory of the GPU's own NUMA node: widen --cpuset-mems in Docker, or the allocation in "
    "Slurm."
)
_HOST_MEMORY = (
    "The link is healthy, so look at the host's memory: other tenants' load, empty memory channels, or an IOMMU with "
    "small pages."
)
_SLOT = "This is how the board is built. Move the card to a faster slot, or give it the work that copies least."
_UPLINK = (
    "Compare LnkCap and LnkSta of that port in `sudo lspci -vv`, and have the switch's cable or riser checked. If "
    "the machine is built that way, this is its limit."
)
_HOT_LINK = "The link fails when it is hot. Check the cooling, and reseat the card, its riser or its bridge."
_TRANSPORT = "NCCL_DEBUG=INFO shows which transport NCCL chose."
_NO_SETTING = f"and that no setting such as NCCL_P2P_DISABLE is in force. {_TRANSPORT}"
NAME_THE_MODEL = "Name the model with --gpu or, if gpuproof doesn't know it, give its figures with --expect."
_PINNED = "Time one-way copies of pinned memory."
_LARGER = "Run nvbandwidth again without -b."
_ALONE = "Run the copies one at a time."
_WRONG_MODEL = "Check the model and the tool's version, and run it again."
_TOPOLOGY = "Add the output of `nvidia-smi topo -m` and the other GPU-GPU tests, or run `gpuproof check`."
_UNFORCED = "Run it again without that setting."
_PORTS = (
    "If the hosts have fewer or slower ports, give the rate for each GPU as port_gbit_s in a file for --expect. If "
    f"not, run it again with sizes of 1 GiB or more: {_TRANSPORT}"
)
_RDMA_RERUN = "Run it again on an idle network, with -a -q 4, and give `ibstat` from both hosts."
_RDMA = (
    "Run it again with -a -q 4, on the CPUs of the card's NUMA node. If it stays slow, test each end with another "
    "partner, and check the slow one's cable and PCIe link."
)

Y, W = Yardstick, When

# fmt: off
_SWEPT_COPIES = Limit(Y.OTHER_SIZES, (W.SWEPT,), "From 32 MB up, a healthy link's rate is flat within 20%.", warn=0.5)
_IMPOSSIBLE = Limit(Y.FASTEST_LINK, (), "The copy didn't cross the link, or the model is wrong.",
    most=1.3, settle=_WRONG_MODEL)
_BEFORE_SOAK = Limit(Y.BEFORE_SOAK, (), "The load lowers the clocks of every GPU, and may slow all their copies alike.",
    fail=0.3, warn=0.72, advice=_HOT_LINK)
_NARROW_SLOT = Limit(Y.BEST_SIBLING, (W.NARROW_SLOT,), "Many desktop boards have one fast slot.", warn=1, advice=_SLOT)
_TYPICAL = Limit(Y.TYPICAL, (), "Healthy chips, and the tools that measured them, differ by up to a tenth.", warn=0.85)
_SAME_PATH = [
    Limit(Y.OTHER_TEST, (W.TWO_WAY,), "Healthy links give each of two ways 44% or more.", warn=0.35),
    Limit(Y.OTHER_TEST, (W.KERNEL,), "NCCL copies with kernels, which reach 70% of a copy engine.", warn=0.4),
    Limit(Y.OTHER_TEST, (), "The lowest share in published runs is 73%.",
        fail=0.25, warn=0.4, doubt=0.5, settle=_RERUN),
    Limit(Y.OTHER_RUN, (W.TWO_WAY,), "Tools differ in how they time these.", warn=0.4, advice=_RUNS_DIFFER),
    Limit(Y.OTHER_RUN, (W.STAGED,), "The same.", warn=0.4, advice=_RUNS_DIFFER),
    Limit(Y.OTHER_RUN, (W.PAGEABLE,), "The CPU sets their pace.", warn=0.4, advice=_RUNS_DIFFER),
    Limit(Y.OTHER_RUN, (), "A good run mustn't hide a bad one.", warn=0.6, advice=_RUNS_DIFFER),
    Limit(Y.SMALLEST_COPIES, (W.SMALL,), "Not even nvbandwidth's smallest buffer explains it.", warn=0.65),
]
_AT_ONCE = [
    Limit(Y.ALONE, (W.WHOLE_SET,), "Flows that share a link still add up to its rate.", warn=0.4, advice=_SWITCHES),
    Limit(Y.ALONE, (W.SLOWEST_FLOWS,), "The link that holds a flow back is full of flows about as slow.",
        warn=0.15, advice=_SWITCHES),
    Limit(Y.MEDIAN_SIBLING, (W.NEVER_ALONE,), "A link with half its lanes would stand out by more.",
        doubt=0.7, settle=_ALONE),
    Limit(Y.SLOWEST_SIBLING, (), "A shared link slows two flows at least, and about alike.", doubt=0.5, settle=_RERUN),
    Limit(Y.OTHER_RUN, (), "A good run mustn't hide a bad one.", warn=0.4, advice=_RUNS_DIFFER),
    Limit(Y.LINE_RATE, (), "A board must show that the copies took its links.", doubt=0.45, settle=_ALONE),
    Limit(Y.NORMAL, (W.NEVER_ALONE,), "Sharing lowers a rate, so these can clear a link but not blame one.",
        doubt=0.4, settle=_ALONE),
    Limit(Y.FIXED, (W.NEVER_ALONE, W.UNKNOWN_LINK), "A healthy PCIe 3 x16 link reaches this.",
        doubt=9.6, settle=_ALONE),
]

RATE_LIMITS: dict[Measure, list[Limit]] = {
    measures.HOST_COPY: [
        Limit(Y.BEST_SIBLING, (W.TWO_WAY, W.FAST_WHEN_SMALL), "A healthy H100 in a VM got 49% of an H200's.",
            warn=0.35, advice=_HOST_MEMORY),
        Limit(Y.BEST_SIBLING, (W.SECONDARY,), "These depend on the host's memory as much as on the link.", warn=0.5),
        Limit(Y.BEST_SIBLING, (W.TWO_WAY,), "The same.", fail=0.6, warn=0.6),
        Limit(Y.BEST_SIBLING, (W.PAGEABLE,), "The same.", fail=0.6, warn=0.6),
        Limit(Y.BEST_SIBLING, (W.NARROW_WAY,), "The limits on the link decide how grave that is.", warn=0.8),
        Limit(Y.BEST_SIBLING, (W.FAR_MEMORY,), "Across the sockets, about half is left.",
            fail=0.3, warn=0.8, advice=_FAR_MEMORY),
        Limit(Y.BEST_SIBLING, (W.FAST_WHEN_SMALL,), "The host's memory held a healthy H100 in a VM to 80%.",
            fail=0.3, warn=0.7, advice=_HOST_MEMORY),
        Limit(Y.BEST_SIBLING, (), "Healthy GPUs differ by up to 10%. 60% is half the lanes, with room for noise.",
            fail=0.6, warn=0.8),
        Limit(Y.MAJORITY, (W.SECONDARY,), "The plain copy decides how grave it is."),
        Limit(Y.MAJORITY, (W.IMPORTED,), "A board with unequal slots doesn't slow just a few of its GPUs.",
            fail=0.6, fails_imported=True),
        Limit(Y.NORMAL, (W.TWO_WAY,), "Healthy A100s copy at half of normal from the host while they copy to it.",
            proof=0.4, settle=_PINNED),
        Limit(Y.NORMAL, (W.SMALL,), "The size may be to blame.", proof=0.8, settle=_LARGER),
        Limit(Y.NORMAL, (W.KERNEL, W.SECONDARY), "The plain copy speaks for the link.",
            proof=0.65, settle=_RERUN),
        Limit(Y.NORMAL, (W.KERNEL,), "Kernels copy over PCIe more slowly than copy engines do.", warn=0.65),
        Limit(Y.NORMAL, (W.FAR_MEMORY,), "The memory is the likelier cause.", warn=0.8, advice=_FAR_MEMORY),
        Limit(Y.NORMAL, (W.FAST_WHEN_SMALL,), "That H100 gave 85%.", warn=0.7, advice=_HOST_MEMORY),
        Limit(Y.NORMAL, (W.ONE_DIRECTION,), "A healthy PCIe 5 host gave 37.5 GB/s one way and 56.4 the other.",
            warn=0.65),
        Limit(Y.NORMAL, (), "Azure's health checks ask for 88-92%.", warn=0.8),
        Limit(Y.FIXED, (W.PAGEABLE,), "The CPU sets their pace. This is more than PCIe 3 x4 carries.",
            proof=3.5, settle=_PINNED),
        Limit(Y.FIXED, (W.UNKNOWN_LINK, W.TWO_WAY), "A healthy PCIe 3 x16 link reaches this.",
            proof=9.6, settle=NAME_THE_MODEL),
        Limit(Y.FIXED, (W.UNKNOWN_LINK, W.ONE_DIRECTION), "Current models have PCIe 3 x8 at least. This is 65% of it.",
            warn=3.9, proof=9.6, settle=NAME_THE_MODEL),
        Limit(Y.FIXED, (W.UNKNOWN_LINK,), "80% of PCIe 3 x8.", warn=4.8, proof=9.6, settle=NAME_THE_MODEL),
        Limit(Y.OTHER_DIRECTION, (W.TWO_WAY,), "One way may crowd out the other.", doubt=0.35, settle=_PINNED),
        Limit(Y.OTHER_DIRECTION, (W.PAGEABLE,), "The CPU's work differs by direction.", doubt=0.35, settle=_PINNED),
        Limit(Y.OTHER_DIRECTION, (), "The lowest share in published runs is 66%.", doubt=0.5, settle=_RERUN),
        *_SAME_PATH, _SWEPT_COPIES, _IMPOSSIBLE,
    ],
    measures.PEER_COPY: [
        Limit(Y.BEST_SIBLING, (W.NVLINK, W.SECONDARY), "Each of two ways gets 51-86% of the line rate.", warn=0.5),
        Limit(Y.BEST_SIBLING, (W.NVLINK,), "Published NVLink matrices are even within 9%.", fail=0.6, warn=0.78),
        Limit(Y.MAJORITY, (W.ISLANDS,), "Across the sockets, half is normal.", doubt=0.45, settle=_RERUN),
        Limit(Y.DETOUR, (W.STAGED, W.SECONDARY), "Not judged: neighbours share an uplink, so theirs are slowest."),
        Limit(Y.DETOUR, (W.SECONDARY,), "In published runs these differ by a factor of two.", warn=0.45),
        Limit(Y.DETOUR, (W.STAGED,), "The pair may share an uplink.", doubt=0.45, settle=_TOPOLOGY),
        Limit(Y.DETOUR, (), "In a tree of switches no path is slower than a detour. A pattern that all GPUs share, "
            "such as a cube mesh, is wiring.", fail=0.6, warn=0.78),
        Limit(Y.OTHER_GPUS, (W.MAYBE_FAR,), "A healthy GPU would look the same.",
            doubt=0.78, settle="A faulty GPU may be its only neighbour: check again after the repair."),
        Limit(Y.OTHER_GPUS, (W.SECONDARY,), "In published runs these differ by a factor of two.", warn=0.45),
        Limit(Y.OTHER_GPUS, (), "Only for a GPU whose PCIe paths are all slow.", fail=0.6, warn=0.78),
        Limit(Y.LINE_RATE, (W.SMALL,), "The size may be to blame.", proof=0.7, settle=_LARGER),
        Limit(Y.LINE_RATE, (W.TWO_WAY,), "Healthy A100s give each way 51-86%.", warn=0.45),
        Limit(Y.LINE_RATE, (W.KERNEL,), "Kernels reach 66-81%.", warn=0.45),
        Limit(Y.LINE_RATE, (W.WRITE, W.IMPORTED), "p2pBandwidthLatencyTest doesn't say when a kernel wrote.",
            warn=0.62),
        Limit(Y.LINE_RATE, (), "Healthy nodes reach 83-93%. Azure's health checks ask for 74-78%.", fail=0.6, warn=0.7),
        Limit(Y.BRIDGE, (), "Some of the bridges may be missing.", doubt=0.45, settle=_TOPOLOGY),
        Limit(Y.HOST_COPIES, (W.STAGED, W.TWO_WAY, W.IMPORTED), "Two ways, with two legs each, may share one uplink.",
            warn=0.14, only_if_all=True),
        Limit(Y.HOST_COPIES, (W.STAGED, W.IMPORTED), "Another tool may not overlap the two legs.",
            warn=0.275, doubt=0.35, only_if_all=True, settle=_RERUN),
        Limit(Y.HOST_COPIES, (W.ISLANDS, W.TWO_WAY), "Two ways may share one socket link.",
            warn=0.15, only_if_all=True),
        Limit(Y.HOST_COPIES, (W.TWO_WAY,), "Two ways may share one uplink.", warn=0.275, only_if_all=True),
        Limit(Y.HOST_COPIES, (W.SECONDARY,), "The plain copy speaks for the link.", warn=0.275, only_if_all=True),
        Limit(Y.HOST_COPIES, (W.ISLANDS,), "Every such path may cross the sockets, where half is normal.",
            warn=0.3, doubt=0.4, only_if_all=True, settle=_TOPOLOGY),
        Limit(Y.HOST_COPIES, (), "PCIe peer copies use the same link. Where no CPU-GPU copy was timed, half the "
            "model's normal rate stands in.", warn=0.55, only_if_all=True),
        Limit(Y.NORMAL, (), "Where no CPU-GPU copy was timed, the slots may be slower than the card.",
            doubt=0.4, only_if_all=True, settle="Add a test of CPU-GPU copies, or run `gpuproof check`."),
        Limit(Y.STAGED_COPY, (W.IMPORTED,), "ACS and IOMMU faults make direct copies 2 to 14 times slower than staged.",
            fail=1 / 3, fails_imported=True, warn=0.55, advice=_ACS),
        Limit(Y.STAGED_COPY, (), "gpuproof's staged copies overlap their legs, so are faster.", fail=0.25, advice=_ACS),
        Limit(Y.OTHER_STAGED_COPY, (W.IMPORTED,), "That pair may have a shorter way.",
            fail=1 / 3, fails_imported=True, advice=_ACS),
        Limit(Y.OTHER_STAGED_COPY, (), "The same, with overlapped legs.", fail=0.25, advice=_ACS),
        Limit(Y.FIXED, (W.STAGED,), "Over a shared PCIe 3 uplink, both ways at once, these get 3 GB/s.",
            proof=2.5, settle=_RERUN),
        Limit(Y.FIXED, (), "One lane of PCIe 1 copies 0.19 GB/s.",
            fail=0.063, fails_imported=True, warn=0.095, proof=2.5, advice=_ACS, settle=_RERUN),
        Limit(Y.OTHER_DIRECTION, (W.SECONDARY,), "One way may crowd out the other.", warn=0.4),
        Limit(Y.OTHER_DIRECTION, (), "The lowest share in published runs is 73%.",
            fail=0.25, warn=0.4, doubt=0.5, settle=_RERUN),
        *_SAME_PATH, _SWEPT_COPIES, _IMPOSSIBLE,
    ],
    measures.HOST_COPIES_AT_ONCE: _AT_ONCE,
    measures.PEER_COPIES_AT_ONCE: _AT_ONCE,
    measures.HOT_HOST_COPY: [
        Limit(Y.OTHERS_UNDER_LOAD, (), "The soak pins other host memory, which may differ by a fifth.",
            fail=0.6, warn=0.75, advice=_HOT_LINK),
        _BEFORE_SOAK,
    ],
    measures.HOT_PEER_COPY: [
        Limit(Y.OTHERS_UNDER_LOAD, (), "As among GPUs before the soak.", fail=0.6, warn=0.78, advice=_HOT_LINK),
        _BEFORE_SOAK,
    ],
    measures.PCIE_WIDTH: [
        _NARROW_SLOT,
        Limit(Y.BEST_SIBLING, (), "One card that differs has a fault.", fail=1),
        Limit(Y.PART, (W.BOARD,), "A board wires all the lanes.", fail=1),
        Limit(Y.PART, (W.NARROW_SLOT,), "The slot costs speed, though nothing is broken.", warn=1, advice=_SLOT),
        Limit(Y.PART, (), "A whole node on narrower slots is how it was built. T4s and some consumer cards are x8 by "
            "design.", warn=1),
        Limit(Y.SLOT, (W.UNKNOWN_LINK,), "It stands in where the catalogue is silent.", warn=1),
        Limit(Y.EARLIER, (), "A healthy link keeps its width under load.", fail=1),
        Limit(Y.FIXED, (W.UNKNOWN_LINK,), "No GPU is made for under 4 lanes, and few for under 8.",
            warn=4, doubt=8, settle=NAME_THE_MODEL),
    ],
    measures.PCIE_GENERATION: [
        _NARROW_SLOT,
        Limit(Y.BEST_SIBLING, (), "One card that differs has a fault.", fail=1),
        Limit(Y.PART, (), "A whole node on older slots is how it was built.", warn=1),
        Limit(Y.SLOT, (), "The card and its slot agreed on more.", warn=1),
        Limit(Y.EARLIER, (), "A healthy link keeps its speed under load.", fail=1),
        Limit(Y.FIXED, (W.UNKNOWN_LINK,), "Current models have PCIe 3 at least.", doubt=3, settle=NAME_THE_MODEL),
    ],
    measures.PCIE_UPLINK: [
        Limit(Y.BOTH_ENDS, (), "It trained at less than it could, which costs the GPU speed.", warn=1, advice=_UPLINK),
        Limit(Y.BEST_SIBLING, (), "Alike for all GPUs, a narrow uplink is the design, as on AWS p5.",
            warn=0.8, advice=_UPLINK),
        Limit(Y.FIXED, (), "No server puts a GPU behind less than PCIe 3 x8.", warn=6, advice=_UPLINK),
    ],
    measures.NVLINKS_UP: [
        Limit(Y.EARLIER, (), "A healthy link stays up under load.", fail=1, advice=_NVLINKS),
        Limit(Y.BEST_SIBLING, (W.BOARD,), "A board wires all its GPUs alike.", fail=1, advice=_NVLINKS),
        Limit(Y.BEST_SIBLING, (), "A bridge is optional, so a PCIe card with no link at all isn't judged.",
            warn=1, advice=_NVLINKS),
        Limit(Y.PART, (), "From A100 on a board wires all the links, and before that one at least.",
            fail=1, advice=_NVLINKS),
    ],
    measures.NVLINKS_OF_PAIR: [
        Limit(Y.LIKE_PAIRS, (), "Only a cube mesh, with one link or two a pair, is uneven by design.",
            warn=1, advice=_NVLINKS),
    ],
    measures.NVLINK_PEERS: [
        Limit(Y.PART, (), "From A100 on, a board joins every pair of its GPUs.", fail=1, advice=_NVLINKS),
    ],
    measures.MEMORY_BANDWIDTH: [
        Limit(Y.MEDIAN_SIBLING, (W.IMPORTED,), "It may have shared the GPU with other work.", warn=0.765),
        Limit(Y.MEDIAN_SIBLING, (), "Healthy chips of one model differ by up to a tenth.", warn=0.85),
        Limit(Y.BEST_SIBLING, (W.IMPORTED,), "The median hides a fault that most GPUs have.", warn=0.675),
        Limit(Y.BEST_SIBLING, (), "The same.", fail=0.55, warn=0.75),
        Limit(Y.OTHER_RUN, (), "A good run mustn't hide a bad one.", warn=0.5, advice=_RUNS_DIFFER),
        Limit(Y.TYPICAL, (W.HOT,), "The clocks are still those of the load.", warn=0.75),
        _TYPICAL,
        Limit(Y.DATA_SHEET, (W.IMPORTED, W.COLD), "bandwidthTest reads 32-47% before the clocks have risen.", warn=0.2),
        Limit(Y.DATA_SHEET, (W.IMPORTED,), "nvbandwidth reads 46-55% on healthy HBM cards.", warn=0.35),
        Limit(Y.DATA_SHEET, (), "Healthy cards copy at 70-90%, reads and writes together.", warn=0.6),
        Limit(Y.INFERRED_PEAK, (W.IMPORTED,), "As for a cold GPU.", warn=0.2),
        Limit(Y.INFERRED_PEAK, (), "From the bus width and clock. ECC costs GDDR memory up to an eighth.", warn=0.5),
    ],
    measures.MATMUL_RATE: [
        Limit(Y.EARLIER, (W.SECOND_HALF,), "Against its first quarter. A healthy T4 loses a sixth as it warms.",
            warn=0.65),
        Limit(Y.EARLIER, (W.SLOWEST_STRETCH,), "Against its fastest quarter.", warn=0.5),
        Limit(Y.MEDIAN_SIBLING, (W.IMPORTED,), "It may have shared the GPU with other work.", warn=0.765),
        Limit(Y.MEDIAN_SIBLING, (), "Under a power cap, healthy chips differ by up to a tenth.", warn=0.85),
        Limit(Y.BEST_SIBLING, (W.IMPORTED,), "The median hides a fault that most GPUs have.", warn=0.675),
        Limit(Y.BEST_SIBLING, (), "The same.", fail=0.55, warn=0.75),
        Limit(Y.OTHER_RUN, (), "A good run mustn't hide a bad one.", warn=0.6, advice=_RUNS_DIFFER),
        _TYPICAL,
        Limit(Y.FP32_DATA_SHEET, (), "Under their power caps, healthy cards burn at 35% of it or more.", warn=0.25),
        Limit(Y.DATA_SHEET, (W.IMPORTED, W.FP32), "gpu-burn reaches 3% of the BF16 rate or more. This tells only a "
            "collapse.", warn=0.012),
        Limit(Y.DATA_SHEET, (W.POWER_BOUND,), "Up to 400 W, with 0.9 TFLOPS a watt or more. A healthy L4 sustains "
            "43-49%.", warn=0.25),
        Limit(Y.DATA_SHEET, (), "On random data, healthy cards sustain 55-75% of the dense rate.", warn=0.4),
        Limit(Y.INFERRED_PEAK, (), "That of the slowest model of its architecture, at the clock that it ran at.",
            warn=0.5),
    ],
    measures.BUS_BANDWIDTH: [
        Limit(Y.TYPICAL, (), "For all-reduce on a whole host, by the ring unless the run was told to use NVLS.",
            warn=0.85, advice=f"Check that all links are up, {_NO_SETTING}"),
        Limit(Y.NVLINK_COPY, (W.FORCED,), "The run tested another way.", proof=0.68, settle=_UNFORCED),
        Limit(Y.NVLINK_COPY, (W.FULL_ALL_REDUCE,), "Boards reach 90% or more: 235 GB/s on A100, 360-480 on H100.",
            warn=0.68, advice=f"Check that all links are up, {_NO_SETTING}"),
        Limit(Y.NVLINK_COPY, (), "Other operations and smaller teams reach about 75%.",
            warn=0.5, advice=f"Check that all links are up, {_NO_SETTING}"),
        Limit(Y.PCIE_RING, (W.FORCED,), "The run tested another way.", proof=0.2, settle=_UNFORCED),
        Limit(Y.PCIE_RING, (), "Alone, both ways or all at once. Two published machines reach 95% of it or more.",
            warn=0.4, advice=f"Check ACS, the IOMMU and the BIOS's NUMA nodes per socket, {_NO_SETTING}"),
        Limit(Y.PCIE_COPY, (W.FORCED,), "The run tested another way.", proof=0.1, settle=_UNFORCED),
        Limit(Y.PCIE_COPY, (), "Healthy machines differ tenfold with their CPUs and switches. An unknown model counts "
            "as PCIe 3 x8.", warn=0.1, advice=f"Check ACS and the IOMMU, {_NO_SETTING}"),
        Limit(Y.ETHERNET, (W.RING,), "Any network gives half of this.", warn=0.5, advice=_TRANSPORT),
        Limit(Y.ETHERNET, (), "The traffic of all a host's GPUs may share it.", warn=0.0625, advice=_TRANSPORT),
        Limit(Y.USUAL_PORTS, (W.RING,), "At the largest size: 150 GB/s for 8 A100s a host, and 300 from H100 on. The "
            "ports may be fewer by design.", doubt=0.75, settle=_PORTS),
        Limit(Y.USUAL_PORTS, (W.ALL_TO_ALL,), "Of one port, raised for the share of the bytes that stays inside a "
            "host. Healthy hosts reach 78-98%.", doubt=0.6, settle=_PORTS),
        Limit(Y.USUAL_PORTS, (W.ONE_GPU_EACH,), "Of one port. Healthy pairs reach 78-88% in send-receive.",
            doubt=0.6, settle=_PORTS),
        Limit(Y.USUAL_PORTS, (), "Of one port. Healthy hosts reach 30% of it in send-receive.",
            doubt=0.25, settle=_PORTS),
        Limit(Y.STATED_PORTS, (W.RING,), "Healthy rings reach 92% or more.", warn=0.75, advice=_TRANSPORT),
        Limit(Y.STATED_PORTS, (W.ALL_TO_ALL,), "Of one port, as above.", warn=0.6, advice=_TRANSPORT),
        Limit(Y.STATED_PORTS, (W.ONE_GPU_EACH,), "The same.", warn=0.25, doubt=0.6, advice=_TRANSPORT, settle=_PORTS),
        Limit(Y.STATED_PORTS, (), "The same.", warn=0.25, advice=_TRANSPORT),
        Limit(Y.BEST_SIZE, (), "At a fixed cost of 100 us per 8 ranks. Send-receive gets 35% at 64 MiB.", warn=0.2),
        Limit(Y.SMALLER_SIZES, (W.IMPORTED,), "A rate that falls as sizes grow is a fault on any hardware.", warn=0.5),
        Limit(Y.SMALLER_SIZES, (), "A check's sizes lie far apart, so the smaller are well short of the full rate.",
            warn=0.7),
        Limit(Y.LARGEST_SIZE, (W.RING,), "At a fixed cost of 100 us. Between hosts, from 32 MiB a rank.", warn=0.5),
        Limit(Y.OTHER_TEST, (), "In place against out of place, which move the same bytes.", warn=0.5),
        Limit(Y.OTHER_RUN, (), "A good run mustn't hide a bad one.", warn=0.5, advice=_RUNS_DIFFER),
        Limit(Y.FASTEST_LINK, (), "With NVLink SHARP it can exceed the line rate a little.",
            most=1.5, settle=_WRONG_MODEL),
    ],
    measures.RDMA_BANDWIDTH: [
        Limit(Y.PORT_RATE, (W.LOOPBACK,), "PCIe carries these twice, and no cable holds them back.",
            warn=0.7, advice=_RDMA),
        Limit(Y.PORT_RATE, (W.TWO_WAY,), "Each way. PCIe may be full before the port is.",
            warn=0.65, doubt=0.8, most=1.05, advice=_RDMA, settle=_RDMA_RERUN),
        Limit(Y.PORT_RATE, (), "At the best size from 64 KiB up. Others' checks ask for 90-96%.",
            warn=0.75, doubt=0.88, most=1.05, advice=_RDMA, settle=_RDMA_RERUN),
        Limit(Y.LIKE_RUNS, (), "Of three runs or more, where the port's rate is unknown.", warn=0.7, advice=_RDMA),
        Limit(Y.SMALLER_SIZES, (), "From 64 KiB up, a healthy port's rate is flat.",
            warn=0.6, doubt=0.8, settle=_RDMA_RERUN),
        Limit(Y.EARLIER, (), "With --run_infinitely.", warn=0.6, doubt=0.8, settle=_RDMA_RERUN),
    ],
    measures.POWER_LIMIT: [
        Limit(Y.EXPECTED, (), "A cut of under 5% costs less speed than cards differ by.", warn=0.95),
        Limit(Y.DEFAULT, (), "The same.", warn=0.95),
        Limit(Y.DEFAULT_OF_PART, (), "Makers of cards and servers choose their own defaults.", warn=0.85),
        Limit(Y.BEST_SIBLING, (), "Where neither default is known.", warn=0.85),
        Limit(Y.EARLIER, (W.LAPTOP,), "Where neither is known. A laptop moves its own limit.", warn=0.5),
        Limit(Y.EARLIER, (), "Where neither is known.", warn=0.85),
    ],
    measures.POWER_AT_CAP: [
        Limit(Y.MEDIAN_SIBLING, (), "GPUs at the same limit draw within a few percent of each other.", warn=0.85),
        Limit(Y.DEFAULT_OF_PART, (), "Makers of cards and servers choose their own defaults.", warn=0.85),
    ],
    measures.SOAK_CLOCK: [
        Limit(Y.MEDIAN_SIBLING, (), "Under one load, healthy clocks lie within a tenth of each other.", warn=0.8),
        Limit(Y.PART, (), "Even a T4 at its 70 W cap keeps over a third of its highest clock.", warn=0.3),
    ],
}
# fmt: on
