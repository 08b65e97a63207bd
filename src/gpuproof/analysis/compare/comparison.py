"""The verdict on each node of a fleet."""

from collections.abc import Hashable, Sequence

from gpuproof.analysis.compare.caveats import find_caveats
from gpuproof.analysis.compare.cohorts import Layout, norms_of, sort_into_cohorts
from gpuproof.analysis.compare.drift import find_drift
from gpuproof.analysis.compare.history import histories, judge_history
from gpuproof.analysis.compare.kind import UNKNOWN_MODEL
from gpuproof.analysis.compare.norms import Norm, falls_short, figure_of, shortfall_of
from gpuproof.analysis.compare.readings import Readings, by_class
from gpuproof.analysis.compare.results import Cohort, ComparedNode, FleetJudgement
from gpuproof.analysis.compare.summary import NodeSummary, last_measured
from gpuproof.analysis.compare.wording import slow_finding
from gpuproof.analysis.finding_kinds import FLEET_OUTLIER
from gpuproof.record.finding import Finding


def judge_fleet(summaries: Sequence[NodeSummary], gaps: Sequence[str] = ()) -> FleetJudgement:
    nodes = {summary: ComparedNode(summary) for summary in summaries}
    machines = histories(summaries)
    for records in machines:
        _place_in_history([nodes[summary] for summary in records])
        for summary, finding in judge_history(records):
            nodes[summary].add(finding)
    for summary, finding in find_drift([records[-1] for records in machines]):
        nodes[summary].add(finding)
    cohorts = [
        _judge_cohort(layout, [nodes[member] for member in members])
        for layout, members in sort_into_cohorts(machines).items()
    ]
    return FleetJudgement(list(nodes.values()), cohorts, find_caveats(list(nodes.values()), cohorts), list(gaps))


def _place_in_history(history: Sequence[ComparedNode]) -> None:
    later: set[frozenset[Hashable]] = set()
    measured = last_measured([node.summary for node in history])
    for node in reversed(history):
        node.is_last_measured = node.summary is measured
        node.has_history, node.is_newest = len(history) > 1, not later
        scope = node.summary.scope | {("host", node.summary.host)}
        node.is_superseded = any(scope <= other for other in later)
        later.add(scope)


def _judge_cohort(layout: Layout, nodes: list[ComparedNode]) -> Cohort:
    for node in nodes:
        node.figures = {measure: figure_of(values.values()) for measure, values in _readings(node, layout).items()}
    latest = [node for node in nodes if node.is_last_measured]
    # A node that fails by itself doesn't say what is normal, unless all do.
    voters = [node.figures for node in [node for node in latest if node.summary.verdict != "fail"] or latest]
    norms = {measure: (norm, count) for measure, (norm, count) in norms_of(layout.kind, voters).items() if count > 1}
    for node in nodes:
        for measure, figure in node.figures.items():
            if measure in norms and falls_short(figure, norm := norms[measure][0]):
                node.shortfalls.append(shortfall_of(measure, _readings(node, layout)[measure], figure, norm))
        if node.shortfalls:
            node.add(_outlier(node, layout, [norms[item.measure] for item in node.shortfalls]))
    return Cohort(layout, nodes, sum(node.is_newest for node in nodes), norms)


def _readings(node: ComparedNode, layout: Layout) -> Readings:
    return by_class(node.summary.unpack_readings(), layout.groups_of(node.summary))


def _outlier(node: ComparedNode, layout: Layout, norms: Sequence[tuple[Norm, int]]) -> Finding:
    peers, leaders = max(count for _, count in norms), min(norm.leaders for norm, _ in norms)
    evidence = f"Compared with the median of {peers:,} nodes with {layout.kind}."
    if leaders:
        evidence = (
            f"Compared with the fastest {leaders:,} of {peers:,} nodes with {layout.kind}, which agree with each "
            "other. The rest share a fault or a setting, or are another design of server."
        )
    elif peers == 2:
        evidence = f"Compared with the faster of two nodes with {layout.kind}; two can't tell which of them is normal."
    if layout.kind.model == UNKNOWN_MODEL:
        evidence += " The files name no GPU model, so the nodes may differ by design."
    finding = slow_finding(
        FLEET_OUTLIER,
        node.shortfalls,
        gpu_count=layout.kind.gpus,
        basis=node.summary.basis,
        than="similar nodes",
        evidence=evidence,
    )
    if node.problems:
        finding.next_step = "Fix the node's other problems first, since they may be the cause."
    return finding
