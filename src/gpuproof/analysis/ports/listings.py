"""What a listing such as ibstat's shows beyond its like ports: a port with none, and a host unlike the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gpuproof.analysis import finding_kinds as kinds
from gpuproof.analysis.ledger import Ledger
from gpuproof.analysis.ports.rules import like_ports_of
from gpuproof.analysis.problems import Problem, Sighting, report_sightings
from gpuproof.analysis.subjects import Subject
from gpuproof.record.ports import Port
from gpuproof.record.record import Record

_DOWN = Problem(Subject.PORTS, kinds.PORT_DOWN, "warn", "The network link of {} is down.")
_MISSING = Problem(
    Subject.PORTS,
    kinds.PORT_DOWN,
    "warn",
    "Fewer network ports are listed on {} than on the other hosts.",
    "Look for the card in `lspci` and `sudo dmesg`.",
)
_LOW_RATE = Problem(Subject.PORTS, kinds.DEGRADED_PORT, "warn", "The network link of {} has trained at a lower rate.")
_LEAST_HOSTS_FOR_A_MAJORITY = 3


def judge_listed_ports(ledger: Ledger, record: Record) -> None:
    """A check sees ports that nobody asked about, and takes these for spare. Whoever gives a listing has asked."""
    spare = [port for group in like_ports_of(record) if group.role == "spare" for port in group.ports if port.origin]
    named = {part for finding in ledger.findings for part in finding.parts}
    sightings = {}
    for port in (port for port in spare if port.name not in named):
        listed = [other for other in record.ports if other.run == port.run]
        if port.is_virtual_function and not all(other.is_virtual_function for other in listed):
            continue
        # Ethernet ports without a cable are common beside InfiniBand.
        rivals = [other for other in listed if port.link_layer != "InfiniBand" or other.link_layer == "InfiniBand"]
        if port.state and not any(other.is_active for other in rivals):
            state = ", ".join(filter(None, [port.state, port.physical_state]))
            account = f"its state is {state}, and no {'InfiniBand ' * (rivals != listed)}port is active"
            sightings[port.name] = Sighting(_DOWN, None, account, port.origin, port.name, port.name)
    report_sightings(ledger, sightings.values())


def compare_listed_hosts(ledger: Ledger, hosts: Sequence[Record]) -> None:
    """It comes after the hosts' own findings, and adds only what those don't name."""
    ports_by_host = {host.host.name: host.ports for host in hosts if host.host.name and host.ports}
    if len(ports_by_host) < _LEAST_HOSTS_FOR_A_MAJORITY:
        return
    named = {part for finding in ledger.findings for part in finding.parts}
    sightings = {tuple(each.parts): each for each in (*_unlike_ports(ports_by_host), *_missing_ports(ports_by_host))}
    report_sightings(ledger, [each for parts, each in sightings.items() if named.isdisjoint(parts)])


def _unlike_ports(ports_by_host: dict[str, list[Port]]) -> Iterator[Sighting]:
    """Names may differ between hosts, so only a host that has less in all than most do is looked at port by port."""
    alike: dict[object, dict[str, Port]] = defaultdict(dict)
    for host, ports in ports_by_host.items():
        for port in ports:
            alike[port.name, port.card_model, port.link_layer][host] = port
    totals = {host: _total(ports) for host, ports in ports_by_host.items()}
    for by_host in (each for each in alike.values() if len(each) >= _LEAST_HOSTS_FOR_A_MAJORITY):
        ((is_active, gbit_s), count) = Counter((p.is_active, p.gbit_s) for p in by_host.values()).most_common(1)[0]
        usual_total = Counter(totals[host] for host in by_host).most_common(1)[0][0]
        if not is_active or 2 * count <= len(by_host):
            continue
        for host, port in by_host.items():
            if totals[host] == usual_total:
                continue
            if port.state and not port.is_active:
                account = f"its state is {port.state}, while it is active on {count} other hosts"
                yield Sighting(_DOWN, None, account, port.origin, port.name, port.name, host)
            elif port.gbit_s and gbit_s and port.gbit_s < gbit_s:
                account = f"{port.gbit_s:g} Gb/s, against {gbit_s:g} on {count} other hosts"
                yield Sighting(_LOW_RATE, None, account, port.origin, port.name, port.name, host)


def _total(ports: Sequence[Port]) -> tuple[int, float]:
    active = {port.name: port.gbit_s or 0 for port in ports if port.is_active}
    return len(active), sum(active.values())


def _missing_ports(ports_by_host: dict[str, list[Port]]) -> Iterator[Sighting]:
    """A card that has left the bus leaves no port that could be down."""
    by_cards: dict[object, dict[str, int]] = defaultdict(dict)
    for host, ports in ports_by_host.items():
        physical = [port for port in ports if not port.is_virtual_function] or ports
        by_cards[frozenset(port.card_model for port in physical)][host] = len({port.name for port in physical})
    for counts in by_cards.values():
        usual, hosts = Counter(counts.values()).most_common(1)[0]
        for host, count in counts.items():
            if count < usual and 2 * hosts > len(counts):
                account = f"{count}, against {usual} on {hosts} other hosts"
                yield Sighting(_MISSING, None, account, ports_by_host[host][0].origin, host, None, host)
