"""When a PCIe port's Access Control Services send the traffic between its devices round by the CPU."""

from collections.abc import Iterable

# The bits of the control register from the lowest, as lspci names them.
_FLAGS = ("srcvalid", "transblk", "reqredir", "cmpltredir", "upstreamfwd", "egressctrl", "directtrans")


def acs_control_of(flags: Iterable[str]) -> int:
    names = {flag.lower() for flag in flags}
    return sum(1 << bit for bit, name in enumerate(_FLAGS) if name in names)


def acs_redirects(control: int) -> bool:
    """SrcValid comes on with these two, but alone it only checks who sent a request, and tuned nodes keep it."""
    return bool(control & acs_control_of(["ReqRedir", "CmpltRedir"]))
