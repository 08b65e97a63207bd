"""A record's figures under names that are equal only when the figures can be compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import dist, sqrt
from statistics import median

from gpuproof.analysis.compare.measure import Measure, Term, Topic, between_groups, measure_of
from gpuproof.analysis.links.copy_rates import is_large
from gpuproof.analysis.noise import error_of_median
from gpuproof.record.base import HOST, Evidence
from gpuproof.record.record import Record
from gpuproof.record.transfers import Flow, Transfer, gpus_of
from gpuproof.text import count_of, name_gpus
from gpuproof.units import MIB, format_size

# From here up the fixed cost of a copy is a few per cent at most, so gpuproof's own copies of any size are alike.
_LARGE_COPY_BYTES = 128 * MIB
# Cards are still cool, and so faster, during a shorter soak.
_LONG_SOAK_S = 60
# A latency is taken once, on one path, and moves with the place of its buffer in memory.
_LATENCY_ERROR = 0.04
# A collective's figure is the median of this many.
_FEW_SAMPLES = 5
_COPIES_FOR_NOISE = 32

_METHODS: dict[str, Term | str] = {"engine": "", "kernel": "by a kernel", "staged": Term("staged", "via CPU memory")}
_FROM_HOST = Term("From the host", "CPU-to-GPU copies")
_TO_HOST = Term("To the host", "GPU-to-CPU copies")
_INSIDE_GPU = Term("Inside a GPU", "Copies within a GPU")
_PEER_READS = Term("Peer reads", "GPU-GPU reads")
_PEER_WRITES = Term("Peer writes", "GPU-GPU writes")
_PEER_COPIES = Term("Peer copies", "GPU-GPU copies")
_HOST_LATENCY = Term("Host latency", "CPU-GPU latency")
_PEER_LATENCY = Term("Peer latency", "GPU-GPU latency")
_MEMORY = Term("Memory", "Memory bandwidth")
_WAYS = {"in": "into", "out": "out of", "both": "into and out of"}
_CARRIED = {"host": "CPU-GPU", "peer": "GPU-GPU"}

Ends = tuple[int, ...]
"""The GPUs that a reading concerns."""
Reading = tuple[float, float | None]
"""A value, and its relative standard error if its samples were kept."""
Readings = dict[Measure, dict[Ends, Reading]]
_Entry = tuple[int, Measure, Ends, Reading]
"""The first is the run."""


def readings_of(record: Record) -> Readings:
    """Within a run the best figure counts, since a retest replaces a slow one. Of several runs, the worst does."""
    namer = _Namer(record)
    runs: dict[int, Readings] = defaultdict(lambda: defaultdict(dict))
    # A fleet keeps every node's readings, and most of them are of the same few GPUs and paths.
    shared_ends: dict[Ends, Ends] = {}
    for read in (_copies, _shared_links, _latencies, _workloads, _collectives):
        for run, measure, ends, reading in read(record, namer):
            ends = shared_ends.setdefault(ends, ends)
            values = runs[run][measure]
            if ends not in values or values[ends][0] < reading[0]:
                values[ends] = reading
    readings, *others = runs.values() or [{}]
    for other in others:
        for measure, values in other.items():
            for ends, reading in values.items():
                readings[measure][ends] = min(readings[measure].get(ends, reading), reading, key=lambda each: each[0])
    return _with_usual_error(readings, _usual_error(record))


def _usual_error(record: Record) -> float:
    """That of a few samples as noisy as the node's first copies, or else its memory's. 0 if it kept no samples."""
    copies = [transfer.flows[0].samples_gb_s for transfer in record.transfers[:_COPIES_FOR_NOISE] if transfer.flows]
    sampled = [samples for samples in copies or [test.samples_gb_s for test in record.memory] if len(samples) > 1]
    sigmas = [_deviation(samples) / median(samples) for samples in sampled if all(samples)]
    return error_of_median(median(sigmas), _FEW_SAMPLES) if sigmas else 0


def _with_usual_error(readings: Readings, usual: float) -> Readings:
    """A figure is taken to be at least as noisy as the node's others if it has no samples, or no siblings."""
    for values in readings.values():
        for ends, (value, error) in values.items():
            if error is None or len(values) == 1:
                values[ends] = value, max(error or 0, usual) or None
    return dict(readings)


