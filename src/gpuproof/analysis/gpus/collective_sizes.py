"""Each large size of a collective as a figure, held against its links and against the run's other sizes."""

from collections.abc import Iterator
from itertools import pairwise

from gpuproof.analysis.figures import BUS_BANDWIDTH, Figure, When, Yardstick, conditions_of
from gpuproof.analysis.gpus import bus_rates
from gpuproof.analysis.links.copy_figures import without_lone_dips
from gpuproof.analysis.links.normal_rates import rate_at_size
from gpuproof.analysis.links.survey import LinkSurvey
from gpuproof.analysis.links.wiring import FULL_BOARD_GPUS
from gpuproof.record.record import Record
from gpuproof.record.workloads import Collective, CollectiveSize
from gpuproof.units import MIB, format_size

# Smaller messages time latency, not links.
LEAST_JUDGED_BYTES = 16 * MIB
# Sizes from this share of the largest are held to the links. Smaller ones are held to the largest.
LARGE_SHARE = 0.25
# Between hosts, latency sets the pace until each rank has this much to send.
LEAST_BYTES_PER_RANK = 32 * MIB
# Launches and synchronisation, which hold a 32 MiB all-reduce on NVLink to about half its best rate.
FIXED_COST_S = 100e-6
_ETHERNET_GB_S = 1.25
# Stands in for a count that the output doesn't give.
_MOST_RANKS = 1024
_CRAWLING_SHARE = 0.1
FEW = ("1", "2", "3", "4")
# The values with which each setting keeps NCCL from the fastest way.
_FORCING = {
    "NCCL_P2P_DISABLE": ("1",),
    "NCCL_P2P_LEVEL": ("0", "LOC"),
    "NCCL_PROTO": ("LL",),
    "NCCL_ALGO": ("TREE",),
    # From 64 KiB to half the default, as a check sets it where /dev/shm is small.
    "NCCL_BUFFSIZE": tuple(str(2**power) for power in range(16, 22)),
    "NCCL_MAX_NCHANNELS": FEW,
    "NCCL_MAX_CTAS": FEW,
}


def size_figures(record: Record, links: LinkSurvey, collective: Collective) -> Iterator[Figure]:
    """The largest comes last. A figure's value is the slower of in place and out of place."""
    sizes = [size for size in collective.sizes if size.bus_gb_s is not None and size.size_bytes >= MIB]
    sizes.sort(key=lambda size: size.size_bytes)
    faster_gb_s = [size.bus_gb_s or 0 for size in sizes]
    sustained_gb_s = without_lone_dips([_slower_gb_s(size) for size in sizes])
    conditions, place, gpus = _conditions(collective), record.place_of(collective), tuple(collective.gpus)
    spans_hosts = bus_rates.may_span_hosts(collective)
    link, link_gb_s = Yardstick.ETHERNET, _ETHERNET_GB_S
    if not spans_hosts:
        link, link_gb_s = bus_rates.link_inside_host(record, links, collective)
    # Other operations than a ring's get up to speed late, and so does any among many hosts.
    held_from_bytes = sizes[-1].size_bytes * (LARGE_SHARE if When.RING in conditions else 1)
    ranks = (collective.rank_count or _MOST_RANKS) if spans_hosts else 0
    fixed_cost_s = FIXED_COST_S * max(1, ranks / FULL_BOARD_GPUS)
    settings = _forced_by(collective)

    for number, size in enumerate(sizes):
        if size.size_bytes < LEAST_JUDGED_BYTES:
            continue
        gb_s = sustained_gb_s[number]
        # A size that is slow both times is no accident if NCCL's curve is smooth, as on a board, or if it crawls.
        if link == Yardstick.NVLINK_COPY or faster_gb_s[number] < _CRAWLING_SHARE * gb_s:
            gb_s = min(gb_s, faster_gb_s[number])
        test = collective.operation, collective.rank_count, collective.hosts, size.size_bytes, conditions
        figure = Figure(BUS_BANDWIDTH, gpus, gb_s, place, conditions, test, id(collective))
        figure.detail = " with ".join([f"at {format_size(size.size_bytes)}", *settings])
        figure.yardsticks[Yardstick.OTHER_TEST] = faster_gb_s[number]
        figure.yardsticks[Yardstick.SMALLER_SIZES] = _best_of_two_in_a_row(faster_gb_s[:number])
        if size.size_bytes >= held_from_bytes:
            figure.yardsticks[link] = rate_at_size(link_gb_s, size.size_bytes, FIXED_COST_S)
        figure.yardsticks[Yardstick.BEST_SIZE] = rate_at_size(max(faster_gb_s), size.size_bytes, fixed_cost_s)
        if size.size_bytes >= LEAST_BYTES_PER_RANK * ranks:
            figure.yardsticks[Yardstick.LARGEST_SIZE] = rate_at_size(faster_gb_s[-1], size.size_bytes, FIXED_COST_S)
        if size is sizes[-1]:
            figure.yardsticks |= _yardsticks_of_largest(record, links, collective)
            if link == Yardstick.NVLINK_COPY and not settings:
                _hold_to_typical(figure, bus_rates.typical_all_reduce_gb_s(record, collective), size.size_bytes)
            if link == Yardstick.PCIE_COPY and When.RING in conditions:
                _hold_to_pcie_ring(figure, bus_rates.pcie_ring_gb_s(record, links, gpus), size.size_bytes)
        yield figure


