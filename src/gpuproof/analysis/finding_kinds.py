"""Every kind of finding: its id, how to name it, what to do about it, and its symptoms."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from gpuproof.record.base import Basis
from gpuproof.record.finding import Finding, Severity, gpu_parts

KINDS: dict[str, "FindingKind"] = {}
"""By id. A symptom comes before its causes."""


@dataclass(frozen=True, eq=False)
class FindingKind:
    id: str
    brief: str
    """The problem in a few words, for a headline."""
    advice: str
    _: KW_ONLY
    amd_advice: str = ""
    """In place of advice that names NVIDIA's tools."""
    board_advice: str = ""
    """In place of advice to reseat, for a GPU that is part of a server's board."""
    expected: str = ""
    """What healthy hardware shows, where the finding has no figure for it."""
    tool: str = ""
    """A command that a provider knows, and that tests the same thing."""
    sections: str = ""
    """Those of the page that show it, the best first."""
    symptoms: Iterable["FindingKind"] = ()
    """Findings on the same parts that it explains."""

    def __post_init__(self) -> None:
        KINDS[self.id] = self

    def finding(
        self, severity: Severity, gpus: Iterable[int], basis: Basis, summary: str, evidence: str, advice: str = ""
    ) -> Finding:
        """`advice` is for a cause that calls for another step than the kind's."""
        blamed = sorted(set(gpus))
        return Finding(
            id=self.id,
            severity=severity,
            gpus=blamed,
            parts=gpu_parts(blamed),
            basis=basis,
            summary=summary,
            evidence=evidence,
            next_step=advice or self.advice,
            brief=self.brief,
            expected=self.expected,
        )


REPLACE = "Have the card replaced."
RESET = "Stop its jobs, reset it (`sudo nvidia-smi -r`) or reboot, and check again."
_REPAIR = "Run no jobs on it. Look for Xid errors in `sudo dmesg`, and have it repaired."
_AMD_REPAIR = "Run no jobs on it. Look for amdgpu errors in `sudo dmesg`, and have it repaired."
_OR_REPLACE = "and for other processes on it. If all is normal, have the card replaced."
_SERVICE_BOARD = "Power-cycle the node and check again. If it is still there, have the GPU board serviced."
_BY_DESIGN = "That is how the machine is built."
_QUERY, _COPIES, _DIAGNOSTIC = "nvidia-smi -q", "nvbandwidth", "dcgmi diag -r 3"

# fmt: off
GPU_GROUPS = FindingKind("gpu-groups", "GPU groups",
    f"{_BY_DESIGN} Keep GPUs that exchange data in one group; `gpuproof place` chooses them.", sections="pairs")
SHARED_LINK = FindingKind("shared-link", "a shared link",
    f"{_BY_DESIGN} Avoid heavy copies on these GPUs at the same time; `gpuproof place` chooses others.",
    sections="sharing together")
NO_PEER_ACCESS = FindingKind("no-peer-access", "no P2P",
    "Prefer data or pipeline parallelism to tensor parallelism across such pairs.", sections="pairs")
DIRECTION_ASYMMETRY = FindingKind("direction-asymmetry", "one direction is slower",
    "Many healthy hosts differ like this. Plan offloading by the direction that the job uses.", sections="host sizes")
SLOW_HOST_MEMORY = FindingKind("slow-host-memory", "slow host memory",
    "The link is healthy. This matters only to jobs that copy much to or from the CPU, such as offloading.",
    sections="host sizes machine")
REPAIRED_MEMORY = FindingKind("repaired-memory", "repaired memory", "Nothing to do unless the counts grow.")
POWER_CAPPED = FindingKind("power-capped", "at the power cap",
    "Nothing to repair. Only a higher power limit, if `nvidia-smi -q -d POWER` allows one, gives a higher clock.",
    amd_advice="Nothing to repair. Only a higher power limit gives a higher clock.", sections="telemetry")
IDLE_GPU = FindingKind("idle-gpu", "idle",
    "Spread the work over all the GPUs, or release the spare ones. If the whole job pauses, look at data loading, "
    "checkpoints and evaluation.", sections="telemetry")
SPIN_WAIT = FindingKind("spin-wait", "waiting for another rank",
    "A collective looks like this while it waits for another rank. Find out what the late rank does at those times.",
    sections="telemetry")
FLEET_OUTLIER = FindingKind("fleet-outlier", "slower than other nodes",
    "Check the node again while it is idle. If it stays slow, keep it out of multi-node jobs.",
    expected="what the other nodes reach")
