"""Judge the network between nodes, from gpuproof's own rounds or from other tools' pairwise runs."""

import numpy as np

from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.network.consistency import what_is_missing
from gpuproof.analysis.network.diagnosis import NetworkDiagnosis, NodeGroup
from gpuproof.analysis.network.fabric_rules import judge_all_reduce, judge_uplinks
from gpuproof.analysis.network.inference import Inference, infer
from gpuproof.analysis.network.node_rules import judge_attendance, judge_node_ports, judge_routes
from gpuproof.analysis.network.rate_rules import RateRules
from gpuproof.analysis.network.trials import numbers_of
from gpuproof.analysis.subjects import Subject
from gpuproof.record.network import Network
from gpuproof.text import count_of

_LEAST_RETEST_PARTNERS = 3


def judge_network(ledger: Ledger, network: Network) -> NetworkDiagnosis:
    is_own_test = network.transport is not None
    if is_own_test:
        judge_attendance(ledger, network)
        judge_node_ports(ledger, network)
        if not network.is_finished:
            text = f"The test stopped after {count_of(len(network.rounds), 'round')}. Run it again."
            ledger.unjudged(Subject.NETWORK_RATES, [], text, Weight.UNFINISHED)
        elif missing := what_is_missing(network):
            text = f"The record of the network isn't whole: {missing}. Run the test again."
            ledger.unjudged(Subject.NETWORK_RATES, [], text, Weight.UNFINISHED)
    if not network.nodes:
        return NetworkDiagnosis()
    inference = infer(network)
    trials = inference.trials
    if not is_own_test and trials.tested_node_count < 3:
        return NetworkDiagnosis()

    if is_own_test:
        slow_parts = {trials.part_of(port) for port in numbers_of(inference.ports.is_slow)}
        judge_routes(ledger, network, slow_parts, is_at_line_rate=bool(trials.reaches_line_rate.all()))
    RateRules(ledger, network, inference).judge()
    judge_uplinks(ledger, inference)
    all_reduce_gb_s = judge_all_reduce(ledger, network, inference)

    tested_pairs = len(np.unique(trials.nodes[:, 0] * trials.node_count + trials.nodes[:, 1]))
    possible_pairs = trials.node_count * (trials.node_count - 1) // 2
    if 0 < tested_pairs < possible_pairs:
        text = f"{possible_pairs - tested_pairs:,} of {possible_pairs:,} pairs of nodes weren't tried."
        ledger.unjudged(Subject.NETWORK_RATES, [], f"{text} To find a slow path, use `gpuproof network --all-pairs`.")
    if network.all_pairs and inference.fabric.uplinks:
        text = "A slow path across a full uplink shows only if it gets under half of its share of that uplink."
        ledger.unjudged(Subject.NETWORK_RATES, [], text)
    retest, partners = _nodes_to_retest(ledger, network, inference)
    return NetworkDiagnosis(
        groups=_groups(inference),
        oversubscription=1 / inference.fabric.usual_share if 0 < inference.fabric.usual_share < 1 else None,
        sound_gb_s=float(np.median(trials.sound_gb_s)) or None,
        all_reduce_gb_s=all_reduce_gb_s,
        tested_pairs=tested_pairs,
        possible_pairs=possible_pairs,
        retest=retest,
        retest_partners=partners,
    )


def _groups(inference: Inference) -> list[NodeGroup]:
    trials, groups = inference.trials, []
    for uplink in inference.fabric.uplinks:
        if len(uplink.nodes) < 2:
            continue
        nodes = [trials.node_names[node] for node in uplink.nodes]
        if trials.is_imported or not inference.fabric.are_groups_whole or not (uplink.capacity_ports > 0).any():
            groups.append(NodeGroup(nodes, None, None))
            continue
        rail = int(np.nanargmin(np.where(uplink.capacity_ports > 0, uplink.capacity_ports, np.nan)))
        capacity_ports = float(uplink.capacity_ports[rail])
        groups.append(NodeGroup(nodes, capacity_ports * float(trials.sound_gb_s[rail]), len(nodes) / capacity_ports))
    return groups


def _nodes_to_retest(ledger: Ledger, network: Network, inference: Inference) -> tuple[list[str], list[str]]:
    """Those that are blamed or unjudged, and enough sound ones to fill a thin uplink of theirs."""
    blamed = {part.partition("/")[0] for finding in ledger.findings for part in finding.parts}
    has_suspect = inference.trials.nodes_with(inference.ports.is_suspect)
    retest: list[str] = []
    sound: list[str] = []
    for node, is_suspect in zip(network.nodes, has_suspect, strict=True):
        is_unjudged = node.problem or node.busy_gpus or is_suspect
        (retest if node.name in blamed or is_unjudged else sound).append(node.name)
    behind_thin_uplinks = sum(len(thin.uplink.nodes) for thin in inference.fabric.thin)
    return retest, sound[: max(_LEAST_RETEST_PARTNERS, 3 * behind_thin_uplinks)] if retest else []
