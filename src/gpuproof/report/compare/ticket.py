"""The outline of a comparison, drawn as plain text for the provider: which nodes are wrong, and the request."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gpuproof.analysis.compare.results import ComparedNode, FleetJudgement
from gpuproof.analysis.finding_kinds import CONFIG_DRIFT, FLEET_OUTLIER, WRONG_HARDWARE
from gpuproof.hostlist import fold
from gpuproof.report.compare.names import worst_first
from gpuproof.report.compare.outline import outline_of
from gpuproof.report.compare.problems import Problem, main_findings, problems_of
from gpuproof.report.ticket import how_to_repeat, problem_lines, start_time, ticket_field, time_and_tool
from gpuproof.report.wording import describe_node
from gpuproof.text import count_of, printable

_MOST_NODES_IN_FULL = 10
_MOST_REASONS = 5
_FOUND_BY_COMPARING = (FLEET_OUTLIER.id, CONFIG_DRIFT.id)


def render_ticket(whole: FleetJudgement) -> str:
    fleet = replace(whole, nodes=_current(whole.nodes))
    report = outline_of(fleet)
    at_fault = [node for node in worst_first(fleet.nodes) if node.verdict != "pass"]
    lines = [printable(report.notice)] if report.notice else []
    lines += ticket_field("Subject", f"{report.verdict.upper()}: {report.headline}")
    lines += ticket_field("Time", _time(at_fault or fleet.nodes))

    with_findings = [node for node in at_fault if node.problems]
    for node in with_findings[:_MOST_NODES_IN_FULL]:
        lines += ["", *_node_lines(node)]
    if others := with_findings[_MOST_NODES_IN_FULL:]:
        lines += ["", f"{count_of(len(others), 'more node')}, whose figures and UUIDs we can send:"]
        lines += _hosts_by_problem(problems_of(others))
    lines += _not_tested(report.problems)

    lines.append("")
    if at_fault:
        lines += ticket_field("Repeat", _how_to_repeat(at_fault))
    return "\n".join([*lines, *ticket_field("Request", _request(at_fault))])


def _current(nodes: Sequence[ComparedNode]) -> list[ComparedNode]:
    """The provider isn't asked about a result that a later check has replaced, if that check reached a verdict."""
    undecided = {node.summary.host for node in nodes if node.is_newest and node.verdict == "incomplete"}
    return [node for node in nodes if not node.is_superseded or node.summary.host in undecided]


def _time(nodes: Sequence[ComparedNode]) -> str:
    records = [node.summary.header for node in nodes]
    return time_and_tool([record for record in records if record.gpus] or records)


def _node_lines(node: ComparedNode) -> list[str]:
    host, record = node.summary.host, node.summary.header
    description = describe_node(record)
    if record.host.name != host:
        description = (
            f"{host}, which calls itself {description}"
            if record.host.name
            else ": ".join(filter(None, [host, description]))
        )
    lines = ticket_field("Host", "; ".join(filter(None, [description, start_time(record)])))
    for number, finding in enumerate(main_findings(node), start=1):
        lines += problem_lines(number, finding, record)
    return lines


def _hosts_by_problem(problems: Sequence[Problem]) -> list[str]:
    by_brief: dict[str, list[ComparedNode]] = defaultdict(list)
    for problem in problems:
        if problem.verdict != "incomplete":
            by_brief[problem.brief] += problem.nodes
    return [printable(f"- {brief}: {_hosts(nodes)}") for brief, nodes in by_brief.items()]


def _not_tested(problems: Sequence[Problem]) -> list[str]:
    cases = [case for problem in problems if problem.verdict == "incomplete" for case in problem.cases]
    lines = [""] if cases else []
    for case in cases[:_MOST_REASONS]:
        lines += ticket_field("Not tested", f"{_hosts(case.nodes)}: {case.summary}")
    if others := [node for case in cases[_MOST_REASONS:] for node in case.nodes]:
        lines += ticket_field("Not tested", f"{_hosts(others)}, for other reasons.")
    return lines


def _hosts(nodes: Sequence[ComparedNode]) -> str:
    return " ".join(fold(node.summary.host for node in nodes).splitlines())


def _how_to_repeat(nodes: Sequence[ComparedNode]) -> str:
    findings = [finding for node in nodes for finding in main_findings(node)]
    text = how_to_repeat([node.summary.header for node in nodes], findings)
    if any(finding.id in _FOUND_BY_COMPARING for finding in findings):
        text += " Do the same on a good node, and give all the results to `gpuproof compare`."
    return text


def _request(nodes: Sequence[ComparedNode]) -> str:
    wrong, faulty, poor, untested = [], [], [], []
    for node in nodes:
        failures = {finding.id for finding in node.problems if finding.severity == "fail"}
        if failures == {WRONG_HARDWARE.id}:
            wrong.append(node)
        elif failures:
            faulty.append(node)
        elif node.problems:
            poor.append(node)
        else:
            untested.append(node)
    requests = [
        (faulty, "Please repair or replace {}, and credit the time that was lost."),
        (wrong, "Please supply the hardware that was ordered for {}, and credit the time billed."),
        (poor, "Please fix {}, or give us hardware that performs like the rest."),
        (untested, "We couldn't fully test {}. If the cause is on your side, please fix it."),
    ]
    return " ".join(text.format(_hosts(named)) for named, text in requests if named) or "None: no fault was found."
