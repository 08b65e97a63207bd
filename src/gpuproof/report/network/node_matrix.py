"""The rates between nodes, in the form that the page's script draws."""

from typing import Any

import numpy as np

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.network.thresholds import SOUND_SHARE
from gpuproof.analysis.network.trials import Integers, Trials
from gpuproof.record.network import Network
from gpuproof.report.network.cluster_tables import RateUnit, rail_names
from gpuproof.report.network.cluster_wording import node_of
from gpuproof.text import printable


def node_matrix(judgement: Judgement, network: Network, trials: Trials) -> dict[str, Any] | None:
    """Only the cells that were tested are listed, so the page grows with the flows and not with the nodes squared."""
    if not len(trials.gb_s):
        return None
    groups = [group.nodes for group in judgement.network.groups] if judgement.network else []
    names = list(dict.fromkeys([*(node for nodes in groups for node in nodes), *trials.node_names]))
    place_of = {name: place for place, name in enumerate(names)}
    places = np.array([place_of[name] for name in trials.node_names])[trials.nodes]
    cells = places.min(axis=1) * len(names) + places.max(axis=1)
    blamed = {node_of(part) for finding in judgement.findings if finding.severity != "info" for part in finding.parts}
    unit, rails = RateUnit(trials), rail_names(network, trials)
    return {
        "nodes": [printable(name) for name in names],
        "blamed": [place_of[name] for name in names if name in blamed],
        "group_ends": np.cumsum([len(nodes) for nodes in groups]).tolist(),
        "unit": unit.name,
        "sound_share": SOUND_SHARE,
        "layer_noun": "test" if trials.is_imported else "rail",
        "layers": [
            {"name": printable(rails[rail]) or str(rail), **_layer(trials, rail, cells, unit)}
            for rail in np.unique(trials.rail).tolist()
        ],
    }


def _layer(trials: Trials, rail: int, cells: Integers, unit: RateUnit) -> dict[str, object]:
    """The worst trial of each cell. `steps` lead from one cell's number to the next, which keeps them short."""
    own = np.flatnonzero(trials.rail == rail)
    is_corrupt = np.array([any(flow.wrong_bytes for flow in trials.flows[trial]) for trial in own.tolist()])
    worst_first = np.lexsort((trials.gb_s[own], ~trials.has_failed[own], ~is_corrupt))
    tested, firsts = np.unique(cells[own[worst_first]], return_index=True)
    worst = worst_first[firsts]

    values: list[float | str] = [float(unit.format(gb_s)) for gb_s in trials.gb_s[own[worst]].tolist()]
    outcomes = {"failed": trials.has_failed[own], "hung": trials.has_hung[own], "wrong data": is_corrupt}
    for outcome, has_it in outcomes.items():
        for place in np.flatnonzero(has_it[worst]).tolist():
            values[place] = outcome
    return {
        "sound": float(trials.sound_gb_s[rail]) * unit.per_gb_s,
        "steps": np.diff(tested, prepend=0).tolist(),
        "values": values,
    }
