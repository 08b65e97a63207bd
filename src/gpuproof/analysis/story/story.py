"""The first cause of a crash, and the time line that leads to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key

from gpuproof.analysis.finding_kinds import JOB_FAILED, PORT_DOWN, XID
from gpuproof.analysis.story.clocks import may_differ_in_zone, name_gap, name_moment, seconds_between
from gpuproof.analysis.story.happenings import Happening, Role
from gpuproof.hostlist import machine_name
from gpuproof.text import sentence_case

# A job may take this long to notice a fault, on top of any time-out that it waits for.
NOTICED_WITHIN_S = 1800
# Clocks differ, and the driver may log a fault only after the job has met it.
SLACK_S = 120
# A fault this near to the start of the trouble is a likelier cause than an earlier one.
NEAR_S = 300
_SAME_MOMENT_S = 2
_HOUR_S, MOST_ZONE_HOURS = 3600, 14


@dataclass(frozen=True)
class Story:
    timeline: list[Happening]
    """In order of time, as far as the clocks tell."""
    summary: str = ""
    """The first cause and what followed. Empty unless a job was in trouble."""
    told: tuple[Happening, ...] = ()
    """What the summary speaks of."""
    points_at_hardware: bool = False


def tell_story(happenings: Sequence[Happening]) -> Story:
    timeline = _in_order(happenings)
    of_job = [each for each in timeline if not _is_of_the_machine(each)]
    faults = [each for each in timeline if _is_of_the_machine(each)]
    if not of_job:
        return Story(timeline, points_at_hardware=any(each.role == Role.HARDWARE for each in timeline))
    outcome = min(of_job, key=lambda each: (each.role != Role.CONSEQUENCE, each.finding_id == XID.id))
    trouble = _first_trouble(of_job, outcome)
    suspects = [fault for fault in faults if not _is_of_waiting_host(fault, outcome)]
    cause = _timely_cause(suspects, trouble, outcome)
    if cause is None and (cause := _undated_cause(suspects, trouble, outcome)):
        # The fault may be weeks old, so it mustn't hide the job's own error.
        outcome = trouble
    cause = cause or trouble
    summary, told = _cause_and_outcome(cause, outcome), [cause, outcome]
    # Spare ports go down on sound hosts, which is worth no sentence.
    if cause is trouble and (others := [fault for fault in faults if fault.role != Role.NETWORK]):
        fault, sentence = _why_not_blamed(others, trouble, outcome)
        summary += f" {sentence}"
        told.append(fault)
    return Story(timeline, summary, tuple(told), points_at_hardware=cause.role in (Role.HARDWARE, Role.NETWORK))


def _is_of_the_machine(happening: Happening) -> bool:
    """As against what the job met: it tells that it was killed, and the kernel tells that a port went down."""
    if happening.role == Role.SYSTEM:
        return happening.finding_id != JOB_FAILED.id
    return happening.role == Role.HARDWARE or happening.finding_id == PORT_DOWN.id


def _is_of_waiting_host(fault: Happening, outcome: Happening) -> bool:
    """Only a port that went down holds up the ranks of other hosts while its own carry on."""
    return machine_name(fault.host) in outcome.waiting_hosts and fault.finding_id != PORT_DOWN.id


def _first_trouble(of_job: Sequence[Happening], outcome: Happening) -> Happening:
    """A time-out is logged last, but what it waited for began first. An Xid may be of any program on the host."""
    errors = [each for each in of_job if each.role != Role.CONSEQUENCE and _may_lead_to(each, outcome)]
    return min(errors, key=lambda each: each.finding_id == XID.id, default=outcome)


def _may_lead_to(error: Happening, outcome: Happening) -> bool:
    seconds = seconds_between(error, outcome)
    if seconds is None or _as_cause_of(error, outcome):
        return True
    return seconds > 0 and _are_in_one_log(error, outcome)


def _timely_cause(faults: Sequence[Happening], trouble: Happening, outcome: Happening) -> Happening | None:
    """Of those near the start of the trouble, or else of the others, the first of the gravest."""
    candidates = []
    for fault in faults:
        effect = _dated_effect(fault, trouble, outcome)
        if logged := _as_cause_of(fault, effect):
            is_near = abs((seconds_between(logged, effect) or 0) - effect.waited_s) <= NEAR_S
            if is_near or fault.role != Role.NETWORK:
                candidates.append((not is_near, logged))
    if not candidates:
        return None
    return min(candidates, key=lambda pair: (pair[0], pair[1].role))[1]


def _undated_cause(faults: Sequence[Happening], trouble: Happening, outcome: Happening) -> Happening | None:
    undated = [
        fault
        for fault in faults
        if fault.role != Role.NETWORK and seconds_between(fault, _dated_effect(fault, trouble, outcome)) is None
    ]
    return min(undated, key=lambda fault: fault.role, default=None)


def _dated_effect(fault: Happening, trouble: Happening, outcome: Happening) -> Happening:
    """A cause comes before the job's first error. A traceback has no stamp, and then what followed must do."""
    # The job may have run on for hours after an error.
    is_long_before = (seconds_between(trouble, outcome) or 0) > outcome.waited_s + NOTICED_WITHIN_S
    if seconds_between(fault, trouble) is None or (is_long_before and _as_cause_of(fault, outcome)):
        return outcome
    return trouble


