"""Writers for the tools that list and test RDMA ports."""

from functools import partial

from spoiling.trial import MIB, Fault, Trial
from spoiling.writer import Writer, has_several_nvidia

PORT_GBIT_S = 400
_LISTINGS = "ibstat/ibstatus/ibv_devinfo"
_PAYLOAD_SHARE = 0.97
_MESSAGE_S = 0.2e-6
_RULE = "-" * 87


def _ports(trial: Trial) -> dict[str, float]:
    """The rate of each GPU's port."""
    return {
        f"mlx5_{gpu}": PORT_GBIT_S * (trial.share if trial.has(Fault.DEGRADED_PORT, gpu) else 1)
        for gpu in range(trial.machine.gpus)
    }


def ibstat(trial: Trial) -> str:
    lines = []
    for name, gbit_s in _ports(trial).items():
        lines += [f"CA '{name}'", "\tCA type: MT4129", "\tNumber of ports: 1", "\tPort 1:", "\t\tState: Active"]
        lines += ["\t\tPhysical state: LinkUp", f"\t\tRate: {gbit_s:.0f}", "\t\tLink layer: InfiniBand"]
    return "\n".join([*lines, ""])


def ibstatus(trial: Trial) -> str:
    lines = []
    for name, gbit_s in _ports(trial).items():
        lines += [f"Infiniband device '{name}' port 1 status:", "\tstate:\t\t 4: ACTIVE", "\tphys state:\t 5: LinkUp"]
        lines += [f"\trate:\t\t {gbit_s:.0f} Gb/sec (4X NDR)", "\tlink_layer:\t InfiniBand", ""]
    return "\n".join(lines)


def ibv_devinfo(trial: Trial) -> str:
    lines = []
    for name, gbit_s in _ports(trial).items():
        lines += [f"hca_id:\t{name}", "\tvendor_part_id:\t\t\t4129", "\tphys_port_cnt:\t\t\t1", "\t\tport:\t1"]
        lines += ["\t\t\tstate:\t\t\tPORT_ACTIVE (4)", "\t\t\tlink_layer:\t\tInfiniBand"]
        lines += ["\t\t\tactive_width:\t\t4X (2)", f"\t\t\tactive_speed:\t\t{gbit_s / 4:.1f} Gbps (128)", ""]
    return "\n".join(lines)


def perftest(trial: Trial, *, both_ways: bool = False) -> str:
    """After a listing, without which nothing says what the port should carry."""
    lines = [_RULE, f"                    RDMA_Write {'Bidirectional ' * both_ways}BW Test"]
    lines += [" Dual-port       : OFF\t\tDevice         : mlx5_0", " Number of qps   : 1\t\tTransport type : IB"]
    lines += [" TX depth        : 128", " Link type       : IB", _RULE]
    lines += [f" local address: LID 0x0a QPN 0x0100 PSN {trial.seed:#08x}"]
    lines += [f" remote address: LID 0x0b QPN 0x0200 PSN {trial.seed:#08x}", _RULE]
    lines += [" #bytes     #iterations    BW peak[MiB/sec]    BW average[MiB/sec]   MsgRate[Mpps]"]
    sizes = [2**power for power in range(1, 24)]
    for size in sizes:
        healthy_gb_s = min(_PAYLOAD_SHARE * PORT_GBIT_S / 8, size / _MESSAGE_S / 1e9)
        bytes_per_s = 1e9 * trial.rdma_gb_s(healthy_gb_s, size, sizes) * (2 if both_ways else 1)
        mib_s = bytes_per_s / MIB
        lines.append(f" {size:<7}    5000           {mib_s:<7.2f}     {mib_s:<7.2f}\t\t {bytes_per_s / size / 1e6:.6f}")
    return ibstat(trial) + "\n".join([*lines, _RULE, ""])


_listing = partial(Writer, _LISTINGS, faults=(Fault.DEGRADED_PORT,), suits=has_several_nvidia, needs_benchmark=True)
_PERFTEST_FAULTS = (Fault.SLOW_PORT, Fault.LARGEST_SIZES, Fault.LARGE_SIZES)
WRITERS: tuple[Writer, ...] = (
    _listing(ibstat, variant="ibstat"),
    _listing(ibstatus, variant="ibstatus"),
    _listing(ibv_devinfo, variant="ibv_devinfo -v"),
    Writer("perftest", perftest, _PERFTEST_FAULTS, is_benchmark=True),
    Writer("perftest", partial(perftest, both_ways=True), _PERFTEST_FAULTS, variant="-b", is_benchmark=True),
)
