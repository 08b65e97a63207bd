"""What can be judged of a part, in the order of the card."""

from enum import StrEnum

from gpuproof.record.run import StepName


class Subject(StrEnum):
    """The name, in lower case, is a stable key. The value is the label."""

    HARDWARE = "Hardware"
    WORK = "GPUs respond"
    PCIE = "PCIe link"
    NVLINKS = "NVLinks up"
    HOST_COPIES = "CPU-GPU copies"
    PEER_COPIES = "GPU-GPU copies"
    COPIES_AT_ONCE = "Copies at once"
    COPIES_UNDER_LOAD = "Copies under load"
    COPIED_DATA = "Copied data"
    SHARED_LINKS = "Shared links"
    MEMORY_TEST = "Memory test"
    MEMORY_BANDWIDTH = "Memory bandwidth"
    MATMUL_RESULTS = "Matmul results"
    MATMUL_RATE = "Matmul rate"
    COLLECTIVES = "NCCL collectives"
    SOAK = "Soak test"
    HEAT_AND_POWER = "Heat and power"
    POWER_LIMIT = "Power limit"
    ECC_COUNTERS = "ECC errors"
    LINK_COUNTERS = "Link errors"
    DRIVER_STATE = "Driver state"
    XIDS = "Xid errors"
    DIAGNOSTIC = "DCGM diagnostic"
    HOST_LIMITS = "Host limits"
    HOST_MEMORY = "Host memory"
    DISK = "Disk"
    ACS = "PCIe ACS"
    HOST = "Host"
    RDMA_BANDWIDTH = "RDMA bandwidth"
    RDMA_LATENCY = "RDMA latency"
    PORTS = "Network ports"
    NETWORK = "Network"
    NETWORK_NODES = "Nodes respond"
    NETWORK_ROUTE = "NCCL transport"
    NETWORK_RATES = "Node-to-node rate"
    UPLINKS = "Switch uplinks"
    NETWORK_DATA = "Transferred data"
    NETWORK_ALL_REDUCE = "All-reduce"
    JOB = "Job"
    HOSTS = "Hosts of the job"
    BASELINE = "Baseline"
    STORED = "Found earlier"
    INPUT = "Input"


SETTINGS = frozenset(
    {
        Subject.HARDWARE,
        Subject.PCIE,
        Subject.NVLINKS,
        Subject.POWER_LIMIT,
        Subject.HOST_LIMITS,
        Subject.RDMA_LATENCY,
        Subject.ACS,
        Subject.PORTS,
        Subject.NETWORK_NODES,
        Subject.NETWORK_ROUTE,
        Subject.HOSTS,
    }
)
"""These can be right on a GPU that never did any work, so by themselves they earn no pass."""

SUBJECTS_OF_STEP: dict[StepName, tuple[Subject, ...]] = {
    "inventory": (),
    "host": (),
    "links": (Subject.HOST_COPIES,),
    "memory": (Subject.MEMORY_TEST, Subject.MEMORY_BANDWIDTH),
    "compute": (Subject.MATMUL_RESULTS, Subject.MATMUL_RATE),
    "collectives": (Subject.COLLECTIVES,),
    "soak": (Subject.SOAK,),
}
"""What a step must have to show for each GPU."""
