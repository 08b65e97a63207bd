"""Run every rule on a record, and read the verdict from the ledger."""

from dataclasses import dataclass
from functools import cached_property

from gpuproof.analysis.advice import fit_advice
from gpuproof.analysis.baseline import judge_baseline
from gpuproof.analysis.card import CardLine
from gpuproof.analysis.causes import keep_causes
from gpuproof.analysis.coverage import enter_coverage
from gpuproof.analysis.events.jobs import judge_ranks
from gpuproof.analysis.events.sightings import find_event_problems
from gpuproof.analysis.finding_kinds import KINDS
from gpuproof.analysis.gpus.collectives import judge_collectives
from gpuproof.analysis.gpus.compute import judge_compute
from gpuproof.analysis.gpus.memory import judge_memory
from gpuproof.analysis.gpus.soak import judge_soak
from gpuproof.analysis.hardware import judge_hardware
from gpuproof.analysis.health.counter_coverage import enter_counter_coverage
from gpuproof.analysis.health.counters import counters_of, find_problems
from gpuproof.analysis.health.health_check import enter_health_check, note_health_check
from gpuproof.analysis.health.power_limit import judge_power_limits
from gpuproof.analysis.health.xids import find_xid_problems
from gpuproof.analysis.host.host_rules import judge_host
from gpuproof.analysis.incidents import judge_incidents
from gpuproof.analysis.ledger import Ledger, NotChecked, Verdict, Weight
from gpuproof.analysis.links.judge import judge_links
from gpuproof.analysis.links.survey import LinkSurvey, survey_links
from gpuproof.analysis.network.diagnosis import NetworkDiagnosis
from gpuproof.analysis.network_tools import judge_network_tools
from gpuproof.analysis.other_hosts import enter_other_hosts
from gpuproof.analysis.ports.listings import compare_listed_hosts, judge_listed_ports
from gpuproof.analysis.ports.rules import judge_ports
from gpuproof.analysis.problems import report_sightings
from gpuproof.analysis.sharing import note_sharing
from gpuproof.analysis.story.story import Story, tell_story
from gpuproof.analysis.subjects import Subject
from gpuproof.analysis.telemetry.diagnosis import Diagnosis, diagnose
from gpuproof.analysis.telemetry.track import IDLE_PERCENT, tracks_of
from gpuproof.record.finding import Finding, gravest_first
from gpuproof.record.record import Record
from gpuproof.text import count_of


@dataclass(frozen=True)
class Judgement:
    record: Record
    verdict: Verdict
    findings: list[Finding]
    """The gravest first, with symptoms folded into their causes."""
    omitted: list[NotChecked]
    """Those that block a pass first."""
    ledger: Ledger
    links: LinkSurvey
    diagnosis: Diagnosis
    network: NetworkDiagnosis | None

    @property
    def simulated(self) -> bool:
        return self.record.simulated

    @property
    def groups(self) -> list[list[int]]:
        return self.links.groups

    @property
    def not_checked(self) -> list[str]:
        return [omission.text for omission in self.omitted]

    @cached_property
    def story(self) -> Story:
        return tell_story(self.ledger.happenings)

    @cached_property
    def examined(self) -> list[CardLine]:
        return self.ledger.card()


def judge(record: Record) -> Judgement:
    ledger, links, diagnosis, network = _apply_rules(record)
    other_hosts = {}
    for host in record.other_hosts:
        own = _apply_rules(host)[0]
        other_hosts[host.host.name or "another host"] = _findings_in(own, host), own
    enter_other_hosts(ledger, other_hosts)
    compare_listed_hosts(ledger, record.other_hosts)
    if ledger.verdict() == "incomplete" and not any(omission.blocks_pass for omission in ledger.not_checked()):
        ledger.unjudged(Subject.INPUT, [], _why_nothing_was_judged(record, diagnosis), Weight.GAP)
    findings = _findings_in(ledger, record)
    return Judgement(record, ledger.verdict(), findings, ledger.not_checked(), ledger, links, diagnosis, network)


def _judge_network(ledger: Ledger, record: Record) -> NetworkDiagnosis | None:
    if record.network is None:
        return None
    # Imported here, since few records need it and start-up counts.
    from gpuproof.analysis.network.rules import judge_network

    return judge_network(ledger, record.network)


def _apply_rules(record: Record) -> tuple[Ledger, LinkSurvey, Diagnosis, NetworkDiagnosis | None]:
    """A rule that looks for causes in the ledger comes after the rules that find them."""
    ledger = Ledger()
    tracks, counters = tracks_of(record), counters_of(record)
    links = survey_links(record, tracks)

    note_health_check(ledger, record)
    judge_incidents(ledger, record)
    judge_power_limits(ledger, record, tracks)
    diagnosis = diagnose(ledger, record, tracks)
    judge_links(ledger, record, links)
    note_sharing(ledger, record, links)
    judge_memory(ledger, record)
    judge_compute(ledger, record)
    judge_soak(ledger, record)
    network = _judge_network(ledger, record)
    judge_collectives(ledger, record, links)
    judge_baseline(ledger, record, links)
    # After the rates, which would blame a slow path on a GPU that is only of another model.
    judge_hardware(ledger, record)
    report_sightings(
        ledger, [*find_problems(record, counters), *find_xid_problems(record), *find_event_problems(record)]
    )
    judge_ranks(ledger, record)
    judge_ports(ledger, record)
    judge_listed_ports(ledger, record)
    judge_network_tools(ledger, record)
    enter_counter_coverage(ledger, record, counters)
    enter_health_check(ledger, record, counters)
    judge_host(ledger, record)
    _report_stored_findings(ledger, record)
    enter_coverage(ledger, record)
    return ledger, links, diagnosis, network


def _findings_in(ledger: Ledger, record: Record) -> list[Finding]:
    findings = gravest_first(keep_causes(gravest_first(ledger.findings)))
    for finding in findings:
        fit_advice(finding, record)
    return findings


def _report_stored_findings(ledger: Ledger, record: Record) -> None:
    for stored in record.stored_findings:
        if not any(
            (found.id, found.parts, found.severity) == (stored.id, stored.parts, stored.severity)
            for found in ledger.findings
        ):
            brief = stored.brief or (KINDS[stored.id].brief if stored.id in KINDS else stored.id)
            ledger.report(Subject.STORED, stored.model_copy(update={"brief": brief}))


def _why_nothing_was_judged(record: Record, diagnosis: Diagnosis) -> str:
    if not record.gpus and any(host.ports or host.rdma_tests for host in (record, *record.other_hosts)):
        return "No port's rate was tested. Add a run of `ib_write_bw`, or run `gpuproof network`."
    if diagnosis.has_job and not diagnosis.is_idle_throughout:
        seen = "The log has too few readings under load to judge the GPUs."
    elif not record.steps and any(
        (track.high("utilisation_percent") > IDLE_PERCENT).any() for track in tracks_of(record)
    ):
        seen = "The GPUs were at work, but there are too few readings to judge them."
    elif record.health and record.gpus:
        seen = f"No fault on {count_of(len(record.gpus), 'GPU')}, but no load was seen, so speed wasn't tested."
    else:
        seen = "The input shows no GPU at work, so nothing was tested."
    if [step.name for step in record.steps] == ["inventory"]:
        return f"{seen} Run `gpuproof check` without --only, or `gpuproof health` to judge the error counters alone."
    return f"{seen} Run `gpuproof check`, or record a job with `gpuproof watch`."