def _in_order(happenings: Sequence[Happening]) -> list[Happening]:
    """Those with a time of day first, then each log that counts from boot, then those with no time."""

    def clock_of(happening: Happening) -> tuple[int, str]:
        if happening.moment and happening.moment.time:
            return 0, ""
        return 1 if happening.moment else 2, happening.origin.file if happening.origin else ""

    def compare(first: Happening, second: Happening) -> int:
        if clock_of(first) != clock_of(second):
            return -1 if clock_of(first) < clock_of(second) else 1
        seconds = seconds_between(first, second) or _line_of(second) - _line_of(first)
        return -1 if seconds > 0 else 1 if seconds < 0 else first.role - second.role

    # Two rules, or two files, may tell of the same thing.
    distinct = {happening.clause: happening for happening in sorted(happenings, key=clock_of, reverse=True)}
    return sorted(distinct.values(), key=cmp_to_key(compare))


def _line_of(happening: Happening) -> int:
    return (happening.origin and happening.origin.line) or 0


def _are_in_one_log(first: Happening, second: Happening) -> bool:
    return bool(first.origin and second.origin and first.origin.file == second.origin.file)


def _as_cause_of(fault: Happening, trouble: Happening) -> Happening | None:
    """The fault, at a moment at which it was logged and could have caused the trouble."""
    for logged in (fault, replace(fault, moment=fault.last_moment)):
        seconds = seconds_between(logged, trouble)
        if seconds is not None and _is_in_time(seconds, trouble):
            return logged
    return None


def _is_in_time(seconds_before: float, trouble: Happening) -> bool:
    """What comes after a long time-out is far too late to have begun the wait."""
    return min(trouble.waited_s - SLACK_S, 0) <= seconds_before <= trouble.waited_s + NOTICED_WITHIN_S


def _cause_and_outcome(cause: Happening, outcome: Happening) -> str:
    if cause is outcome:
        return _alone(cause)
    start = sentence_case(cause.clause) + _at(cause)
    seconds = seconds_between(cause, outcome)
    if seconds is None:
        if _are_in_one_log(cause, outcome) and _line_of(cause) < _line_of(outcome):
            return f"{start}; then {outcome.clause}."
        return f"{start}, and {outcome.clause}{_at(outcome)}. The clocks can't be compared, so the order is unknown."
    if seconds < _SAME_MOMENT_S:
        return f"{start}; at about the same time {outcome.clause}."
    return f"{start}; {name_gap(seconds)} later {outcome.clause}."


def _alone(happening: Happening) -> str:
    """With no rank named before them, those that waited aren't the others."""
    clause = happening.clause.removeprefix("the other ")
    # At the end of these, the time would seem to belong to the last words: `the log doesn't say why at 10:12:00`.
    puts_time_first = clause != happening.clause or ", and " in clause
    if puts_time_first and happening.moment and happening.moment.time:
        return f"At {name_moment(happening.moment)}, {clause}."
    return f"{sentence_case(clause)}{_at(happening)}."


def _at(happening: Happening) -> str:
    if not (when := name_moment(happening.moment)):
        return ""
    return f" at {when}" if happening.moment and happening.moment.time else f" {when}"


def _why_not_blamed(faults: Sequence[Happening], trouble: Happening, outcome: Happening) -> tuple[Happening, str]:
    """The fault that is nearest in time, and a sentence on it. One that is timely or undated is of a waiting host."""
    if fault := _timely_cause(faults, trouble, outcome) or _undated_cause(faults, trouble, outcome):
        told = sentence_case(fault.clause) + _at(fault)
        return fault, f"{told}, but no rank on that host is known to be late, so it may be unrelated."
    pairs = [(fault, _dated_effect(fault, trouble, outcome)) for fault in faults]
    for fault, effect in pairs:
        last = replace(fault, moment=fault.last_moment)
        if (seconds_between(last, effect) or 0) < 0 < (seconds_between(fault, effect) or 0):
            return fault, f"{sentence_case(fault.clause)} both before and after that, so it may be the cause."
    fault, effect = min(pairs, key=lambda pair: abs(seconds_between(*pair) or 0))
    seconds = seconds_between(fault, effect) or 0
    before, after = ("earlier", "later") if effect is outcome else ("before the first error", "after the first error")
    text = f"{sentence_case(fault.clause)} {name_gap(seconds)} {before if seconds > 0 else after}"
    if -NOTICED_WITHIN_S <= seconds < 0:
        return fault, f"{text}, which is too late to be the cause unless it was logged late."
    shifts_s = (hours * _HOUR_S for hours in range(-MOST_ZONE_HOURS, MOST_ZONE_HOURS + 1))
    if may_differ_in_zone(fault, effect) and any(_is_in_time(seconds + shift_s, effect) for shift_s in shifts_s):
        return fault, f"{text}, which could still be the cause if the logs are in different time zones."
    return fault, f"{text}, so that is {'an unlikely cause' if seconds > 0 else 'not the cause'}."
