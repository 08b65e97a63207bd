"""The JSON document of `compare` and `fleet`."""

from pydantic.dataclasses import dataclass

from gpuproof.analysis.compare.measure import Measure
from gpuproof.analysis.compare.norms import Figure, Norm
from gpuproof.analysis.compare.results import Cohort, ComparedNode, FleetJudgement
from gpuproof.analysis.ledger import Verdict
from gpuproof.hostlist import fold
from gpuproof.record.base import Model
from gpuproof.record.finding import Finding
from gpuproof.report.compare.notes import caveats_of


# A large fleet has hundreds of thousands, and a model takes ten times the memory of slots.
@dataclass(slots=True, config=Model.model_config)
class MeasureEntry:
    name: str
    """It never changes, and is also the key in a saved baseline."""
    label: str
    """What reports call it."""
    unit: str
    median: float
    slowest: float
    """The slowest GPU or path; for a cohort, the median of its nodes' slowest."""


class NodeEntry(Model):
    name: str
    verdict: Verdict
    findings: list[Finding]
    not_checked: list[str]
    path: str
    host: str
    simulated: bool
    measures: list[MeasureEntry]


class CohortEntry(Model):
    """Nodes that were compared with each other."""

    model: str
    gpus: int
    groups: list[list[int]]
    simulated: bool
    nodes: list[str]
    measures: list[MeasureEntry]


class ComparisonDocument(Model):
    verdict: Verdict
    simulated: bool
    retest: str
    """A host list. Empty when every node passes."""
    nodes: list[NodeEntry]
    cohorts: list[CohortEntry]
    not_checked: list[str]


def _measure_entry(measure: Measure, values: Figure | Norm) -> MeasureEntry:
    median, slowest = measure.shown(values.typical), measure.shown(values.slowest)
    return MeasureEntry(name=measure.name, label=measure.label, unit=measure.unit, median=median, slowest=slowest)


def _node_entry(node: ComparedNode) -> NodeEntry:
    summary = node.summary
    return NodeEntry(
        name=node.name,
        verdict=node.verdict,
        findings=node.findings,
        not_checked=[omission.text for omission in summary.omitted],
        path=summary.path,
        host=summary.host,
        simulated=summary.simulated,
        measures=[_measure_entry(measure, figure) for measure, figure in node.figures.items()],
    )


def _cohort_entry(cohort: Cohort) -> CohortEntry:
    kind = cohort.layout.kind
    return CohortEntry(
        model=kind.model,
        gpus=kind.gpus,
        groups=list(map(list, cohort.layout.groups)),
        simulated=kind.simulated,
        nodes=[node.name for node in cohort.nodes],
        measures=[_measure_entry(measure, norm) for measure, (norm, _) in cohort.norms.items()],
    )


def render_json(fleet: FleetJudgement) -> str:
    return ComparisonDocument(
        verdict=fleet.verdict,
        simulated=fleet.simulated,
        retest=fold(fleet.retest),
        nodes=list(map(_node_entry, fleet.nodes)),
        cohorts=list(map(_cohort_entry, fleet.cohorts)),
        not_checked=[*fleet.gaps, *caveats_of(fleet)],
    ).model_dump_json(ensure_ascii=True)
