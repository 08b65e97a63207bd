"""Access Control Services, with which a PCIe switch sends the traffic between its devices round by the CPU."""

import re
from collections.abc import Sequence

from gpuproof.readers.diagnostics.pci_devices import PciDevice, bridges_above
from gpuproof.readers.reader import Document
from gpuproof.record.acs import acs_control_of, acs_redirects
from gpuproof.record.events import Event
from gpuproof.record.record import Record

# The makers of the switches that GPU servers put between their GPUs and their network cards.
_GPU_SWITCH = re.compile(r"\bplx|\bpex ?\d|broadcom|\b10b5\b", re.I)
_NETWORK_CARD = re.compile(r"infiniband|ethernet|network")


def add_acs(record: Record, document: Document, devices: Sequence[PciDevice], *, is_whole: bool) -> None:
    """`is_whole` means that a device that isn't listed isn't there."""
    gpus = [device for device in devices if device.is_gpu]
    crossed, unplaced = [], []
    for port in filter(_is_redirecting_switch_port, devices):
        if gpus and port.buses:
            behind = [gpu for gpu in gpus if port.is_above(gpu)]
            if any(not is_whole or _shares_a_switch(gpu, devices) for gpu in behind):
                crossed.append(port)
        elif _GPU_SWITCH.search(port.name or port.command):
            crossed.append(port)
        else:
            unplaced.append(port)
    for kind, ports in (("lspci-acs", crossed), ("lspci-acs-unplaced", [] if crossed else unplaced)):
        for port in ports:
            register = port.registers["acsctl"]
            origin = document.origin(register.line_index)
            record.events.append(
                Event(kind=kind, bus_id=port.bus_id, message=f"ACSCtl: {register.text}", origin=origin)
            )
    if unplaced and not crossed:
        text = "ACS is on, but this excerpt doesn't show whether GPUs are behind it. Give all of `sudo lspci -vvv`."
        record.omissions.append(document.gap(text, unplaced[0].registers["acsctl"].line_index))


def _is_redirecting_switch_port(device: PciDevice) -> bool:
    """Traffic that reaches a root port is at the CPU already, and a switch on an AMD card has one GPU alone."""
    if "acsctl" not in device.registers or device.port in ("root", "upstream") or device.is_amd_graphics:
        return False
    control = acs_control_of(device.registers["acsctl"].flags_set())
    return device.kind in ("", "pci bridge", "0604") and acs_redirects(control)


def _shares_a_switch(gpu: PciDevice, devices: Sequence[PciDevice]) -> bool:
    switches = [bridge for bridge in bridges_above(gpu, devices) if bridge.port == "upstream"]
    peers = [
        each for each in devices if (each.is_gpu or _NETWORK_CARD.match(each.kind)) and each.address != gpu.address
    ]
    return not switches or any(switches[-1].is_above(peer) for peer in peers)