def _hold_to_typical(figure: Figure, typical_gb_s: tuple[float, float] | None, size_bytes: int) -> None:
    """Published figures are those of the largest sizes."""
    if typical_gb_s:
        figure.typical = typical_gb_s
        figure.yardsticks[Yardstick.TYPICAL] = rate_at_size(typical_gb_s[0], size_bytes, FIXED_COST_S)


def _hold_to_pcie_ring(figure: Figure, copy_gb_s: float | None, size_bytes: int) -> None:
    if copy_gb_s:
        figure.yardsticks[Yardstick.PCIE_RING] = rate_at_size(copy_gb_s, size_bytes, FIXED_COST_S)


def _slower_gb_s(size: CollectiveSize) -> float:
    if size.slower_bus_gb_s is None:
        return size.bus_gb_s or 0
    return size.slower_bus_gb_s


def _best_of_two_in_a_row(rates_gb_s: list[float]) -> float:
    return max([min(pair) for pair in pairwise(rates_gb_s)] or rates_gb_s, default=0)


def _conditions(collective: Collective) -> frozenset[When]:
    is_full = collective.operation == "all-reduce" and (collective.rank_count or 0) >= FULL_BOARD_GPUS
    return conditions_of(
        collective.origin,
        ring=collective.operation in bus_rates.RING_OPERATIONS,
        all_to_all=collective.operation == "all-to-all",
        one_gpu_each=collective.hosts == collective.rank_count == 2,
        full_all_reduce=is_full,
        forced=_forced_by(collective),
    )


def _forced_by(collective: Collective) -> list[str]:
    return [f"{name}={value}" for name, value in collective.settings.items() if value.upper() in _FORCING.get(name, ())]


def _share_between_hosts(collective: Collective) -> float:
    """Of the bytes that an all-to-all's bus bandwidth counts. On two hosts, almost half never reach a port."""
    ranks, hosts = collective.rank_count or 0, collective.hosts or 0
    if collective.operation != "all-to-all" or not 1 < hosts <= ranks:
        return 1
    return (ranks - ranks / hosts) / (ranks - 1)


def _yardsticks_of_largest(record: Record, links: LinkSurvey, collective: Collective) -> dict[Yardstick, float]:
    part, yardsticks = bus_rates.part_under(record, collective), {}
    if bus_rates.may_span_hosts(collective):
        ports = Yardstick.STATED_PORTS if part and part.port_gbit_s else Yardstick.USUAL_PORTS
        yardsticks[ports] = bus_rates.ports_gb_s(collective, part) / _share_between_hosts(collective)
    elif _forced_by(collective):
        yardsticks[Yardstick.ETHERNET] = _ETHERNET_GB_S
    if part and part.nvlink_gb_s:
        yardsticks[Yardstick.FASTEST_LINK] = part.nvlink_gb_s
    elif part and part.nvlink == "none" and collective.gpus:
        yardsticks[Yardstick.FASTEST_LINK] = links.devices[collective.gpus[0]].fastest_pcie_gb_s or 0
    return yardsticks
