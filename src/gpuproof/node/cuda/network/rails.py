"""Which ports each GPU sends through. Like nodes get the same answer, whichever of their ports are down."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from gpuproof.node.cuda.network.pci_locations import PciLocation, find_locations
from gpuproof.node.cuda.network.site_settings import is_allowed
from gpuproof.node.cuda.ports import is_withheld
from gpuproof.record.port_roles import sort_ports
from gpuproof.record.ports import Port


def ports_by_rail(
    gpu_addresses: Sequence[str], ports: Sequence[Port], site: Mapping[str, str]
) -> dict[int, list[Port]]:
    """The active rail ports of each GPU that has any, by the GPU's position in the list. No port goes to two GPUs."""
    usable = [port for port in ports if is_allowed(port, site) and not is_withheld(port)]
    # Left with no port, jobs fall back to sockets. The test then does the same, and so shows it.
    if not any(port.is_active for port in usable):
        usable = list(ports)
    locations = find_locations([*gpu_addresses, *(port.bus_id for port in ports if port.bus_id)], site)
    return _assign_ports(usable, [locations[address] for address in gpu_addresses], locations)


def _assign_ports(
    ports: Sequence[Port], gpus: Sequence[PciLocation], cards: Mapping[str, PciLocation]
) -> dict[int, list[Port]]:
    """GPUs that are equally near to some ports share them out evenly, in the order of their addresses."""
    groups = sort_ports(ports, len(gpus))
    rail_ports = [port for group in groups if group.role == "rail" for port in group.ports]
    rail_kinds = {_kind_of(port) for port in rail_ports}
    spares = [port for group in groups if group.role == "spare" for port in group.ports]
    spares_beside = _by_nearest_gpus([port for port in spares if _kind_of(port) in rail_kinds], gpus, cards)
    ports_of_rail: dict[int, list[Port]] = defaultdict(list)
    for rails, shared in _by_nearest_gpus(rail_ports, gpus, cards).items():
        # When many ports are down they look like spares. They still count here, so that the others keep their rails.
        if len(shared) < len(rails):
            shared = shared + spares_beside.get(rails, [])
        for number, port in enumerate(sorted(shared, key=lambda port: port.identity)):
            if port.is_active:
                rail = rails[number * len(rails) // len(shared)]
                ports_of_rail[rail].append(port)
    return dict(sorted(ports_of_rail.items()))


def _kind_of(port: Port) -> tuple[object, ...]:
    function = (port.bus_id or "").rpartition(".")[2]
    return port.link_layer, port.card_model, port.is_virtual_function, function, port.number


def _by_nearest_gpus(
    ports: Sequence[Port], gpus: Sequence[PciLocation], cards: Mapping[str, PciLocation]
) -> dict[tuple[int, ...], list[Port]]:
    beside = defaultdict(list)
    for port in ports:
        beside[_nearest_gpus(cards.get(port.bus_id or ""), gpus)].append(port)
    return beside


def _nearest_gpus(card: PciLocation | None, gpus: Sequence[PciLocation]) -> tuple[int, ...]:
    """The rails of the GPUs with which the card shares its nearest bridge, or else its NUMA node, or else all."""
    for shared in card.above if card else ():
        if nearest := tuple(rail for rail, gpu in enumerate(gpus) if shared in gpu.above):
            return nearest
    return tuple(range(len(gpus)))
