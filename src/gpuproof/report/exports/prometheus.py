"""The verdict and the main figures, for node_exporter's textfile collector. Units are Prometheus's base units."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.compare.results import FleetJudgement
from gpuproof.analysis.events.sightings import times_logged
from gpuproof.analysis.health.counters import counters_of
from gpuproof.analysis.host.host_rules import host_figures
from gpuproof.analysis.ledger import Verdict
from gpuproof.record.finding import SEVERITIES, Finding
from gpuproof.record.health import Xid
from gpuproof.record.record import Record
from gpuproof.report.network.cluster_wording import judged_network
from gpuproof.report.port_table import placed_ports
from gpuproof.text import printable
from gpuproof.units import GB
from gpuproof.version import __version__

_FLOPS_PER_TFLOPS = 1e12
_JOULES_PER_WH = 3600

_HELP = {
    "info": "The node, and the version of gpuproof that judged it.",
    "simulated": "1 if the figures come from a simulated node.",
    "verdict": "1 for the verdict that the node got, and 0 for the others.",
    "findings": "The number of findings of each severity.",
    "finding": "1 for each finding and each GPU that it names.",
    "start_time_seconds": "When the check started, since the epoch.",
    "step_duration_seconds": "The wall time of each step.",
    "gpu_info": "What each GPU is.",
    "copy_bytes_per_second": "The rate of a large copy that ran alone, one way.",
    "memory_bytes_per_second": "Bytes read plus bytes written by a copy inside the GPU.",
    "memory_bad_words": "Words that read back wrong in the memory test.",
    "compute_flops": "The sustained rate of matrix products.",
    "compute_wrong_values": "Wrong values in the results of matrix products.",
    "collective_bus_bytes_per_second": "The peak bus bandwidth of a collective, as nccl-tests defines it.",
    "temperature_max_celsius": "The highest temperature in the log or the soak.",
    "power_mean_watts": "The mean power in the log or the soak.",
    "energy_joules": "The energy used in the log or the soak.",
    "host_usable_cpus": "The CPUs that the check was allowed to use.",
    "host_usable_memory_bytes": "The memory that the check was allowed to use.",
    "host_memory_bytes_per_second": "The bandwidth of the host's memory.",
    "disk_bytes_per_second": "The sequential rate of the disk that was tested.",
    "gpu_health": "An error counter or a flag of the driver, at its highest reading.",
    "xids": "How often each Xid was logged.",
    "port_info": "What each network port is, and what it is inferred to be for.",
    "port_up": "1 if the port is active.",
    "port_bytes_per_second": "The rate that an active port reports.",
    "port_statistic": "A counter of the port, under its name in sysfs.",
    "network_nodes": "The nodes of a network test.",
    "network_pair_bytes_per_second": "What a sound pair of ports carries, one way.",
    "network_all_reduce_bytes_per_second": "The bus bandwidth of the all-reduce through the sound nodes, on all rails.",
    "network_oversubscription": "What the nodes' ports can send, over what the fabric carries.",
}
_BYTES_PER_GBIT = 1e9 / 8
# These add up, or a clean second run would hide the first one's errors.
_ERROR_COUNTS = ("memory_bad_words", "compute_wrong_values")


class Gauges:
    """A collector in which a later figure replaces an earlier one with the same labels, as a repeat is an error."""

    def __init__(self, **common_labels: str) -> None:
        self._common_labels = common_labels
        self._values: dict[str, dict[tuple[tuple[str, str], ...], float]] = {}

    def set(self, name: str, value: float | None, scale: float = 1, /, **labels: object) -> None:
        if value is not None:
            known = {key: printable(str(label)) for key, label in labels.items() if label not in (None, "")}
            values, series = self._values.setdefault(name, {}), tuple((known | self._common_labels).items())
            values[series] = value * scale + (values.get(series, 0) if name in _ERROR_COUNTS else 0)

    def add_node(self, node: "Gauges", name: str) -> None:
        label = ("node", printable(name))
        for metric, values in node._values.items():
            self._values.setdefault(metric, {}).update({(*series, label): value for series, value in values.items()})

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, values in self._values.items():
            family = GaugeMetricFamily(f"gpuproof_{name}", _HELP[name])
            for labels, value in values.items():
                family.add_sample(family.name, dict(labels), value)
            yield family


def render_prometheus(judgement: Judgement) -> str:
    gauges = figures_of(judgement)
    _set_verdict(gauges, judgement.verdict, judgement.findings)
    return generate_latest(gauges).decode()


def render_fleet_prometheus(fleet: FleetJudgement) -> str:
    """Each record that still stands, with the comparison's verdict. The summaries must have kept `figures_of`."""
    gauges = Gauges()
    for node in fleet.nodes:
        if not node.is_superseded:
            # A node that couldn't be read has only a verdict.
            own = node.summary.kept if isinstance(node.summary.kept, Gauges) else Gauges()
            _set_verdict(own, node.verdict, node.findings, node.name)
            gauges.add_node(own, node.summary.label)
    return generate_latest(gauges).decode()


