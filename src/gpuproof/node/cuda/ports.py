"""The RDMA ports that sysfs shows. What is missing or odd there stays unknown."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpuproof.node.cuda.deadline import Call
from gpuproof.node.cuda.host import read_system_file, system_path
from gpuproof.node.cuda.pci_tree import address_of_device, link_of_card, nearest_gpu
from gpuproof.record.inventory import Gpu
from gpuproof.record.ports import Port

_DEVICES = Path("/sys/class/infiniband")
_STATES = ("DOWN", "INIT", "ARMED", "ACTIVE")
_LINK_LAYERS = ("InfiniBand", "Ethernet")
_AMAZON = "0x1d0f"
# By name, since on mlx5 each file costs a command to the firmware.
_COUNTERS = {
    "counters": (
        *("link_downed", "link_error_recovery", "local_link_integrity_errors", "excessive_buffer_overrun_errors"),
        *("symbol_error", "port_rcv_errors", "port_xmit_discards", "port_xmit_wait", "port_xmit_data", "port_rcv_data"),
    ),
    "hw_counters": (
        *("packet_seq_err", "local_ack_timeout_err"),  # mlx5
        *("retrans_pkts", "rx_drops", "tx_bytes", "rx_bytes"),  # EFA
        "link_downed",  # Soft-RoCE
    ),
}
# A card may answer all ones for a counter that it lacks.
_ALL_ONES = 2**64 - 1
# The bytes in each unit of the counters of what was sent. One of 32 bits is soon full, and stays so.
_SENT_COUNTERS = {"port_xmit_data": 4, "tx_bytes": 1}
_FULL = 2**32 - 1


def read_ports(gpus: Sequence[Gpu]) -> list[Port] | None:
    """None if sysfs is hidden, so that there may be ports that can't be seen."""
    if not _names_in(_DEVICES.parent):
        return None
    ports = []
    # A card's firmware answers for some of these files.
    with Call("that reads /sys/class/infiniband", ()):
        for device in _names_in(_DEVICES):
            card = _describe_card(device, gpus)
            numbers = [int(name) for name in _names_in(_DEVICES / device / "ports") if _is_number(name)]
            ports += [_describe_port(card, number) for number in numbers] or [card]
    return ports


def counted_sent_bytes(port: Port) -> int | None:
    """Between two looks. None if its counter is absent or full."""
    for counter, unit_bytes in _SENT_COUNTERS.items():
        growth = port.growth_of(counter)
        if growth is not None and port.counters[counter] != _FULL:
            return growth * unit_bytes
    return None


def is_withheld(port: Port) -> bool:
    """A container may see all of the host's cards in sysfs, and have device files only for its own."""
    verbs = _names_in(_DEVICES / port.device / "device/infiniband_verbs")
    return bool(verbs) and not set(verbs) & set(_names_in(Path("/dev/infiniband")))


def _names_in(folder: Path) -> list[str]:
    """With mlx5_2 before mlx5_10."""
    try:
        names = [path.name for path in system_path(folder).iterdir()]
    except OSError:
        return []
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def _describe_card(device: str, gpus: Sequence[Gpu]) -> Port:
    folder = _DEVICES / device
    numa_node = read_system_file(folder / "device/numa_node")
    model_files = ("board_id", "hca_type", "device/device")
    card = Port(
        device=device,
        link_layer="EFA" if read_system_file(folder / "device/vendor") == _AMAZON else None,
        card_model=next(filter(None, (read_system_file(folder / name) for name in model_files)), None),
        firmware=read_system_file(folder / "fw_ver") or None,
        bus_id=address_of_device(folder / "device"),
        is_virtual_function=os.path.lexists(system_path(folder / "device/physfn")),
        numa_node=int(numa_node) if _is_number(numa_node) else None,
    )
    if card.bus_id:
        card.pcie, card.pcie_max = link_of_card(card.bus_id)
        if nearest := nearest_gpu(card.bus_id, gpus):
            card.nearest_gpu_bus_id = nearest.bus_id
    return card


def _describe_port(card: Port, number: int) -> Port:
    folder = _DEVICES / card.device / "ports" / str(number)
    port = card.model_copy(update={"number": number, "counters": _read_counters(folder)})
    # They read `4: ACTIVE` and `5: LinkUp`.
    state = read_system_file(folder / "state").partition(": ")[2]
    port.state = state if state in _STATES else None
    port.physical_state = read_system_file(folder / "phys_state").partition(": ")[2] or None
    if (link_layer := read_system_file(folder / "link_layer")) in _LINK_LAYERS:
        port.link_layer = card.link_layer or link_layer
    if port.is_active and (rate := re.match(r"([0-9]{1,6}(?:\.[0-9])?) Gb/sec", read_system_file(folder / "rate"))):
        port.gbit_s = float(rate[1]) or None
    return port


def _read_counters(folder: Path) -> dict[str, int]:
    counters = {}
    for subfolder, names in _COUNTERS.items():
        for name in names:
            text = read_system_file(folder / subfolder / name)
            if _is_number(text) and int(text) < _ALL_ONES:
                counters[name] = int(text)
    return counters


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[0-9]{1,20}", text) is not None
