"""A run between hosts, as a flow of the network."""

from collections import defaultdict
from collections.abc import Sequence

from gpuproof.hostlist import machine_name
from gpuproof.readers.reader import excerpt, is_unfinished_work
from gpuproof.readers.tools.run import ToolRun
from gpuproof.record.network import Network, NetworkFlow, NetworkNode
from gpuproof.record.workloads import Collective
from gpuproof.units import MIB, format_size

# As in the rules on collectives: smaller messages time latency, and sizes from this share of the largest are large.
_LEAST_BYTES, _LARGE_SHARE = 16 * MIB, 0.25
# Up to here the rate still rises with the size, so only runs of one size can be compared.
_FLAT_FROM_BYTES = 1024 * MIB


def add_flow(run: ToolRun, collective: Collective, gpus: Sequence[tuple[str, str]], *, is_whole: bool) -> None:
    """`gpus` has the host and the model of each rank that is listed. With over two hosts, the flow has no ends."""
    models: dict[str, list[str]] = defaultdict(list)
    for host, model in gpus:
        models[machine_name(host) or host].append(model)
    if len(models) < len({host for host, _ in gpus}):
        # The names differ only in their domains.
        models = {host: [model for other, model in gpus if other == host] for host in dict(gpus)}
    if len(models) < 2:
        return
    nodes = [NetworkNode(name=name, gpu_model=each[0] or None, gpu_count=len(each)) for name, each in models.items()]
    run.record.network = network = Network(nodes=nodes)
    flow = NetworkFlow(test=_test_name(collective), origin=collective.origin)
    if len(nodes) == 2 and collective.ranks == len(gpus):
        flow.src_node, flow.dst_node = models
    if run.failure:
        flow.failure, flow.detail, flow.origin = "error", excerpt(run.failure.text), run.failure.origin
    elif any(map(is_unfinished_work, run.record.omissions)):
        flow.failure, flow.detail = "error", "The output stops early: the run hung, crashed or was cut."
    elif is_whole:
        flow.gb_s = _sustained_gb_s(collective)
    counts = [size.wrong_values for size in collective.sizes if size.wrong_values is not None]
    # The tool counts values, and each has at least one wrong byte.
    flow.wrong_bytes = sum(counts) if counts else None
    if flow.failure or flow.wrong_bytes or flow.gb_s is not None:
        network.flows.append(flow)


def _test_name(collective: Collective) -> str:
    words = [collective.operation or "a collective"]
    if collective.ranks:
        words.append(f"on {collective.ranks} GPUs")
    largest_bytes = max((size.size_bytes for size in collective.sizes), default=0)
    if _LEAST_BYTES <= largest_bytes < _FLAT_FROM_BYTES:
        words.append(f"up to {format_size(largest_bytes)}")
    words += [f"with {name}={value}" for name, value in collective.settings.items()]
    return " ".join(words)


def _sustained_gb_s(collective: Collective) -> float | None:
    """The worst of the large sizes. A size counts as slow only if it was so both in place and out of place."""
    largest_bytes = max((size.size_bytes for size in collective.sizes), default=0)
    large = [size for size in collective.sizes if size.size_bytes >= max(_LEAST_BYTES, _LARGE_SHARE * largest_bytes)]
    return min((size.bus_gb_s for size in large if size.bus_gb_s is not None), default=None)
