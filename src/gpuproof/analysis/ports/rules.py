"""Hold each port that is in use to the ports like it, and to its own past."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from gpuproof.analysis import finding_kinds as kinds
from gpuproof.analysis.card import Result
from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.links.normal_rates import name_link, raw_bits_per_s
from gpuproof.analysis.links.wiring import FULL_BOARD_GPUS
from gpuproof.analysis.ports.counter_limits import PORT_LIMITS, SHORTEST_WINDOW_S
from gpuproof.analysis.problems import Problem, Sighting, report_sightings
from gpuproof.analysis.subjects import Subject
from gpuproof.record.port_roles import GPU_COUNTS_WITH_A_RAIL_EACH, WAITING_STATES, LikePorts, sort_ports
from gpuproof.record.ports import Port
from gpuproof.record.record import Record
from gpuproof.text import count_of, join_with_and

_PORTS = Subject.PORTS
LINK_DOWN = Problem(_PORTS, kinds.PORT_DOWN, "fail", "The network link of {} is down.")
_NOT_SET_UP = replace(LINK_DOWN, advice="Check that a subnet manager runs (`sminfo`), and that the port has a GUID.")
_GONE = Problem(
    _PORTS,
    kinds.PORT_DOWN,
    "fail",
    "The network card of {} has gone.",
    "Look for the card in `lspci` and `sudo dmesg`.",
)
LOW_RATE = Problem(_PORTS, kinds.DEGRADED_PORT, "fail", "The network link of {} has trained at a lower rate.")
_NARROW_SLOT = Problem(
    _PORTS,
    kinds.DEGRADED_PORT,
    "fail",
    "The PCIe link of {} is too slow for its network link.",
    "Reseat the network card or its riser, and check the slot's BIOS setting.",
)
_ERRORS = Problem(_PORTS, kinds.PORT_ERRORS, "fail", "Errors are rising on {}.")
_IDLE_RAILS_ADVICE = (
    "Jobs that stay on this node don't need them, and a node that is rented alone may have no cables. For jobs across "
    "nodes, check the cables and the switch's ports."
)
_MOST_PORTS_NAMED = 3


def like_ports_of(record: Record) -> list[LikePorts]:
    """Merged checks each saw the same ports, so each run is sorted by itself."""
    groups = []
    for run in sorted({port.run for port in record.ports}):
        groups += sort_ports([port for port in record.ports if port.run == run], _gpu_count(record))
    return groups


def judge_ports(ledger: Ledger, record: Record) -> None:
    groups = like_ports_of(record)
    in_use = [group for group in groups if group.is_in_use]
    report_sightings(ledger, port_sightings(in_use))
    _report_missing_rail(ledger, in_use, _gpu_count(record))
    idle_rails = _idle_rails(groups, _gpu_count(record))
    for group in idle_rails:
        _report_idle_rails(ledger, group)
    if in_use:
        fitted_count = max((group.like_count for group in idle_rails), default=0)
        ledger.judged(_PORTS, [], "reported", _result(in_use, fitted_count))
    _note_what_is_unknown(ledger, groups)


def port_sightings(in_use: Sequence[LikePorts], host: str | None = None) -> list[Sighting]:
    sightings = {}
    for group in in_use:
        for port in group.ports:
            for problem, account in _problems_of(port, group):
                graded = problem if group.role == "rail" else _as_warning(problem)
                sightings[graded, port.name] = Sighting(graded, None, account, port.origin, port.name, port.name, host)
    return list(sightings.values())


def _gpu_count(record: Record) -> int:
    return len(record.gpus) + len(record.gpus_not_chosen)


@cache
def _as_warning(problem: Problem) -> Problem:
    return replace(problem, severity="warn")


def _problems_of(port: Port, group: LikePorts) -> Iterator[tuple[Problem, str]]:
    if port.is_gone:
        yield _GONE, "it was there before"
    elif port.state and not port.is_active:
        yield _NOT_SET_UP if port.state in WAITING_STATES else LINK_DOWN, _why_down(port, group)
    elif port.gbit_s:
        yield from _slow_links(port, port.gbit_s, group)
    yield from _rising_errors(port)


def _why_down(port: Port, group: LikePorts) -> str:
    state = ", ".join(filter(None, [port.state, port.physical_state]))
    if port.state == "INIT":
        state += ", so no subnet manager has set it up"
    if port.was_active:
        return f"its state is {state}, and was ACTIVE"
    if active := sum(each.is_active for each in group.ports):
        state += f", while {active} like it are active"
    return f"its state is {state}. NCCL leaves such a port out without a word"


def _slow_links(port: Port, gbit_s: float, group: LikePorts) -> Iterator[tuple[Problem, str]]:
    normal_gbit_s = max(group.usual_gbit_s or 0, port.earlier_gbit_s or 0)
    if gbit_s < normal_gbit_s:
        than = "on like ports" if normal_gbit_s == group.usual_gbit_s else "before"
        yield LOW_RATE, f"{gbit_s:g} Gb/s, against {normal_gbit_s:g} {than}"
    possible = [link for link in (port.pcie_max, *(each.pcie for each in group.ports)) if link]
    best = max(possible, key=lambda link: raw_bits_per_s(link) or 0, default=None)
    carried_bits_per_s = port.pcie and raw_bits_per_s(port.pcie)
    if best and port.pcie and carried_bits_per_s and carried_bits_per_s < min(raw_bits_per_s(best) or 0, gbit_s * 1e9):
        account = f"{name_link(port.pcie)}, not {name_link(best)}, carries at most {carried_bits_per_s / 1e9:.0f}"
        yield _NARROW_SLOT, f"{account} of its {gbit_s:g} Gb/s"


def _rising_errors(port: Port) -> Iterator[tuple[Problem, str]]:
    hours = max(port.elapsed_s or 0, SHORTEST_WINDOW_S) / 3600
    passed = [limit for limit in PORT_LIMITS if (port.growth_of(limit.counter) or 0) > limit.most_per_hour * hours]
    if passed:
        account = "; ".join(f"{limit.words}: {port.growth_of(limit.counter):,} new" for limit in passed)
        yield _ERRORS if any(limit.severity == "fail" for limit in passed) else _as_warning(_ERRORS), account


def _report_missing_rail(ledger: Ledger, in_use: Sequence[LikePorts], gpu_count: int) -> None:
    """A card that left the bus before the first look leaves no port that could be down."""
    rails = {port.name for group in in_use if group.role == "rail" for port in group.ports}
    if gpu_count in GPU_COUNTS_WITH_A_RAIL_EACH and len(rails) == gpu_count - 1:
        summary = f"The node shows {len(rails)} like network ports for {gpu_count} GPUs."
        evidence = "Nodes are built with one for each GPU, or for each two, so a card may have left the bus."
        finding = kinds.PORT_DOWN.finding("warn", [], "inferred", summary, evidence, _GONE.advice)
        finding.brief, finding.measured, finding.expected = "a missing port", str(len(rails)), f"{gpu_count} ports"
        ledger.report(_PORTS, finding)


def _idle_rails(groups: Sequence[LikePorts], gpu_count: int) -> list[LikePorts]:
    """Ports that are mostly down count as spare, but nobody fits a card for each GPU as a spare."""
    # A job may see only some of the GPUs, and a listing of ports shows none.
    rail_count = gpu_count if gpu_count in GPU_COUNTS_WITH_A_RAIL_EACH else FULL_BOARD_GPUS
    if any(group.is_in_use and len(group.ports) >= rail_count for group in groups):
        return []
    idle = []
    for group in groups:
        are_known = all(port.state and port.card_model for port in group.ports)
        # A small server may well have four Ethernet ports for other uses.
        are_for_gpus = rail_count >= FULL_BOARD_GPUS or group.ports[0].link_layer == "InfiniBand"
        if group.role == "spare" and group.like_count >= rail_count and are_known and are_for_gpus:
            idle.append(group)
    return idle


def _report_idle_rails(ledger: Ledger, down: LikePorts) -> None:
    names = [port.name for port in down.ports]
    summary = f"{len(names)} of {down.like_count} like network ports are down."
    evidence = f"The node has enough for one on each GPU, and NCCL leaves out {join_with_and(names)} without a word."
    finding = kinds.PORT_DOWN.finding("warn", [], "inferred", summary, evidence, _IDLE_RAILS_ADVICE)
    finding.parts, finding.brief = names, f"{count_of(len(names), 'port')} down"
    finding.measured, finding.expected = f"{down.like_count - len(names)} up", f"{down.like_count} up"
    ledger.report(_PORTS, finding)


def _result(in_use: Sequence[LikePorts], fitted_count: int) -> Result:
    shown = [group for group in in_use if group.role == "rail"] or in_use
    ports = {port.name: port for group in shown for port in group.ports}.values()
    active = [port for port in ports if port.is_active]
    rates = sorted({port.gbit_s for port in active if port.gbit_s})
    measured = f"{len(active)} up"
    if rates:
        measured = f"{len(active)} x {'-'.join(dict.fromkeys([f'{rates[0]:g}', f'{rates[-1]:g}']))} Gb/s"
    layers = sorted({"RoCE" if port.link_layer == "Ethernet" else port.link_layer or "" for port in ports} - {""})
    return Result(measured, f"{max(len(ports), fitted_count)} up", join_with_and(layers) if layers else "")


def _note_what_is_unknown(ledger: Ledger, groups: Sequence[LikePorts]) -> None:
    in_use = [port for group in groups if group.is_in_use for port in group.ports]
    spare = [port for group in groups if group.role == "spare" for port in group.ports if not port.is_virtual_function]
    if unread := sorted({port.name for port in (*in_use, *spare) if port.state is None and not port.is_gone}):
        text = f"The state of {join_with_and(unread)} couldn't be read. Look at it with `ibstat`."
        ledger.unjudged(_PORTS, [], text, Weight.GAP)
    blind = {port.name: full for port in in_use if (full := _full_counters(port))}
    if blind:
        counters = sorted({counter for full in blind.values() for counter in full})
        names = join_with_and(list(blind)) if len(blind) <= _MOST_PORTS_NAMED else count_of(len(blind), "port")
        ledger.unjudged(_PORTS, [], f"New errors on {names}, where past ones have filled {join_with_and(counters)}.")
    named = {part for finding in ledger.findings for part in finding.parts}
    if down := {port.name for port in spare if not port.is_active}.difference(unread, named):
        ledger.unjudged(_PORTS, [], f"{count_of(len(down), 'network port')} not up, and taken to be spare.")


def _full_counters(port: Port) -> list[str]:
    return [limit.counter for limit in PORT_LIMITS if port.counters.get(limit.counter) == limit.sticks_at]
