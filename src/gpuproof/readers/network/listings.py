"""ibstat, ibstatus and ibv_devinfo, which print the same facts under slightly different names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuproof.readers.network.cards import Card, tell_cards_apart
from gpuproof.readers.network.host_names import host_above
from gpuproof.readers.reader import GIVE_ALL, Document, Reader
from gpuproof.readers.sections import Section, bare
from gpuproof.record.ports import Port
from gpuproof.record.record import Record

_DEVICE = r"(?P<device>[\w.<>-]{1,64})"
_HEADINGS = {
    "ibstat": re.compile(rf"ca:? '{_DEVICE}'", re.I),
    "ibstatus": re.compile(rf"infiniband device '{_DEVICE}' port (?P<port>\d{{1,3}})", re.I),
    "ibv_devinfo": re.compile(rf"hca_id:\s*{_DEVICE}", re.I),
}
_SIGN = re.compile(r"(?<![a-z])(?:ca:? |infiniband device )'[\w.<>-]{1,64}'|hca_id:\s*[\w<]")
_PORT = re.compile(r"port:?\s+(\d{1,3}):?$", re.I)
_FIELD = re.compile(r"([a-z][a-z_ ]{1,30}):\s*(.{1,200})", re.I)
_STATE = re.compile(r"(?:\d: *|port_)?(down|init|armed|active)(?:ializing)?\b", re.I)
_PHYSICAL_STATES = ("Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp", "LinkErrorRecovery")
_LINK_LAYERS = {"infiniband": "InfiniBand", "ib": "InfiniBand", "ethernet": "Ethernet"}
_FIGURE = re.compile(r"(\d{1,4}(?:[.,]\d{1,6})?)(?:x|\s|$)", re.I)
# By the name that any of the tools prints, with `_` for a space.
_CARD_FIELDS = {
    "ca_type": "chip",
    "vendor_part_id": "chip",
    "board_id": "board",
    "firmware_version": "firmware",
    "fw_ver": "firmware",
    "system_image_guid": "guid",
    "sys_image_guid": "guid",
    "number_of_ports": "port_count",
    "phys_port_cnt": "port_count",
}
_PORT_FIELDS = {
    "state": "state",
    "physical_state": "physical_state",
    "phys_state": "physical_state",
    "rate": "rate",
    "active_width": "lanes",
    "active_speed": "lane_rate",
    "link_layer": "link_layer",
}
_ROUTINE = re.compile(
    r"(?:(?:hardware version|(?:node|port) guid|(?:base|sm) lid|lmc|capability mask|default gid|transport|flags"
    r"|gid\[ *\d+\]|[a-z0-9]+(?:_[a-z0-9]+)+|[a-z ]+ (?:caps|flags)|maximum [a-z ]+|completion timestamp_mask) *:"
    r"|[a-z0-9]+(?:_[a-z0-9]+)+$|no support$|xrc$|[a-z _]+ not supported$|.{1,20} offload$|delay drop$)",
    re.I,
)


@dataclass
class _PrintedPort:
    number: int
    line_index: int
    fields: dict[str, str] = field(default_factory=dict)


@dataclass
class _Device:
    tool: str
    name: str
    line_index: int
    fields: dict[str, str] = field(default_factory=dict)
    ports: list[_PrintedPort] = field(default_factory=list)

    def take(self, text: str, line_index: int) -> bool:
        """Whether the line is one of its fields. Each is printed once, so a later one is another tool's."""
        if port := _PORT.match(text):
            self.ports.append(_PrintedPort(int(port[1]), line_index))
            return True
        if not (found := _FIELD.match(text)):
            return False
        name, value = found[1].strip().lower().replace(" ", "_"), found[2]
        if name in _CARD_FIELDS and _CARD_FIELDS[name] not in self.fields:
            self.fields[_CARD_FIELDS[name]] = value
            return True
        if name not in _PORT_FIELDS or (name == "state" and not _STATE.match(value)):
            return False
        # grep leaves out the line with the port's number.
        if not self.ports or (name == "state" and "state" in self.ports[-1].fields):
            self.ports.append(_PrintedPort(len(self.ports) + 1, self.line_index))
        if _PORT_FIELDS[name] in self.ports[-1].fields:
            return False
        self.ports[-1].fields[_PORT_FIELDS[name]] = value
        return True


