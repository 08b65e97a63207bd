"""Where the GPUs and the network cards are plugged in, as NCCL sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from gpuproof.node.cuda.host import read_system_file, system_path
from gpuproof.node.cuda.pci_tree import DEVICES, bridges_above, sysfs_address
from gpuproof.record.inventory import Gpu

_USUAL_TOPOLOGY_FILE = "/var/run/nvidia-topologyd/virtualTopology.xml"


@dataclass(frozen=True)
class PciLocation:
    address: str
    above: tuple[str, ...] = ()
    """Its PCI bridges, the nearest first, and last its NUMA node."""


def gpu_addresses(visible: Sequence[Gpu]) -> list[str]:
    """In the order of the bus, with any GPUs of the same model that are hidden from this job but not from sysfs."""
    addresses = {address for gpu in visible if (address := sysfs_address(gpu.bus_id))}
    models = {_model_of(address) for address in addresses} - {("", "")}
    for folder in system_path(DEVICES).glob("*"):
        is_virtual_function = (folder / "physfn").is_symlink()
        if _model_of(folder.name) in models and not is_virtual_function:
            addresses.add(folder.name)
    return sorted(addresses)


def find_locations(addresses: Sequence[str], site: Mapping[str, str]) -> dict[str, PciLocation]:
    """A VM's PCI tree is often flat, and its provider gives NCCL the real one in a file."""
    from_file = _read_topology_file(site.get("NCCL_TOPO_FILE", _USUAL_TOPOLOGY_FILE))
    locations = {}
    for address in addresses:
        numa_node = read_system_file(DEVICES / address / "numa_node")
        locations[address] = from_file.get(address) or PciLocation(address, (*bridges_above(address), numa_node))
    return locations


def _model_of(address: str) -> tuple[str, str]:
    return read_system_file(DEVICES / address / "vendor"), read_system_file(DEVICES / address / "device")


def _read_topology_file(path: str) -> dict[str, PciLocation]:
    try:
        system = ElementTree.fromstring(read_system_file(Path(path).absolute()))
    except ElementTree.ParseError:
        return {}
    locations = {}
    unvisited: list[tuple[ElementTree.Element, tuple[str, ...]]] = [
        (cpu, (cpu.get("numaid", ""),)) for cpu in system.findall("cpu")
    ]
    while unvisited:
        parent, above = unvisited.pop()
        for device in parent.findall("pci"):
            address = device.get("busid", "").lower()
            locations[address] = PciLocation(address, above)
            unvisited.append((device, (address, *above)))
    return locations
