"""The tables of a cluster's network, which --verbose adds."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.network.diagnosis import NodeGroup
from gpuproof.analysis.network.trials import Trials
from gpuproof.hostlist import fold
from gpuproof.record.network import Network, NetworkNode, RailAllReduce
from gpuproof.report.network.problems import on_nodes, problems_table
from gpuproof.report.tables import MISSING, Table, format_gb_s, if_known, tabulate
from gpuproof.text import count_of, join_with_and

_FAILURES = {"hang": "hung", "error": "failed"}
# Ethernet of 1 Gb/s and under would lose its figures in GB/s.
_LEAST_GB_S_SHOWN = 1


def cluster_tables(judgement: Judgement, network: Network, trials: Trials) -> list[Table]:
    alarms = on_nodes([finding for finding in judgement.findings if finding.severity != "info"], network)
    unit = RateUnit(trials)
    tables = [
        problems_table(alarms, is_whole=True),
        _nodes_table(network, trials, unit, {part for finding in alarms for part in finding.parts}),
        _groups_table(judgement.network.groups if judgement.network else [], unit),
        _rounds_table(network, trials, unit),
        _all_reduce_table(network, unit),
    ]
    return [table for table in tables if table and table.rows]


class RateUnit:
    """One for all the figures of a report."""

    def __init__(self, trials: Trials) -> None:
        is_slow = 0 < trials.gb_s.max(initial=0) < _LEAST_GB_S_SHOWN
        self.name, self.per_gb_s = ("MB/s", 1000) if is_slow else ("GB/s", 1)

    def format(self, gb_s: float) -> str:
        return format_gb_s(gb_s * self.per_gb_s)


def rail_names(network: Network, trials: Trials) -> list[str]:
    """What each rail's port is called on most nodes. Of other tools' runs, each test counts as a rail."""
    names = []
    for rail in range(trials.rail_count):
        if trials.is_imported:
            seen = [trials.flows[trial][0].test for trial in np.flatnonzero(trials.rail == rail)[:1]]
        else:
            seen = [endpoint.name for node in network.nodes for endpoint in node.endpoints if endpoint.rail == rail]
        names.append(max(dict.fromkeys(filter(None, seen)), key=seen.count, default=""))
    return names


def _nodes_table(network: Network, trials: Trials, unit: RateUnit, blamed: set[str]) -> Table | None:
    """A row for each node and a column for each rail, the nodes at fault first."""
    rails = np.unique(trials.rail).tolist()
    if not rails:
        return None
    names, best = rail_names(network, trials), _best_of_each_port(trials, unit)
    pairs = np.unique(trials.nodes[:, 0] * trials.node_count + trials.nodes[:, 1])
    partners = np.bincount(np.concatenate(np.divmod(pairs, trials.node_count)), minlength=trials.node_count)
    rows = []
    for number, node in enumerate(network.nodes):
        cells = [node.name + " !" * (node.name in blamed)]
        own_names = dict(enumerate(names)) | {endpoint.rail: endpoint.name for endpoint in node.endpoints}
        for rail in rails:
            figure = best.get(number * trials.rail_count + rail) or _why_untested(node, own_names[rail])
            cells.append("!" * (f"{node.name}/{own_names[rail]}" in blamed) + figure)
        rows.append([*cells, f"{partners[number]:,}"])
    rows.sort(key=lambda row: not any("!" in cell for cell in row))

    noun = "test" if trials.is_imported else "rail"
    key = join_with_and([f"{rail} {names[rail]}" for rail in rails if names[rail]])
    notes = [f"A column for each {noun}: {key}." if key else "", "A figure is of the slower direction of a pair."]
    notes += ["! marks a part that a finding names."] if blamed else []
    notes += [f"{MISSING} wasn't tested."] if any(MISSING in row for row in rows) else []
    header = ["Node", *map(str, rails), "Partners"]
    return Table(f"Each node's best rate, {unit.name}", header, rows, " ".join(filter(None, notes)))


def _best_of_each_port(trials: Trials, unit: RateUnit) -> dict[int, str]:
    """A port whose flows all failed has no rate."""
    best = dict.fromkeys(trials.ports[trials.has_failed].ravel().tolist(), _FAILURES["error"])
    best |= dict.fromkeys(trials.ports[trials.has_hung].ravel().tolist(), _FAILURES["hang"])
    best_gb_s = np.full(trials.port_count, np.nan)
    np.fmax.at(best_gb_s, trials.ports[~trials.has_failed].ravel(), trials.gb_s[~trials.has_failed].repeat(2))
    return best | {port: unit.format(gb_s) for port, gb_s in enumerate(best_gb_s.tolist()) if gb_s >= 0}


def _why_untested(node: NetworkNode, port_name: str) -> str:
    is_down = any(port.name == port_name and port.state and not port.is_active for port in node.ports)
    return "down" if is_down else MISSING


def _groups_table(groups: Sequence[NodeGroup], unit: RateUnit) -> Table | None:
    columns: dict[str, Callable[[NodeGroup], object]] = {
        "Group": lambda group: groups.index(group) + 1,
        "Size": lambda group: len(group.nodes),
        f"Uplink {unit.name}": lambda group: if_known(group.uplink_gb_s, unit.format),
        "Oversubscribed": lambda group: if_known(group.oversubscription, "{:.1f} to 1".format),
        "Nodes": lambda group: fold(group.nodes),
    }
    note = "Inferred from the rates. The uplink is the most that a group sent to other nodes at once, on one rail."
    table = tabulate("Nodes that are faster among themselves", groups, columns, note)
    return table and Table(table.title, table.header, table.rows, table.note, is_text=True)


def _rounds_table(network: Network, trials: Trials, unit: RateUnit) -> Table:
    rows = []
    for number, purpose in enumerate(network.rounds, start=1):
        is_own = trials.round == number
        gb_s = trials.gb_s[is_own & ~trials.has_failed]
        rates = [unit.format(float(of(gb_s))) if len(gb_s) else MISSING for of in (np.min, np.median, np.max)]
        counts = [f"{flags.sum():,}" if is_own.any() else MISSING for flags in (is_own, is_own & trials.has_failed)]
        rows.append([f"{number} {purpose}", *counts, *rates])
    note = (
        f"A pair is two nodes on one rail, and rates are in {unit.name}. A survey pairs all nodes at once, `ports` "
        "rounds run few flows, and `uplinks` rounds load the switches."
    )
    return Table("Rounds", ["Round", "Pairs", "Failed", "Slowest", "Median", "Fastest"], rows, note)


def _all_reduce_table(network: Network, unit: RateUnit) -> Table | None:
    columns: dict[str, Callable[[RailAllReduce], object]] = {
        "Rail": lambda result: result.rail,
        f"Bus {unit.name}": lambda result: if_known(result.bus_gb_s, unit.format),
        "Wrong bytes": lambda result: result.wrong_bytes,
        "Outcome": lambda result: if_known(result.failure, _FAILURES.get),
    }
    name = "All-reduce" if network.transport == "nccl" else "Ring"
    title = f"{name} through {count_of(len(network.all_reduce_nodes), 'node')}"
    return tabulate(title, network.all_reduce, columns, "All rails ran at once." if network.all_reduce[1:] else "")
