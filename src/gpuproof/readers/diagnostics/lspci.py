"""`lspci`, from a plain list to `-vvv`, whole or through grep.

It adds no GPU to the record: it lists cards that the driver doesn't offer, which would then count as present.
"""

import re
from collections.abc import Sequence

from gpuproof.readers.diagnostics.pci_acs import add_acs
from gpuproof.readers.diagnostics.pci_devices import HEADING, REGISTER, PciDevice, bridges_above, read_devices
from gpuproof.readers.diagnostics.pci_links import add_link_faults, add_uplink_faults
from gpuproof.readers.reader import Document, Reader
from gpuproof.readers.sections import ELISION, bare
from gpuproof.record.bus_address import bus_address
from gpuproof.record.events import Event
from gpuproof.record.inventory import PciGpu
from gpuproof.record.record import Record
from gpuproof.text import count_of

_SIGN = re.compile(r"nvidia corp|10de:|amd/ati|lnksta:|acsctl:|uesta:")
# A VM needs ACS, and makes up its bridges' links.
_VIRTUAL = re.compile(r"red hat|qemu|virtio|vmware|hyper-v|amazon\.com|google, inc|xensource|440fx|82g33", re.I)
_FOR_LAPTOPS = re.compile(r"mobile|max-q|laptop|\d{3}mx?\b|\bmx\d|\bg[a-z]\d{3}b?(?:gl)?m\b", re.I)
_ONLY_NVIDIA = re.compile(r"-d ?10de:|grep (?:-\w+ )*['\"]?nvidia", re.I)
_PICKS_DEVICES = re.compile(r" -\w*s\b|\btail\b|\bff\b")
# Looking for devices at boot leaves this bit set on healthy machines.
_HARMLESS_ERRORS = ("unsupreq",)
_GPUS_OF_A_FULL_SERVER = 8


def _recognises(document: Document) -> bool:
    for line in document.lowered.split("\n"):
        if _SIGN.search(line) and (HEADING.fullmatch(text := bare(line)) or REGISTER.match(text)):
            return True
    return False


def _read(document: Document) -> Record:
    record = Record()
    devices = read_devices(document)
    is_virtual = any(_VIRTUAL.search(device.name) for device in devices)
    tree = [] if is_virtual else [device for device in devices if device.buses]
    gpus = [device for device in devices if device.is_gpu]
    # Lines without a heading are a GPU's, if the command or the person picked them out.
    headless = [device for device in devices if not device.kind]
    picked = [each for each in headless if each.bus_id or _ONLY_NVIDIA.search(each.command) or len(devices) == 1]
    picked = [each for each in picked if each.bus_id or not gpus]

    _add_lost_devices(record, document, devices)
    for gpu in gpus:
        bridge_bus_ids = [bridge.bus_id for bridge in bridges_above(gpu, tree) if bridge.bus_id]
        if gpu.bus_id:
            record.pci_gpus.append(PciGpu(bus_id=gpu.bus_id, bridge_bus_ids=bridge_bus_ids))
    for gpu in (*gpus, *picked):
        add_link_faults(record, document, gpu, tree, gpus)
        add_uplink_faults(record, document, gpu, tree)
        _add_uncorrectable_errors(record, document, gpu, tree)
    is_whole = _starts_at_the_top(document, devices)
    if not is_virtual:
        add_acs(record, document, devices, is_whole=is_whole)
    _add_what_was_left_out(record, document, gpus, [each for each in headless if each not in picked and not gpus])

    # A bug report prints each device several times.
    distinct = {(event.kind, bus_address(event.bus_id), event.message): event for event in record.events}
    record.events = list(distinct.values())
    if is_whole or _lists_every_gpu(document, gpus):
        _number_gpus(record, gpus)
    return record


def _add_lost_devices(record: Record, document: Document, devices: Sequence[PciDevice]) -> None:
    for device in devices:
        is_nvswitch = device.is_nvidia and device.kind == "bridge"
        # Some of AMD's cards do have the revision ff.
        reads_as_ones = device.unreadable_at is not None or (device.is_nvidia and "(rev ff)" in device.name.lower())
        if not (reads_as_ones and (device.is_gpu or is_nvswitch)):
            continue
        if _FOR_LAPTOPS.search(device.name):
            text = (
                f"The GPU at {device.bus_id} doesn't answer on the bus, but a laptop switches an idle one off. "
                "Turn it on, and run lspci again."
            )
            record.omissions.append(document.gap(text, device.line_index))
            continue
        kind = "lspci-nvswitch-lost" if is_nvswitch else "lspci-gpu-lost"
        origin = document.origin(device.line_index)
        record.events.append(Event(kind=kind, bus_id=device.bus_id, message=device.name, origin=origin))