def _read(document: Document) -> list[Record]:
    listings = [listing for section in document.sections for listing in _listings(_devices(document, section))]
    # A loop over the devices, or a command for each, gives one listing in pieces.
    records: list[Record] = []
    joined: list[list[_Device]] = []
    for listing in listings:
        host = host_above(document, listing[0].line_index)
        if joined and host in (None, records[-1].host.name) and len(list(_listings([*joined[-1], *listing]))) == 1:
            joined[-1] += listing
        else:
            joined.append(listing)
            records.append(Record())
            records[-1].host.name = host
    for record, listing in zip(records, joined, strict=True):
        _fill(record, document, listing)
    return records or [Record()]


def _devices(document: Document, section: Section) -> list[_Device]:
    devices: list[_Device] = []
    for index in section.output:
        text = bare(document.lines[index])
        # A file that ends without a line end may end in the middle of a rate.
        is_cut = index == len(document.lines) - 1 and text.lower().startswith("rate") and text[-1].isdigit()
        if device := _device_headed(text, index):
            devices.append(device)
        elif is_cut or not devices or not devices[-1].take(text, index):
            continue
        document.claimed.add(index)
    return devices


def _device_headed(text: str, line_index: int) -> _Device | None:
    for tool, heading in _HEADINGS.items():
        if found := heading.match(text):
            ports = [_PrintedPort(int(found["port"]), line_index)] if tool == "ibstatus" else []
            return _Device(tool, found["device"], line_index, ports=ports)
    return None


def _listings(devices: list[_Device]) -> Iterator[list[_Device]]:
    """Another tool, a port that was listed already, or another host's name starts another listing."""
    listing: list[_Device] = []
    seen: set[tuple[str, int]] = set()
    for device in devices:
        ports = {(device.name, port.number) for port in device.ports}
        if listing and (device.tool != listing[0].tool or ports & seen):
            yield listing
            listing, seen = [], set()
        listing.append(device)
        seen |= ports
    if listing:
        yield listing


def _fill(record: Record, document: Document, listing: list[_Device]) -> None:
    cards = []
    for device in listing:
        fields = device.fields
        ports = [_port(document, device, printed) for printed in device.ports if "state" in printed.fields]
        cards.append(Card(ports, fields.get("chip"), fields.get("board"), fields.get("guid")))
        record.ports += ports
        count = fields.get("port_count", "")
        if len(ports) < max(1, len(device.ports), int(count) if count.isdecimal() else 0):
            text = f"The output of {device.tool} lacks the state of a port of {device.name}. {GIVE_ALL}"
            record.omissions.append(document.gap(text, device.line_index))
        elif device.tool != "ibv_devinfo" and any(port.is_active and port.gbit_s is None for port in ports):
            text = f"The output of {device.tool} lacks the rate of {device.name}. {GIVE_ALL}"
            record.omissions.append(document.gap(text, device.line_index))
    del record.omissions[1:]
    if listing[0].tool == "ibv_devinfo" and any(port.is_active and port.gbit_s is None for port in record.ports):
        text = "The ports' rates, which ibv_devinfo prints only with -v."
        record.omissions.append(document.note(text, listing[0].line_index))
    tell_cards_apart(cards)


def _port(document: Document, device: _Device, printed: _PrintedPort) -> Port:
    fields, state = printed.fields, _STATE.match(printed.fields["state"])
    port = Port(
        device=device.name,
        number=printed.number,
        link_layer=_LINK_LAYERS.get(fields.get("link_layer", "").lower().partition(" ")[0]),
        state=state[1].upper() if state else None,
        firmware=device.fields.get("firmware"),
        origin=document.origin(printed.line_index),
    )
    letters = re.sub("[^a-z]", "", fields.get("physical_state", "").lower())
    port.physical_state = next((name for name in _PHYSICAL_STATES if letters.startswith(name.lower()[:10])), None)
    if port.is_active:
        lanes, lane_gbit_s = _figure(fields.get("lanes")), _figure(fields.get("lane_rate"))
        port.gbit_s = lanes * lane_gbit_s if lanes and lane_gbit_s else _figure(fields.get("rate"))
    return port


def _figure(value: str | None) -> float | None:
    found = _FIGURE.match(value or "")
    return (float(found[1].replace(",", ".")) or None) if found else None


READER = Reader("ibstat/ibstatus/ibv_devinfo", lambda document: bool(_SIGN.search(document.lowered)), _read, _ROUTINE)