def by_class(readings: Readings, groups: Sequence[Sequence[int]]) -> Readings:
    """The readings, with those of paths between `groups` under measures of their own."""
    group_of = {gpu: number for number, group in enumerate(groups) for gpu in group}
    classes: Readings = {}
    for measure, values in readings.items():
        if not (measure.by_path and group_of):
            classes[measure] = values
            continue
        inside, crossing = {}, {}
        for ends, reading in values.items():
            if group_of.get(ends[0]) == group_of.get(ends[1]):
                inside[ends] = reading
            else:
                crossing[ends] = reading
        if inside:
            classes[measure] = inside
        if crossing:
            classes[between_groups(measure)] = crossing
    return classes


class _Namer:
    """Finds what else sets a figure apart: its hardware, and the tool that took it."""

    def __init__(self, record: Record) -> None:
        self._formats = {source.file: source.format for source in reversed(record.sources)}
        self._nvlinked = {(path.src, path.dst) for path in record.topology if (path.kind or "").startswith("NV")}
        models = {gpu.index: gpu.model or "" for gpu in record.gpus}
        self._models = models if len(set(models.values())) > 1 else {}

    def setting(self, evidence: Evidence, ends: Ends) -> tuple[str, str]:
        hardware = self._models.get(ends[0], "") if len(ends) == 1 else "NVLink" if ends in self._nvlinked else ""
        tool = self._formats.get(evidence.origin.file, "imported") if evidence.origin else ""
        return hardware, tool


def _reading(value: float, samples: Sequence[float] = ()) -> Reading:
    if len(samples) < 2 or not value:
        return value, None
    return value, error_of_median(_deviation(samples) / value, len(samples))


def _deviation(samples: Sequence[float]) -> float:
    """`statistics.stdev`, in a fiftieth of its time."""
    count = len(samples)
    return dist(samples, [sum(samples) / count] * count) / sqrt(count - 1)


def _copies(record: Record, namer: _Namer) -> Iterator[_Entry]:
    gpu_count = len(record.gpus)
    for transfer in _comparable_transfers(record):
        company = _company(transfer, gpu_count)
        if company is None:
            continue
        size_bytes = transfer.size_bytes
        size = format_size(size_bytes) if size_bytes and (transfer.origin or size_bytes < _LARGE_COPY_BYTES) else ""
        manner = (_METHODS[transfer.method], "pageable" if transfer.pinned is False else "", company, size)
        is_alone, run = company in ("", "both ways"), transfer.run
        for flow, total, reading in _flow_readings(transfer):
            gpus = gpus_of((flow.src, flow.dst))
            is_peer = len(gpus) == 2 and gpus[0] != gpus[1]
            ends = gpus if is_peer else gpus[:1]
            parts = (_kind(flow, is_peer), *manner, total, *namer.setting(transfer, ends))
            if is_peer:
                measure = measure_of(Topic.PEER_COPIES, "GB/s", "pair" if is_alone else "node", *parts, by_path=True)
            else:
                topic = Topic.HOST_COPIES if len(gpus) == 1 else Topic.MEMORY
                measure = measure_of(topic, "GB/s", "gpu" if is_alone else "node", *parts)
            yield run, measure, ends, reading


def _comparable_transfers(record: Record) -> list[Transfer]:
    """The routine large copies, and the largest of an imported sweep. What a check chose by its results stays out."""
    routine, swept = [], []
    for transfer in record.transfers:
        purpose = transfer.purpose
        if purpose in ("survey", "retest") and transfer.flows and is_large(transfer):
            routine.append(transfer)
        elif purpose == "sweep" and transfer.origin and transfer.flows and is_large(transfer):
            swept.append(transfer)
    largest_bytes = max((transfer.size_bytes or 0 for transfer in swept), default=0)
    return routine + [transfer for transfer in swept if transfer.size_bytes == largest_bytes]


def _company(transfer: Transfer, gpu_count: int) -> str | None:
    """What else ran with each flow. None for some of the GPUs and the host, since VMs number their GPUs differently."""
    flows = transfer.flows
    if len(flows) == 1:
        return ""
    paths = {(flow.src, flow.dst) for flow in flows}
    both_ways = all((dst, src) in paths for src, dst in paths)
    if both_ways and len(flows) == 2:
        return "both ways"
    if all(flow.is_peer for flow in flows) or len({flow.gpus for flow in flows}) == gpu_count:
        return f"{len(flows)} at once{' both ways' if both_ways else ''}"
    return None


