"""How the reports name a cluster, its groups and its faulty parts."""

from collections import defaultdict
from collections.abc import Sequence

from gpuproof.analysis import finding_kinds as kinds
from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.network.diagnosis import NodeGroup
from gpuproof.hostlist import fold
from gpuproof.record.finding import Finding
from gpuproof.record.network import Network, part_name
from gpuproof.text import count_of, join_with_and, span

SIMULATED_CLUSTER = "SIMULATED CLUSTER: no figure here comes from real hardware."
_LINE_CHARACTERS = 80
_LONGEST_LIST_OF_GROUPS = 100
# These stand beside the parts' names, where a finding's own brief would be too long.
_LABELS = {
    kinds.PORT_DOWN.id: "port down",
    kinds.DEGRADED_PORT.id: "low link rate",
    kinds.PORT_ERRORS.id: "port errors",
    kinds.SLOW_PORT.id: "slow port",
    kinds.SLOW_NODE.id: "slow node",
    kinds.SLOW_PATH.id: "slow path",
    kinds.SLOW_UPLINK.id: "slow uplink",
    kinds.SOCKET_FALLBACK.id: "TCP fallback",
    kinds.NO_GPUDIRECT.id: "no GPUDirect",
    kinds.HANG.id: "hang",
    kinds.DATA_CORRUPTION.id: "wrong data",
}


def judged_network(judgement: Judgement) -> Network | None:
    """None unless the report is on a cluster. One run of another tool between two hosts is reported as that run."""
    network, diagnosis = judgement.record.network, judgement.network
    return network if network and diagnosis and (network.transport or diagnosis.possible_pairs) else None


def has_own_node(judgement: Judgement) -> bool:
    """Whether the report is on one node, with or without a cluster beside it."""
    record = judgement.record
    return judged_network(judgement) is None or bool(record.steps or record.health_check)


def describe_cluster(network: Network) -> str:
    """`node[1-32]: 32 nodes of 8 x NVIDIA H100 80GB HBM3, 8 rails, 9 rounds over NCCL`."""
    facts = [count_of(len(network.nodes), "node") + _gpus_of_each(network)]
    if network.transport is None:
        facts.append(_describe_runs(network))
    else:
        rails = {endpoint.rail for node in network.nodes for endpoint in node.endpoints}
        if len(rails) > 1:
            facts.append(count_of(len(rails), "rail"))
        facts.append(f"{count_of(len(network.rounds), 'round')} over {network.transport.upper()}")
    description = ", ".join(facts)
    names = fold(node.name for node in network.nodes)
    with_names = f"{names}: {description}"
    return with_names if names and len(with_names) <= _LINE_CHARACTERS else description


def _describe_runs(network: Network) -> str:
    """Of other tools: `28 runs of ib_write_bw`, or `56 runs of 2 tests`."""
    runs = count_of(len(network.flows), "run")
    tests = {flow.test for flow in network.flows}
    if len(tests) > 1:
        return f"{runs} of {count_of(len(tests), 'test')}"
    test = next(iter(tests), None)
    return f"{runs} of {test}" if test else runs


def _gpus_of_each(network: Network) -> str:
    """Empty unless GPUs sent the bytes, and every node is known to have the same."""
    kinds_of_node = {(node.gpu_count, node.gpu_model) for node in network.nodes}
    if network.transport != "nccl" or len(kinds_of_node) != 1:
        return ""
    ((count, model),) = kinds_of_node
    return f" of {count} x {model}" if model else ""


def describe_groups(groups: Sequence[NodeGroup]) -> str:
    host_lists = "; ".join(fold(group.nodes) for group in groups)
    if len(host_lists) <= _LONGEST_LIST_OF_GROUPS:
        return f"Nodes that are faster among themselves: {host_lists}."
    sizes = span([len(group.nodes) for group in groups], 0)
    return f"{count_of(len(groups), 'group')} of {sizes} nodes are faster among themselves."


def label_of(finding: Finding) -> str:
    return _LABELS.get(finding.id, finding.brief)


def node_of(part: str) -> str:
    return part.partition("/")[0]


def parts_by_label(findings: Sequence[Finding]) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        parts[label_of(finding)] += finding.parts
    return {label: list(dict.fromkeys(alike)) for label, alike in parts.items()}


def all_parts(parts: Sequence[str]) -> str:
    """`node[3,7]/mlx5_2, node9/mlx5_0, node[11-12]`."""
    nodes_by_port = defaultdict(list)
    for part in parts:
        node, _, port = part.partition("/")
        nodes_by_port[port].append(node)
    return ", ".join(part_name(fold(nodes), port) or "" for port, nodes in sorted(nodes_by_port.items()))


def some_parts(parts: Sequence[str], most_characters: int) -> str:
    """All of them if that is short, or else `node3/mlx5_2, node7/mlx5_2 and 10 more`. No name is cut."""
    if len(names := all_parts(parts)) <= most_characters or len(parts) == 1:
        return names
    shown = 1
    while shown + 1 < len(parts) and len(_first_parts(parts, shown + 1)) <= most_characters:
        shown += 1
    return _first_parts(parts, shown)


def _first_parts(parts: Sequence[str], count: int) -> str:
    return join_with_and([*parts[:count], f"{len(parts) - count:,} more"])