REGRESSION = FindingKind("regression", "slower than before",
    "Check the node again while it is idle. If it stays slow, find out what has changed on it.",
    expected="what it reached before")
CONFIG_DRIFT = FindingKind("config-drift", "set up differently",
    "Unless the node was built that way, look for the missing parts with `lspci` and `sudo dmesg`.",
    expected="the same as the other nodes")
JOB_FAILED = FindingKind("job-failed", "the job failed",
    "Start with the program's first error. If it comes back on the same GPU with other programs, run `gpuproof check`.",
    amd_advice="Start with the program's first error, and see whether it comes back on the same GPU.")
COLLECTIVE_TIMEOUT = FindingKind("collective-timeout", "a collective timed out",
    "The ranks that report a time-out are those that waited. Look at the one that is silent or behind: its own log, "
    "and `sudo dmesg` on its host.", expected="every rank joins each collective")
JOB_STALLED = FindingKind("job-stalled", "stopped while the others wait",
    "Look at that rank's own log and stack (`py-spy dump`), and at `sudo dmesg` on its host.",
    expected="all GPUs keep working", sections="telemetry", symptoms=[IDLE_GPU, SPIN_WAIT])
HOST_LIMIT = FindingKind("host-limit", "a limit of the host",
    "Give the job more of what it ran out of, or have it use less.", sections="machine")
SLOW_DISK = FindingKind("slow-disk", "a slow disk",
    "Keep models, data and checkpoints on a faster disk, such as the node's own NVMe, and test it with --disk.",
    tool="fio", sections="machine")
HOST_ERROR = FindingKind("host-error", "host hardware errors",
    "Move jobs off the node, and have its memory and CPUs checked. The BMC's log (`ipmitool sel list`) names the part.",
    expected="no machine check or memory error")
ACS_ENABLED = FindingKind("acs-enabled", "ACS is on",
    "On bare metal, turn off ACS on the PCIe switches between the GPUs and the network cards. A VM needs it on.",
    expected="ACS off on the GPUs' switches", tool="lspci -vvv", sections="machine")
OVERSUBSCRIBED = FindingKind("oversubscribed", "an oversubscribed fabric",
    "If the fabric was built that way, keep each job under as few switches as you can.", sections="network")
SLOW_UPLINK = FindingKind("slow-uplink", "a slow uplink",
    "Look for links that are down or slow between their switch and the spine (`iblinkinfo`, or the switch's own "
    "status).", expected="uplinks that carry as much as the others", tool="ib_write_bw", sections="network")
SLOW_PATH = FindingKind("slow-path", "a slow path between nodes",
    "Trace the route between them (`ibtracert` or `traceroute`), and read the error counters of the switches on it.",
    expected="the rate of the other pairs", tool="ib_write_bw", sections="network")
SLOW_PORT = FindingKind("slow-port", "a slow network port",
    "Reseat its cable and its card, and read the errors at both ends (`mlxlink`, or `ethtool -S` on Ethernet).",
    expected="the rate of like ports", tool="ib_write_bw", sections="network")
SLOW_NODE = FindingKind("slow-node", "a slow node",
    "Compare its drivers, firmware, ACS and IOMMU settings with a sound node's: `gpuproof fleet` shows what differs.",
    expected="the rate of the other nodes", tool="ib_write_bw", sections="network")
SOCKET_FALLBACK = FindingKind("socket-fallback", "NCCL fell back to TCP",
    "If the hosts have InfiniBand, RoCE or EFA, give the container /dev/infiniband and its libraries, and check "
    "NCCL_IB_DISABLE and NCCL_IB_HCA.", expected="RDMA between hosts")
NO_GPUDIRECT = FindingKind("no-gpudirect", "GPUDirect RDMA is off",
    "Check NCCL_NET_GDR_LEVEL and ACS, and that the driver offers dma-buf or nvidia-peermem works.",
    expected="GPUDirect RDMA")
PORT_DOWN = FindingKind("port-down", "a network port is down",
    "Check its cable, its transceiver and the switch's port.", expected="the port stays up", tool="ibstat")
DEGRADED_PORT = FindingKind("degraded-port", "a slow network port",
    "Reseat its cable, and check the transceiver and the speed that is set on the switch's port.",
    expected="the same rate as like ports", tool="ibstat")
PORT_ERRORS = FindingKind("port-errors", "network port errors",
    "Check its cable, its transceiver and the card's firmware.", expected="no port errors", tool="ibstat")
NETWORK_ERROR = FindingKind("network-error", "network errors",
    "Check the ports at both ends (`ibstat`) and the switches between them, and whether the peer was still running.",
    expected="no failed transfers", tool="ib_write_bw")
