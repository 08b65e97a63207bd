"""Which ports a node was built to use. Nothing says so, so it is inferred from the cards that are alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gpuproof.record.ports import Port

Role = Literal["rail", "other", "spare", "nvswitch"]
# The bridge to an HGX B200's NVSwitches. A network card has at most two InfiniBand ports.
_FUNCTIONS_OF_NVSWITCH_BRIDGE = 4
# With two GPUs, one port is an ordinary design. An odd count is a job's share of a node.
GPU_COUNTS_WITH_A_RAIL_EACH = (4, 8, 16)
WAITING_STATES = ("INIT", "ARMED")
"""Such a port has a cable and a link, and only waits for its subnet manager."""


@dataclass
class LikePorts:
    """Ports with one job."""

    role: Role
    """Rails carry the GPUs' traffic. Others are in use too, as for storage."""
    ports: list[Port]
    like_count: int = 0
    """Of spare ports, how many the node has of their kind, in use or not."""

    @property
    def usual_gbit_s(self) -> float | None:
        return commonest_rate([port.gbit_s for port in self.ports])

    @property
    def capacity_gbit_s(self) -> float:
        """When all are sound. Ports that have all gone down, or slowed, had a better rate before."""
        best_gbit_s = [max(port.gbit_s or 0, port.earlier_gbit_s or 0) for port in self.ports]
        return len(self.ports) * (commonest_rate(best_gbit_s) or 0)

    @property
    def is_in_use(self) -> bool:
        return self.role in ("rail", "other")


def commonest_rate(rates_gbit_s: Sequence[float | None]) -> float | None:
    """In a tie, the higher."""
    counts = Counter(gbit_s for gbit_s in rates_gbit_s if gbit_s)
    return max(counts, key=lambda gbit_s: (counts[gbit_s], gbit_s), default=None)


def sort_ports(ports: Sequence[Port], gpu_count: int) -> list[LikePorts]:
    physical = [port for port in ports if not port.is_virtual_function]
    bridge = _nvswitch_bridge(physical)
    groups = [LikePorts("nvswitch", bridge)]
    # A pod may be given only virtual functions. Beside their cards, they only repeat the cards' state.
    if physical:
        groups.append(LikePorts("spare", [port for port in ports if port.is_virtual_function]))
    alike: dict[object, list[Port]] = defaultdict(list)
    for port in physical or ports:
        if port not in bridge:
            alike[port.link_layer, port.card_model, _place_on_card(port)].append(port)
    for like in alike.values():
        groups += _split_by_use(like, gpu_count)
    groups = [group for group in groups if group.ports]
    _mark_rails(groups)
    return groups


def _nvswitch_bridge(ports: Sequence[Port]) -> list[Port]:
    by_card: dict[str, list[Port]] = defaultdict(list)
    for port in ports:
        if port.bus_id and port.link_layer == "InfiniBand":
            by_card[port.bus_id.rpartition(".")[0]].append(port)
    return [port for card in by_card.values() if len(card) == _FUNCTIONS_OF_NVSWITCH_BRIDGE for port in card]


def _place_on_card(port: Port) -> tuple[str, int]:
    """Second ports are often left without cables, on every card."""
    return (port.bus_id or "").rpartition(".")[2], port.number


def _split_by_use(ports: list[Port], gpu_count: int) -> list[LikePorts]:
    usual_gbit_s = commonest_rate([port.gbit_s for port in ports])
    sound = [port for port in ports if port.is_active and port.gbit_s == usual_gbit_s]
    in_use = [port for port in ports if port.is_active or port.was_active or port.state in WAITING_STATES]
    unused = [port for port in ports if port not in in_use]
    spare = LikePorts("spare", unused, like_count=len(ports))
    # A job sees all of the node's ports, and maybe only some of its GPUs. With no driver, none is seen.
    if len(sound) in GPU_COUNTS_WITH_A_RAIL_EACH:
        gpu_count = max(gpu_count, len(sound))
    elif gpu_count + 1 in GPU_COUNTS_WITH_A_RAIL_EACH and len(sound) == gpu_count:
        # A GPU and its port often fail together, and the rest would look like a whole node.
        gpu_count += 1
    if _deal_out_evenly(len(sound), gpu_count) and not _deal_out_evenly(len(ports), gpu_count):
        # Each GPU has its share, so the extra cards have another job, or none.
        extra = [port for port in in_use if port not in sound]
        return [LikePorts("other", sound), LikePorts("other", extra), spare]
    if len(unused) < len(in_use):
        return [LikePorts("other", ports)]
    return [LikePorts("other", in_use), spare]


def _deal_out_evenly(port_count: int, gpu_count: int) -> bool:
    return port_count > 0 and gpu_count > 0 and (port_count % gpu_count == 0 or gpu_count % port_count == 0)


def _mark_rails(groups: Sequence[LikePorts]) -> None:
    """Those that can carry most. Cards with two cabled ports make two such groups."""
    capacities = [group.capacity_gbit_s if group.is_in_use else 0 for group in groups]
    for group, capacity in zip(groups, capacities, strict=True):
        if capacity and capacity == max(capacities):
            group.role = "rail"
