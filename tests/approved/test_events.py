"""What is said of each kind of event."""

from gpuproof.analysis.assessment import judge
from gpuproof.analysis.events.kinds import EVENT_KINDS
from gpuproof.analysis.finding_kinds import KINDS
from gpuproof.record.base import Origin
from gpuproof.record.events import Event
from gpuproof.record.record import Record


def test_events(approved):
    lines = []
    for kind, problem in EVENT_KINDS.items():
        judgement = judge(Record(events=[Event(kind=kind, bus_id="0000:3b:00", origin=Origin(file="log"))]))
        (finding,) = judgement.findings
        lines.append(f"{kind} ({problem.subject.name.lower()}): {finding.summary}")
        lines += [f"    story: {happening.clause}" for happening in judgement.ledger.happenings]
        if finding.next_step != KINDS[finding.id].advice:
            lines.append(f"    next_step: {finding.next_step}")
    approved(line.replace("at 0000:3b:00", "X") for line in lines)