def _add_uncorrectable_errors(record: Record, document: Document, gpu: PciDevice, tree: Sequence[PciDevice]) -> None:
    for device in (gpu, *bridges_above(gpu, tree)):
        if errors := _uncorrectable_errors(device):
            place = "" if device is gpu else f" of the bridge at {device.bus_id}"
            message = f"UESta{place}: {'+ '.join(errors)}+"
            origin = document.origin(device.registers["uesta"].line_index)
            record.events.append(Event(kind="lspci-uncorrectable", bus_id=gpu.bus_id, message=message, origin=origin))


def _uncorrectable_errors(device: PciDevice) -> list[str]:
    flags = device.registers["uesta"].flags_set() if "uesta" in device.registers else []
    return [flag for flag in flags if flag.lower() not in _HARMLESS_ERRORS]


def _add_what_was_left_out(
    record: Record, document: Document, gpus: Sequence[PciDevice], unknown: Sequence[PciDevice]
) -> None:
    links = {gpu.address: link for gpu in gpus if (link := gpu.link("lnksta"))}
    if idle := sum(link.may_be_idle for link in links.values()):
        text = f"The PCIe speed of {count_of(idle, 'GPU')}: an idle link drops to PCIe 1 or 2. Run lspci under load."
        record.omissions.append(document.note(text))
    if unseen := {gpu.address for gpu in gpus} - links.keys():
        cause = "lspci needs root to read them" if any(gpu.is_denied for gpu in gpus) else "they aren't in this output"
        text = f"The PCIe links of {count_of(len(unseen), 'GPU')}: {cause}. Run `sudo lspci -vv`."
        record.omissions.append(document.note(text))
    if narrow := [device for device in unknown if _may_be_narrow(device)]:
        text = "A link is narrower than it can be, but this excerpt doesn't say whose. Give all of `sudo lspci -vv`."
        record.omissions.append(document.gap(text, narrow[0].registers["lnksta"].line_index))
    if erring := [device for device in unknown if _uncorrectable_errors(device)]:
        text = "A device has PCIe errors, but this excerpt doesn't say which. Give all of `sudo lspci -vv`."
        record.omissions.append(document.gap(text, erring[0].registers["uesta"].line_index))


def _may_be_narrow(device: PciDevice) -> bool:
    link, own = device.link("lnksta"), device.link("lnkcap")
    return link is not None and (link.is_called_narrow or (own is not None and link.lanes < own.lanes))


def _is_shortened(document: Document) -> bool:
    return any(ELISION.match(bare(line)) for index, line in enumerate(document.lines) if index not in document.claimed)


def _starts_at_the_top(document: Document, devices: Sequence[PciDevice]) -> bool:
    return any(device.kind in ("host bridge", "0600") for device in devices) and not _is_shortened(document)


def _lists_every_gpu(document: Document, gpus: Sequence[PciDevice]) -> bool:
    is_all_asked_for = any("lspci" in gpu.command and not _PICKS_DEVICES.search(gpu.command) for gpu in gpus)
    fills_a_server = len({gpu.address for gpu in gpus}) >= _GPUS_OF_A_FULL_SERVER
    return (is_all_asked_for or fills_a_server) and not _is_shortened(document)


def _number_gpus(record: Record, gpus: Sequence[PciDevice]) -> None:
    """nvidia-smi counts in the order of the bus. AMD's tools don't."""
    places = {gpu.bus_id: _place_on_bus(gpu) for gpu in gpus if gpu.is_nvidia}
    in_order = sorted(set(places.values()))
    for event in record.events:
        if event.bus_id in places:
            event.gpu = in_order.index(places[event.bus_id])


def _place_on_bus(gpu: PciDevice) -> tuple[int, ...]:
    """Without the function, since a card's virtual functions are no further GPUs."""
    return tuple(number or 0 for number in gpu.address or ())


READER = Reader("lspci", _recognises, _read)
