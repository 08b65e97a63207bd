"""The runs between hosts in several files, as one network."""

from collections import Counter
from collections.abc import Sequence

from gpuproof.errors import InputError
from gpuproof.record.network import MAX_NODES, Network, NetworkFlow, NetworkNode
from gpuproof.record.record import Record

# With two nodes, nothing tells one from the other.
_LEAST_NODES_OF_A_SWEEP = 3


def is_sweep(flows: Sequence[NetworkFlow]) -> bool:
    pairs = [{flow.src_node, flow.dst_node} for flow in flows if flow.src_node and flow.dst_node]
    return len({node for pair in pairs if len(pair) == 2 for node in pair}) >= _LEAST_NODES_OF_A_SWEEP


def one_network(parts: Sequence[Record], names: Sequence[str]) -> Network | None:
    networks = [(part.network, name) for part, name in zip(parts, names, strict=True) if part.network]
    own = [(network, name) for network, name in networks if network.transport]
    imported = [(network, name) for network, name in networks if not network.transport]
    flows = [flow for network, _ in imported for flow in network.flows]
    if own:
        # Beside it, a few runs of other tools are still judged one by one. A sweep would lose its comparisons.
        if rivals := own[1:] + (imported if is_sweep(flows) else []):
            raise InputError(
                f"{own[0][1]} and {rivals[0][1]} are two tests of the network, whose flows can't be held against "
                "each other. Analyse them apart."
            )
        return own[0][0]
    nodes: dict[str, NetworkNode] = {}
    for network, _ in imported:
        for node in network.nodes:
            known = nodes.setdefault(node.name, node)
            known.gpu_model, known.gpu_count = known.gpu_model or node.gpu_model, max(known.gpu_count, node.gpu_count)
    if len(nodes) > MAX_NODES and is_sweep(flows):
        raise InputError(f"These runs are of more than {MAX_NODES:,} nodes, the limit for one network. Name fewer.")
    return Network(nodes=[nodes[name] for name in sorted(nodes)], flows=flows) if imported else None


def keep_usual_model(parts: Sequence[Record]) -> None:
    """Each run lists the GPUs of its own first host, and one network may join several models."""
    between_hosts = [part for part in parts if part.network and not part.network.transport and not part.host.name]
    models = Counter(gpu.model for part in between_hosts for gpu in part.gpus if gpu.model)
    usual = max(sorted(models), key=models.__getitem__, default=None)
    for gpu in (gpu for part in between_hosts for gpu in part.gpus):
        gpu.model = usual if gpu.model == usual else None