def figures_of(judgement: Judgement) -> Gauges:
    """All but the verdict and the findings."""
    gauges = Gauges(simulated="true") if judgement.simulated else Gauges()
    gauges.set("simulated", judgement.simulated)
    _set_node(gauges, judgement.record)
    _set_workloads(gauges, judgement.record)
    _set_host(gauges, judgement.record)
    _set_errors(gauges, judgement.record)
    _set_ports(gauges, judgement.record)
    _set_network(gauges, judgement)
    for (src, dst), gb_s in judgement.links.alone_gb_s.items():
        gauges.set("copy_bytes_per_second", gb_s, GB, src=src, dst=dst)
    for summary in judgement.diagnosis.summaries:
        gauges.set("temperature_max_celsius", summary.temperature_max_c, gpu=summary.gpu)
        gauges.set("power_mean_watts", summary.power_mean_w, gpu=summary.gpu)
        gauges.set("energy_joules", summary.energy_wh, _JOULES_PER_WH, gpu=summary.gpu)
    return gauges


def _set_verdict(gauges: Gauges, verdict: Verdict, findings: Sequence[Finding], node: str = "") -> None:
    for each in get_args(Verdict):
        gauges.set("verdict", each == verdict, verdict=each)
    for severity in SEVERITIES:
        gauges.set("findings", sum(finding.severity == severity for finding in findings), severity=severity)
    for finding in findings:
        labels = {"id": finding.id, "severity": finding.severity}
        for gpu in finding.gpus:
            gauges.set("finding", 1, **labels, gpu=gpu)
        if not finding.gpus:
            for part in [part.removeprefix(f"{node}/") for part in finding.parts if part != node] or [""]:
                gauges.set("finding", 1, **labels, part=part)


def _set_host(gauges: Gauges, record: Record) -> None:
    if host := host_figures(record):
        gauges.set("host_usable_cpus", host.usable_cpus)
        gauges.set("host_usable_memory_bytes", host.usable_memory_bytes)
        gauges.set("host_memory_bytes_per_second", host.memory_gb_s, GB)
        gauges.set("disk_bytes_per_second", host.disk_read_gb_s, GB, direction="read")
        gauges.set("disk_bytes_per_second", host.disk_write_gb_s, GB, direction="write")


def _set_errors(gauges: Gauges, record: Record) -> None:
    highest: dict[tuple[int | None, str], float] = {}
    for counters in counters_of(record):
        for name, total in counters.totals.items():
            highest[counters.gpu, name] = max(total, highest.get((counters.gpu, name), 0))
    for (gpu, name), total in highest.items():
        gauges.set("gpu_health", total, gpu=gpu, counter=name)
    alike: dict[tuple[int | None, str | None, int], list[Xid]] = defaultdict(list)
    for xid in record.xids:
        alike[xid.gpu, xid.bus_id if xid.gpu is None else None, xid.code].append(xid)
    for (gpu, bus_id, code), xids in alike.items():
        gauges.set("xids", times_logged(xids), gpu=gpu, bus_id=bus_id, code=code)


def _set_ports(gauges: Gauges, record: Record) -> None:
    for port in placed_ports(record):
        gauges.set("port_info", 1, port=port.name, link_layer=port.link_layer, role=port.role, gpu=port.nearest_gpu)
        gauges.set("port_up", port.is_active if port.state or port.is_gone else None, port=port.name)
        gauges.set("port_bytes_per_second", port.gbit_s, _BYTES_PER_GBIT, port=port.name)
        for name, count in port.counters.items():
            gauges.set("port_statistic", count, port=port.name, counter=name)


def _set_network(gauges: Gauges, judgement: Judgement) -> None:
    if (network := judged_network(judgement)) and (diagnosis := judgement.network):
        gauges.set("network_nodes", len(network.nodes))
        gauges.set("network_pair_bytes_per_second", diagnosis.sound_gb_s, GB)
        gauges.set("network_all_reduce_bytes_per_second", diagnosis.all_reduce_gb_s, GB)
        gauges.set("network_oversubscription", diagnosis.oversubscription)


def _set_node(gauges: Gauges, record: Record) -> None:
    gauges.set("info", 1, version=__version__, host=record.host.name, driver=record.host.driver_version)
    gauges.set("start_time_seconds", record.started_at.timestamp() if record.started_at else None)
    for step in record.steps:
        gauges.set("step_duration_seconds", step.wall_s, step=step.name)
    for gpu in record.gpus:
        gauges.set("gpu_info", 1, gpu=gpu.index, model=gpu.model, uuid=gpu.uuid)


def _set_workloads(gauges: Gauges, record: Record) -> None:
    for memory in record.memory:
        gauges.set("memory_bytes_per_second", memory.gb_s, GB, gpu=memory.gpu)
        gauges.set("memory_bad_words", memory.bad_words, gpu=memory.gpu)
    for test in record.compute:
        gauges.set("compute_flops", test.tflops, _FLOPS_PER_TFLOPS, gpu=test.gpu, step=test.step, type=test.data_type)
        gauges.set("compute_wrong_values", test.wrong_values, gpu=test.gpu, step=test.step)
    for run in record.collectives:
        labels = {"operation": run.operation, "ranks": run.ranks, "gpus": ",".join(map(str, run.gpus))}
        gauges.set("collective_bus_bytes_per_second", run.peak_bus_gb_s, GB, **labels)