DRIVER_ERROR = FindingKind("driver-error", "a driver error",
    "Reboot the node, and see whether `nvidia-smi` lists every GPU. If it recurs, have the node serviced.",
    amd_advice="Reboot the node, and see whether `amd-smi list` shows every GPU. If it recurs, have it serviced.",
    expected="the driver starts every GPU", tool=_QUERY)
WRONG_HARDWARE = FindingKind("wrong-hardware", "not what was ordered",
    "Ask the provider for the hardware that you ordered.", sections="gpus")
DATA_CORRUPTION = FindingKind("data-corruption", "corrupt copies", _REPAIR, amd_advice=_AMD_REPAIR,
    expected="every byte arrives intact", tool=_COPIES, sections="pairs host")
HANG = FindingKind("hang", "hangs", _REPAIR, amd_advice=_AMD_REPAIR,
    expected="all work finishes", sections="pairs host")
COMPUTE_ERROR = FindingKind("compute-error", "wrong results",
    "Run no jobs on it, and distrust what it has computed. Undo any overclocking, or else have the card replaced.",
    expected="0 wrong values", tool=_DIAGNOSTIC, sections="compute")
LINK_ERRORS = FindingKind("link-errors", "link errors", "Reseat the card, its riser or its cable, and check again.",
    board_advice=_SERVICE_BOARD, expected="no new link errors", tool=_QUERY, sections="health")
RESET_REQUIRED = FindingKind("reset-required", "needs a reset", RESET, expected="no reset pending", tool=_QUERY)
STRAGGLER = FindingKind("straggler", "slower than the others",
    "A synchronous job runs at the pace of its slowest GPU. Check that the work is split evenly, then test the card "
    "with `gpuproof check --only compute`.",
    amd_advice="A synchronous job runs at the pace of its slowest GPU. Check that the work is split evenly.",
    expected="the clock of the other GPUs", tool=_DIAGNOSTIC, sections="telemetry")
SLOW_COLLECTIVE = FindingKind("slow-collective", "slow collectives",
    "Check that no setting such as NCCL_P2P_DISABLE is in force. NCCL_DEBUG=INFO shows which transport was chosen.",
    amd_advice="Check the links with `rocm-smi --showtopo`. NCCL_DEBUG=INFO shows which transport RCCL chose.",
    tool="all_reduce_perf", sections="collectives")
SLOW_COMPUTE = FindingKind("slow-compute", "slow matmul",
    f"Look at its clock and power limit under load (`nvidia-smi -q -d CLOCK,POWER,PERFORMANCE`), {_OR_REPLACE}",
    amd_advice=f"Look at its clock and power limit under load (`rocm-smi`), {_OR_REPLACE}",
    tool=_DIAGNOSTIC, sections="compute", symptoms=[STRAGGLER, SLOW_COLLECTIVE])
_SLOW_GPU = (SLOW_COMPUTE, STRAGGLER, SLOW_COLLECTIVE)
SLOW_MEMORY = FindingKind("slow-memory", "slow memory",
    f"Look at its memory clock and temperature under load (`nvidia-smi -q -d CLOCK,TEMPERATURE`), {_OR_REPLACE}",
    amd_advice=f"Look at its memory clock and temperature under load (`rocm-smi`), {_OR_REPLACE}",
    tool=_DIAGNOSTIC, sections="memory", symptoms=_SLOW_GPU)
SLOW_PEER_LINK = FindingKind("slow-peer-link", "slow GPU-GPU copies",
    "Keep multi-GPU jobs off it. Check its PCIe width, or `nvidia-smi nvlink -s` if it has a bridge, and reseat it.",
    amd_advice="Keep multi-GPU jobs off it. Check `rocm-smi --showtopo` and the card's PCIe width.",
    board_advice=f"Keep multi-GPU jobs off it, and read `nvidia-smi nvlink -s`. {_SERVICE_BOARD}",
    tool=_COPIES, sections="pairs", symptoms=[SLOW_COLLECTIVE])
SLOW_HOST_LINK = FindingKind("slow-host-link", "slow CPU-GPU copies",
    "Read its link's width and speed under load (`sudo lspci -vv`), and reseat the card or its riser.",
    board_advice=f"Read the links between it and the CPU (`sudo lspci -vv`). {_SERVICE_BOARD}",
    tool=_COPIES, sections="host", symptoms=[SLOW_COLLECTIVE])
