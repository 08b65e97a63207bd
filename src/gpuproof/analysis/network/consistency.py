"""Whether a record of gpuproof's own test holds what such a test leaves. An edited or damaged one may not."""

from collections import Counter

from gpuproof.errors import InputError
from gpuproof.record.network import Network

# Far more than any node has. The tables of ports grow with it.
_MOST_RAILS = 256


def require_readable(network: Network) -> None:
    """Its flows must be fit to be sorted by node, rail and round."""
    if damage := _why_unreadable(network):
        raise InputError(f"The record of the network is damaged: {damage}. Run the test again.")


def _why_unreadable(network: Network) -> str | None:
    if len({node.name for node in network.nodes}) < len(network.nodes):
        return "it lists a node twice"
    if any(endpoint.rail >= _MOST_RAILS for node in network.nodes for endpoint in node.endpoints):
        return f"it has over {_MOST_RAILS} rails"
    # Ctrl-C can fall between a round's flows and its entry in the list of rounds.
    last_round = len(network.rounds) + 1
    if any(flow.round is not None and not 1 <= flow.round <= last_round for flow in network.flows):
        return "a flow belongs to none of its rounds"
    return None


def what_is_missing(network: Network) -> str | None:
    """What a finished test must have left, without which the rest proves too little."""
    return _missing_from_flows(network) or _missing_from_all_reduce(network)


def _missing_from_flows(network: Network) -> str | None:
    ports = {(node.name, endpoint.name) for node in network.nodes for endpoint in node.endpoints}
    dropped_out = {node.name for node in network.nodes if node.problem}
    directions: Counter[tuple[object, ...]] = Counter()
    for flow in network.flows:
        src, dst = (flow.src_node, flow.src_port), (flow.dst_node, flow.dst_port)
        if flow.src_node in dropped_out or flow.dst_node in dropped_out:
            continue
        if src not in ports or dst not in ports:
            return "a flow names a port that it doesn't list"
        if flow.round is None or (flow.failure is None and (flow.gb_s is None or flow.wrong_bytes is None)):
            return "a flow lacks its round, its rate or its count of wrong bytes"
        directions[flow.round, src, dst] += 1
    if any(count != 1 or (number, dst, src) not in directions for (number, src, dst), count in directions.items()):
        return "a pair lacks one flow each way"
    rounds_of_pairs = {number for number, purpose in enumerate(network.rounds, 1) if purpose != "all-reduce"}
    if not dropped_out and rounds_of_pairs - {flow.round for flow in network.flows}:
        return "one of its rounds has no flows"
    return None


def _missing_from_all_reduce(network: Network) -> str | None:
    rails = {endpoint.rail for node in network.nodes for endpoint in node.endpoints}
    nodes, ring = {node.name for node in network.nodes}, set(network.all_reduce_nodes)
    if network.all_reduce and (len(ring) < 2 or ring - nodes or {each.rail for each in network.all_reduce} - rails):
        return "its all-reduce doesn't fit its nodes and rails"
    return None
