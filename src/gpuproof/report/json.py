"""The JSON document of `check`, `health`, `network`, `analyze` and `watch`."""

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.card import CardLine
from gpuproof.analysis.host.host_rules import HostFigures, host_figures
from gpuproof.analysis.ledger import LedgerRow, Verdict
from gpuproof.analysis.telemetry.outcomes import Episode, GpuSummary, Loss, Phase
from gpuproof.record.base import Model, Origin
from gpuproof.record.events import Moment
from gpuproof.record.finding import Finding
from gpuproof.record.inventory import Gpu, Host
from gpuproof.record.run import Source, Step
from gpuproof.record.sharing import Sharing
from gpuproof.record.transfers import Latency, Transfer
from gpuproof.record.workloads import Collective, ComputeTest, MemoryTest, SoakSummary
from gpuproof.report.headline import headline_of
from gpuproof.report.network.document import NetworkFigures, network_figures
from gpuproof.report.port_table import PlacedPort, placed_ports


class CollectivePeak(Model):
    operation: str | None
    ranks: int | None
    gpus: list[int]
    hosts: int | None
    peak_bus_gb_s: float | None

    @classmethod
    def of(cls, collective: Collective) -> "CollectivePeak":
        return cls.model_validate(collective, from_attributes=True)


class TimelineEntry(Model):
    what: str
    moment: Moment | None
    host: str | None
    origin: Origin | None


class Document(Model):
    """Every key is always present, and a figure that isn't known is null."""

    verdict: Verdict
    headline: str
    simulated: bool
    findings: list[Finding]
    timeline: list[TimelineEntry]
    examined: list[CardLine]
    ledger: list[LedgerRow]
    not_checked: list[str]
    groups: list[list[int]]
    transfers: list[Transfer]
    collectives: list[CollectivePeak]
    telemetry: list[GpuSummary]
    copy_time_s: float | None
    host: Host
    host_tests: HostFigures | None
    gpus: list[Gpu]
    ports: list[PlacedPort]
    network: NetworkFigures | None
    steps: list[Step]
    sources: list[Source]
    latencies: list[Latency]
    sharing: Sharing | None
    memory: list[MemoryTest]
    compute: list[ComputeTest]
    soak: list[SoakSummary]
    phases: list[Phase]
    episodes: list[Episode]
    losses: list[Loss]


def render_json(judgement: Judgement) -> str:
    record, diagnosis = judgement.record, judgement.diagnosis
    derived = {
        "verdict": judgement.verdict,
        "headline": headline_of(judgement),
        "findings": judgement.findings,
        "timeline": [
            TimelineEntry(what=each.clause, moment=each.moment, host=each.host, origin=each.origin)
            for each in judgement.story.timeline
        ],
        "examined": judgement.examined,
        "ledger": judgement.ledger.rows(),
        "not_checked": judgement.not_checked,
        "ports": placed_ports(record),
        "network": network_figures(judgement),
        "groups": judgement.groups,
        "host_tests": host_figures(record),
        "collectives": [CollectivePeak.of(collective) for collective in record.collectives],
        "telemetry": diagnosis.summaries,
        "phases": diagnosis.phases,
        "episodes": diagnosis.episodes,
        "losses": diagnosis.losses,
    }
    return Document.model_validate(dict(record) | derived, extra="ignore").model_dump_json(ensure_ascii=True)
