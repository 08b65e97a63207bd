"""The key `network` of the JSON document."""

from dataclasses import dataclass

from gpuproof.analysis.assessment import Judgement
from gpuproof.hostlist import fold
from gpuproof.record.base import Model
from gpuproof.record.network import Failure, NetworkFlow, RailAllReduce, TransportName, part_name


# Lighter than a model, since a large cluster has a quarter of a million of them.
@dataclass(slots=True)
class FlowFigures:
    round: int | None
    src: str | None
    dst: str | None
    gb_s: float | None
    failure: Failure | None
    wrong_bytes: int | None
    test: str | None


class UplinkFigures(Model):
    gb_s: float | None
    oversubscription: float | None


class AllReduceFigures(Model):
    nodes: list[str]
    bus_gb_s: float | None
    rails: list[RailAllReduce]


class NetworkFigures(Model):
    transport: TransportName | None
    nodes: list[str]
    rounds: int | None
    groups: list[list[str]]
    uplinks: list[UplinkFigures]
    """One for each of `groups`."""
    oversubscription: float | None
    sound_gb_s: float | None
    tested_pairs: int | None
    possible_pairs: int | None
    all_reduce: AllReduceFigures | None
    retest: str | None
    retest_partners: str | None
    flows: list[FlowFigures]


def network_figures(judgement: Judgement) -> NetworkFigures | None:
    network, diagnosis = judgement.record.network, judgement.network
    if network is None or diagnosis is None or not (network.nodes or network.flows):
        return None
    all_reduce = AllReduceFigures(
        nodes=network.all_reduce_nodes, bus_gb_s=diagnosis.all_reduce_gb_s, rails=network.all_reduce
    )
    return NetworkFigures(
        transport=network.transport,
        nodes=[node.name for node in network.nodes],
        rounds=len(network.rounds) if network.transport else None,
        groups=[group.nodes for group in diagnosis.groups],
        uplinks=[
            UplinkFigures(gb_s=group.uplink_gb_s, oversubscription=group.oversubscription) for group in diagnosis.groups
        ],
        oversubscription=diagnosis.oversubscription,
        sound_gb_s=diagnosis.sound_gb_s,
        tested_pairs=diagnosis.tested_pairs if diagnosis.possible_pairs else None,
        possible_pairs=diagnosis.possible_pairs or None,
        all_reduce=all_reduce if network.all_reduce else None,
        retest=fold(diagnosis.retest) or None,
        retest_partners=fold(diagnosis.retest_partners) or None,
        flows=[_flow_figures(flow) for flow in network.flows],
    )


def _flow_figures(flow: NetworkFlow) -> FlowFigures:
    src, dst = part_name(flow.src_node, flow.src_port), part_name(flow.dst_node, flow.dst_port)
    return FlowFigures(flow.round, src, dst, flow.gb_s, flow.failure, flow.wrong_bytes, flow.test)