def _flow_readings(transfer: Transfer) -> list[tuple[Flow, str, Reading]]:
    timed = [(flow, "", _reading(flow.gb_s, flow.samples_gb_s)) for flow in transfer.flows if flow.gb_s is not None]
    if not timed and transfer.total_gb_s is not None:
        timed = [(transfer.flows[0], "in total", _reading(transfer.total_gb_s))]
    return timed


def _kind(flow: Flow, is_peer: bool) -> Term:
    if is_peer:
        return _PEER_READS if flow.issuer == flow.dst else _PEER_WRITES if flow.issuer == flow.src else _PEER_COPIES
    return _FROM_HOST if flow.src == HOST else _TO_HOST if flow.dst == HOST else _INSIDE_GPU


def _shared_links(record: Record, namer: _Namer) -> Iterator[_Entry]:
    for link in record.sharing.links if record.sharing else ():
        if len(link.gpus) > 1 and link.pinned_down and not link.each_gpu:
            place = f"{_WAYS[link.direction]} {name_gpus(link.gpus)}"
            term = Term(
                f"Link {place}, shared by {link.carries} copies",
                f"Shared link {place}, {_CARRIED.get(link.carries, link.carries)} copies",
            )
            yield 0, measure_of(Topic.SHARED_LINKS, "GB/s", "link", term), (), _reading(link.capacity_gb_s)


def _latencies(record: Record, namer: _Namer) -> Iterator[_Entry]:
    for latency in record.latencies:
        if latency.latency_us and latency.target != latency.gpu:
            ends = (latency.gpu, latency.target) if isinstance(latency.target, int) else (latency.gpu,)
            is_peer = len(ends) == 2
            parts = (_PEER_LATENCY if is_peer else _HOST_LATENCY, *namer.setting(latency, ends))
            measure = measure_of(Topic.LATENCY, "us", "node", *parts, by_path=is_peer)
            yield latency.run, measure, ends, (1 / latency.latency_us, _LATENCY_ERROR)


def _workloads(record: Record, namer: _Namer) -> Iterator[_Entry]:
    is_short = any((soak.duration_s or _LONG_SOAK_S) < _LONG_SOAK_S for soak in record.soak)
    in_soak = "in a short soak" if is_short else "in the soak"
    for memory in record.memory:
        if memory.gb_s is not None:
            measure = measure_of(Topic.MEMORY, "GB/s", "gpu", _MEMORY, *namer.setting(memory, (memory.gpu,)))
            yield memory.run, measure, (memory.gpu,), _reading(memory.gb_s, memory.samples_gb_s)
    for test in record.compute:
        if test.tflops is not None:
            term = _matmul(test.data_type, f" {in_soak}" if test.step == "soak" else "")
            measure = measure_of(Topic.MATMUL, "TFLOPS", "gpu", term, *namer.setting(test, (test.gpu,)))
            yield test.run, measure, (test.gpu,), _reading(test.tflops, test.samples_tflops)
    for soak in record.soak:
        if soak.clock_mean_mhz is not None:
            term = Term(f"Clock {in_soak}", f"SM clock {in_soak}")
            measure = measure_of(Topic.CLOCK, "MHz", "gpu", term, *namer.setting(soak, (soak.gpu,)))
            yield soak.run, measure, (soak.gpu,), _reading(soak.clock_mean_mhz)


def _matmul(data_type: str | None, when: str) -> Term:
    if not data_type:
        return Term(f"Matrix rate{when}", f"Matmul{when}")
    return Term(f"Matrix rate{when}, {data_type.upper()}", f"{data_type.upper()} matmul{when}")


def _collectives(record: Record, namer: _Namer) -> Iterator[_Entry]:
    for collective in record.collectives:
        if (gb_s := collective.peak_bus_gb_s) and collective.ranks:
            operation, gpus = collective.operation or "collective", count_of(collective.ranks, "GPU")
            term = Term(f"{operation.capitalize()} on {gpus}", f"NCCL {operation} on {gpus}")
            hosts = count_of(collective.hosts, "host") if collective.hosts and collective.hosts > 1 else ""
            largest = f"up to {format_size(max(size.size_bytes for size in collective.sizes))}"
            parts = (term, hosts, largest if collective.origin else "", *namer.setting(collective, ()))
            measure = measure_of(Topic.COLLECTIVES, "GB/s", "node", *parts)
            yield collective.run, measure, tuple(collective.gpus), _reading(gb_s)
