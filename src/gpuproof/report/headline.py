"""The answer to the user's question: which parts are faulty, why the job was slow, or what a verdict needs."""

from collections.abc import Sequence

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.finding_kinds import WRONG_HARDWARE
from gpuproof.record.finding import Finding
from gpuproof.record.record import Record
from gpuproof.record.run import GPU_STEP_NAMES
from gpuproof.report.job_summary import describe_job
from gpuproof.report.network.cluster_wording import has_own_node, judged_network
from gpuproof.report.network.problems import name_nodes_that_passed, name_parts_at_fault, on_nodes
from gpuproof.report.story import alarms_beside_story, describe_crash
from gpuproof.text import count_of, join_with_and, name_gpus

_MOST_PARTS_NAMED = 4
_MOST_PROBLEMS_OF_A_PART = 2


def headline_of(judgement: Judgement) -> str:
    job, crash = describe_job(judgement), describe_crash(judgement)
    alarms = alarms_beside_story(judgement)
    failures = [finding for finding in alarms if finding.severity == "fail"]
    warnings = [finding for finding in alarms if finding.severity == "warn"]
    sentences = [crash] if crash else []
    if leads_with_a_gap(judgement):
        sentences.append(judgement.omitted[0].text)
    if failures:
        sentences += _name_problems(judgement, failures, "is faulty", "are faulty", "Faults affect")
    if warnings and failures:
        sentences.append(f"{count_of(len(warnings), 'warning')} too.")
    elif warnings:
        sentences += _name_problems(judgement, warnings, "needs attention", "need attention", "Warnings concern")
    if crash:
        return " ".join(sentences)
    if judgement.verdict == "pass":
        network = judged_network(judgement)
        sentences += [name_nodes_that_passed(network)] if network else []
        if has_own_node(judgement):
            sentences.append(_name_what_passed(judgement, has_job=bool(job)))
    return " ".join([*sentences, job]).strip()


def leads_with_a_gap(judgement: Judgement) -> bool:
    """Whether the headline gives the first thing that a verdict needs. After a crash, its cause matters more."""
    return judgement.verdict == "incomplete" and not judgement.story.summary


def _name_problems(
    judgement: Judgement, findings: Sequence[Finding], singular: str, plural: str, opening: str
) -> list[str]:
    """A finding that blames no GPU or node, or that says what the GPUs are, speaks for itself."""
    record, network = judgement.record, judged_network(judgement)
    on_gpus = [finding for finding in findings if finding.gpus and finding.id != WRONG_HARDWARE.id]
    others = [finding for finding in findings if finding not in on_gpus]
    sentences = [_name_gpus_at_fault(record, on_gpus, singular, plural)] if on_gpus else []
    if network and (in_cluster := on_nodes(others, network)):
        sentences.append(name_parts_at_fault(in_cluster, network, opening))
        others = [finding for finding in others if finding not in in_cluster]
    if others:
        sentences.append(others[0].summary)
    if others[1:]:
        sentences.append(f"Also: {join_with_and(list(dict.fromkeys(finding.brief for finding in others[1:])))}.")
    return sentences


def _name_gpus_at_fault(record: Record, findings: Sequence[Finding], singular: str, plural: str) -> str:
    """`2 of 8 GPUs are faulty: GPU 3 (PCIe link at x8) and GPU 6 (memory errors).`"""
    problems: dict[tuple[int, ...], list[str]] = {}
    for finding in sorted(findings, key=lambda finding: finding.gpus):
        briefs = problems.setdefault(tuple(finding.gpus), [])
        briefs += [] if finding.brief in briefs else [finding.brief]
    blamed = {gpu for gpus in problems for gpu in gpus}
    verb = singular if len(blamed) == 1 else plural
    if len(problems) == 1:
        (briefs,) = problems.values()
        of_all = f" of {len(record.gpus)}" if len(blamed) == 1 < len(record.gpus) else ""
        who = _all_gpus(record) if _are_all(record, blamed) else f"{name_gpus(blamed)}{of_all}"
        return f"{who} {verb}: {join_with_and(briefs)}."
    parts = [f"{name_gpus(gpus)} ({', '.join(briefs[:_MOST_PROBLEMS_OF_A_PART])})" for gpus, briefs in problems.items()]
    if len(parts) > _MOST_PARTS_NAMED:
        parts[_MOST_PARTS_NAMED - 1 :] = [count_of(len(parts) - _MOST_PARTS_NAMED + 1, "more problem")]
    who = f"{len(blamed)} of {len(record.gpus)} GPUs" if len(record.gpus) > len(blamed) else f"{len(blamed)} GPUs"
    return f"{_all_gpus(record) if _are_all(record, blamed) else who} {verb}: {join_with_and(parts)}."


def _are_all(record: Record, gpus: set[int]) -> bool:
    """Only a check is sure to have seen every GPU."""
    return bool(record.steps) and not record.gpus_not_chosen and len(gpus) == len(record.gpus)


def _all_gpus(record: Record) -> str:
    return {1: "The GPU", 2: "Both GPUs"}.get(len(record.gpus), f"All {len(record.gpus)} GPUs")


def _name_what_passed(judgement: Judgement, *, has_job: bool) -> str:
    record, covered = judgement.record, judgement.ledger.covered_gpus
    left_out = {gpu.index for gpu in record.gpus}.union(record.gpus_not_chosen) - covered
    not_judged = f" Not judged: {name_gpus(left_out)}." if covered and left_out else ""
    if record.is_health_check:
        return f"No fault is reported on {count_of(len(covered), 'GPU')}. Speed wasn't tested.{not_judged}"
    if record.is_of_host_alone:
        return "The host passed its tests. The GPUs weren't tested."
    if record.steps:
        who = _all_gpus(record) if _are_all(record, covered) else name_gpus(covered)
        asked = [step.name for step in record.steps if step.name in GPU_STEP_NAMES]
        if len(asked) == len(GPU_STEP_NAMES):
            return f"{who} passed every test.{not_judged}"
        if len(asked) == len(GPU_STEP_NAMES) - 1 and "soak" not in asked:
            return f"{who} passed the quick tests, which leave out the soak.{not_judged}"
        return f"{who} passed the tests of {join_with_and(asked)}.{not_judged}"
    where = f" on {name_gpus(covered)}" if not_judged else ""
    return f"No hardware fault{where}.{not_judged}" if has_job else f"This input shows no fault{where}.{not_judged}"
