"""The network interface that TCP flows use, as Linux describes it to this process."""

import fcntl
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address
from pathlib import Path

from gpuproof.errors import UnavailableError

_SIOCGIFFLAGS, _SIOCGIFADDR = 0x8913, 0x8915
_IFF_UP, _IFF_LOOPBACK, _IFF_RUNNING = 0x1, 0x8, 0x40
_RTF_REJECT = 0x200
# In /proc/net/dev, eight counters of what was received come first.
_SENT_BYTES_COLUMN = 8


@dataclass(frozen=True)
class Interface:
    name: str
    address: str

    def gbit_s(self) -> float | None:
        """The kernel refuses to give a speed, or gives -1, where there is no link to ask."""
        with suppress(OSError, ValueError):
            if (mbit_s := int(Path("/sys/class/net", self.name, "speed").read_text())) > 0:
                return mbit_s / 1000
        return None

    def sent_bytes(self) -> int | None:
        """By all programs, since it was made."""
        for name, *counters in _rows_of("dev"):
            if name == f"{self.name}:":
                return int(counters[_SENT_BYTES_COLUMN])
        return None


def choose_interface(name: str | None) -> Interface:
    """The one that was named, or else that of the default route, or else the only one that is up."""
    flags = {each: _flags_of(each) for _, each in socket.if_nameindex()}
    up = [each for each in flags if flags[each] & _IFF_UP and not flags[each] & _IFF_LOOPBACK]
    choices = f"These are up: {', '.join(up)}." if up else "None is up."
    name = name or _interface_of_default_route() or (up[0] if len(up) == 1 else None)
    if name is None:
        raise UnavailableError(f"The node has no default route. Name an interface with --interface. {choices}")
    if name not in flags:
        raise UnavailableError(f"The node has no interface {name}. Name another with --interface. {choices}")
    if not flags[name] & _IFF_RUNNING:
        raise UnavailableError(f"The interface {name} is down. Check its cable, and `ip link show {name}`.")
    address = _ipv4_address_of(name) or _ipv6_address_of(name)
    if address is None:
        raise UnavailableError(f"The interface {name} has no IP address. Give it one, or name another --interface.")
    return Interface(name, address)


def _interface_of_default_route() -> str | None:
    """The route with the lowest metric wins, and IPv4 comes first."""
    ipv4, ipv6 = [], []
    for name, _, _, flags, _, _, metric, mask, *_ in _rows_of("route"):
        if mask == "00000000" and name != "*" and not int(flags, 16) & _RTF_REJECT:
            ipv4.append((int(metric), name))
    for _, prefix_length, _, _, _, metric, _, _, flags, name in _rows_of("ipv6_route"):
        if prefix_length == "00" and name != "lo" and not int(flags, 16) & _RTF_REJECT:
            ipv6.append((int(metric, 16), name))
    routes = ipv4 or ipv6
    return min(routes)[1] if routes else None


def _ipv4_address_of(name: str) -> str | None:
    try:
        # A `struct sockaddr_in`, in which the family and the port come before the address.
        return socket.inet_ntoa(_ask_about(name, _SIOCGIFADDR)[4:8])
    except OSError:
        return None


def _ipv6_address_of(name: str) -> str | None:
    for digits, *_, owner in _rows_of("if_inet6"):
        address = IPv6Address(int(digits, 16))
        if owner == name and not address.is_link_local:
            return str(address)
    return None


def _flags_of(name: str) -> int:
    try:
        return int(struct.unpack_from("H", _ask_about(name, _SIOCGIFFLAGS))[0])
    except OSError:
        # Containers' interfaces come and go.
        return 0


def _ask_about(name: str, request: int) -> bytes:
    """The kernel's answer in a `struct ifreq`, after the 16 bytes of the name."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        return fcntl.ioctl(handle, request, struct.pack("16s24x", name.encode()))[16:]


def _rows_of(table: str) -> list[list[str]]:
    """A kernel without IPv6 lacks its tables."""
    try:
        return [line.split() for line in Path("/proc/net", table).read_text().splitlines()]
    except OSError:
        return []