_SLOW_PATH = (SLOW_HOST_LINK, SLOW_PEER_LINK, SLOW_COLLECTIVE)
DEGRADED_LINK = FindingKind("degraded-link", "a degraded link",
    "Reseat the card or its riser, and check the slot's BIOS setting.",
    board_advice=_SERVICE_BOARD, tool=_QUERY, sections="gpus host pairs", symptoms=_SLOW_PATH)
FABRIC_NOT_READY = FindingKind("fabric-not-ready", "NVLink fabric not ready",
    "Check that Fabric Manager runs, and read its log. If a restart doesn't help, reboot the node.",
    expected="fabric state Completed, and healthy", tool=_QUERY, sections="health", symptoms=_SLOW_PATH)
CLOCK_COLLAPSE = FindingKind("clock-collapse", "collapsed clock",
    "Undo any locked clocks (`sudo nvidia-smi -rgc`), then check the power cables and supply. Full power on a cool, "
    "slow card points to a broken power sensor.",
    amd_advice="Undo any locked clocks (`sudo rocm-smi --resetclocks`), then check the power cables and supply.",
    expected="its full clock under load", tool=_DIAGNOSTIC, sections="telemetry",
    symptoms=[POWER_CAPPED, SLOW_MEMORY, *_SLOW_GPU])
CLOCK_LOCKED = FindingKind("clock-locked", "clock locked low",
    "Unless that is meant, unlock it with `sudo nvidia-smi -rgc` and `sudo nvidia-smi -rac`.",
    amd_advice="Unless that is meant, unlock it with `sudo rocm-smi --resetclocks`.",
    expected="an unlocked clock", tool=_QUERY, sections="telemetry",
    symptoms=[CLOCK_COLLAPSE, POWER_CAPPED, SLOW_MEMORY, *_SLOW_GPU])
LOW_POWER_LIMIT = FindingKind("low-power-limit", "low power limit",
    "Raise it with `sudo nvidia-smi -pl WATTS`. If it is meant, state it in a file for --expect.",
    amd_advice="Raise it with `sudo rocm-smi --setpoweroverdrive WATTS`. If it is meant, state it in a file for "
    "--expect.", tool=_QUERY, sections="telemetry", symptoms=[CLOCK_COLLAPSE, POWER_CAPPED, *_SLOW_GPU])
OVERHEATING = FindingKind("overheating", "overheats",
    "Check the fans and the airflow, then test it under load with `gpuproof check --only soak`.",
    amd_advice="Check the fans and the airflow.", expected="under its slowdown temperature", tool=_DIAGNOSTIC,
    symptoms=_SLOW_GPU)
THERMAL_THROTTLE = FindingKind("thermal-throttle", "thermal throttling",
    "Check the fans, the airflow and the gap between cards. Meanwhile, a lower power limit (`nvidia-smi -pl`) steadies "
    "the clock.", amd_advice="Check the fans, the airflow and the gap between cards.",
    board_advice="Check the server's fans or coolant and its inlet temperature. If only some GPUs run hot, have their "
    "heat sinks serviced.",
    expected="no thermal throttling under load", tool=_DIAGNOSTIC, sections="telemetry",
    symptoms=[OVERHEATING, CLOCK_COLLAPSE, *_SLOW_GPU])
POWER_BRAKE = FindingKind("power-brake", "power brake",
    "The server brakes its GPUs when it is short of power. Check the power supplies, their cables and the BMC's log.",
    expected="no power brake", tool=_DIAGNOSTIC, sections="telemetry",
    symptoms=[CLOCK_COLLAPSE, POWER_CAPPED, SLOW_MEMORY, *_SLOW_GPU, *_SLOW_PATH])
XID = FindingKind("xid", "Xid errors", f"{RESET} If it recurs, have the card replaced.",
    expected="no Xid errors", sections="health", symptoms=[RESET_REQUIRED])
MEMORY_ERROR = FindingKind("memory-error", "memory errors", RESET,
    amd_advice="Stop its jobs, reset it (`sudo rocm-smi --gpureset`) or reboot, and check again.",
    expected="0 memory errors", tool=_DIAGNOSTIC, sections="memory health", symptoms=[XID, RESET_REQUIRED])
GPU_LOST = FindingKind("gpu-lost", "fell off the bus",
    "Power-cycle the node. If it happens again, check the card's power cables and cooling, and reseat it.",
    board_advice="Power-cycle the node. If it happens again, have the GPU board serviced.",
    expected="the GPU answers the driver", symptoms=[HANG, XID, RESET_REQUIRED, IDLE_GPU, CLOCK_COLLAPSE, *_SLOW_GPU])
# fmt: on
