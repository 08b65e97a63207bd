"""ACS on the PCIe switches above each GPU, and the IOMMU's mode."""

import os
import struct
from collections.abc import Sequence

from gpuproof.node.cuda.host import read_system_file, system_path
from gpuproof.node.cuda.pci_tree import DEVICES, bridges_above, sysfs_address
from gpuproof.record.acs import acs_redirects
from gpuproof.record.host_tests import Iommu, PcieRouting

# As in Linux's pci_regs.h.
_EXTENDED_START, _CONFIG_BYTES = 0x100, 0x1000
_ACS_CAPABILITY, _ACS_CONTROL_OFFSET = 0x0D, 6
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_IOMMU_BY_TYPE: dict[str, Iommu] = {"identity": "pass-through", "DMA": "translating", "DMA-FQ": "translating"}


def read_routing(bus_ids: Sequence[str]) -> list[PcieRouting]:
    """A GPU that sysfs doesn't show is left out."""
    listed = [device.name for device in system_path(DEVICES).glob("*")]
    bridges_by_peer = {address: bridges_above(address) for address in listed if _is_peer(address)}
    routes = []
    for bus_id in dict.fromkeys(bus_ids or sorted(filter(_is_gpu, listed))):
        if (address := sysfs_address(bus_id)) is None or address not in listed:
            continue
        # From the GPU up, each switch has a downstream port and an upstream one. The last bridge is the root port.
        switch_ports = bridges_above(address)[:-1]
        route = PcieRouting(bus_id=bus_id, iommu=_iommu(address))
        for peer, bridges in bridges_by_peer.items():
            route.switch_neighbours += peer != address and not set(bridges).isdisjoint(switch_ports)
        for port in switch_ports[::2]:
            control = acs_control(_configuration(port))
            if control is None:
                route.unread_ports.append(port)
            elif acs_redirects(control):
                route.acs_ports.append(port)
        routes.append(route)
    return routes


def acs_control(configuration: bytes) -> int | None:
    """0 for a port that has no ACS. None if the registers are cut short, as they are without root, or are damaged."""
    if len(configuration) < _CONFIG_BYTES:
        return None
    offset, seen = _EXTENDED_START, set()
    while offset:
        if offset in seen or not _EXTENDED_START <= offset <= _CONFIG_BYTES - 8:
            return None
        seen.add(offset)
        (header,) = struct.unpack_from("<I", configuration, offset)
        if header & 0xFFFF == _ACS_CAPABILITY:
            return int(struct.unpack_from("<H", configuration, offset + _ACS_CONTROL_OFFSET)[0])
        offset = header >> 20 & 0xFFC
    return 0


def _configuration(address: str) -> bytes:
    try:
        return system_path(DEVICES / address / "config").read_bytes()
    except OSError:
        return b""


def _is_gpu(address: str) -> bool:
    vendor, kind = (read_system_file(DEVICES / address / name) for name in ("vendor", "class"))
    return vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS)


def _is_peer(address: str) -> bool:
    """Whether a GPU may exchange data with it directly."""
    return _is_gpu(address) or os.access(system_path(DEVICES / address / "infiniband"), os.F_OK)


def _iommu(address: str) -> Iommu | None:
    group = DEVICES / address / "iommu_group"
    if not os.path.lexists(system_path(group)):
        return "off"
    return _IOMMU_BY_TYPE.get(read_system_file(group / "type"))
