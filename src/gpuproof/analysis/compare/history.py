"""One machine against its own past, matched by GPU UUID."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from math import sqrt
from statistics import median, median_high

from gpuproof.analysis.compare.drift import drift_finding, missing_gpus_finding
from gpuproof.analysis.compare.measure import Measure
from gpuproof.analysis.compare.norms import (
    SIGMAS,
    Norm,
    Shortfall,
    excused,
    figure_of,
    noise_of_typical,
    shortfall,
    tolerance,
)
from gpuproof.analysis.compare.readings import Ends, Reading
from gpuproof.analysis.compare.settings import DRIVER, VBIOS
from gpuproof.analysis.compare.summary import NodeSummary
from gpuproof.analysis.compare.wording import slow_finding
from gpuproof.analysis.finding_kinds import REGRESSION
from gpuproof.record.finding import Finding
from gpuproof.text import count_of

# A reading is held against the median of this many at the start of the history, which shows a slow decline, or at
# its end if that is higher, which shows the loss of a later gain.
_WINDOW = 5

_Past = dict[tuple[Measure, tuple[str | None, ...]], list[float]]


def histories(nodes: Sequence[NodeSummary]) -> list[list[NodeSummary]]:
    """The records of each machine, oldest first. They are of one machine if they share most of their GPUs."""
    machines: list[list[NodeSummary]] = []
    owners: dict[Hashable, int] = {}
    for node in nodes:
        votes = Counter(owners[card] for card in node.cards if card in owners).most_common(1)
        if votes and votes[0][1] > len(node.cards) / 2:
            owner = votes[0][0]
        else:
            owner = len(machines)
            machines.append([])
        machines[owner].append(node)
        owners |= dict.fromkeys(node.cards, owner)
    for records in machines:
        if all(record.started_at for record in records):
            records.sort(key=lambda record: record.started_at.timestamp() if record.started_at else 0)
    return machines


def judge_history(records: Sequence[NodeSummary]) -> Iterator[tuple[NodeSummary, Finding]]:
    if len(records) < 2:
        return
    past: _Past = defaultdict(list)
    for number, node in enumerate(records):
        if number:
            yield from ((node, finding) for finding in _changes(records[number - 1], node))
        by_measure = node.unpack_readings()
        declines = [_decline(measure, readings, node, past) for measure, readings in by_measure.items()]
        if shortfalls := [decline for decline in declines if decline]:
            yield node, _regression(node, shortfalls, records[0], number)
        for measure, readings in by_measure.items():
            for ends, (value, _) in readings.items():
                past[measure, tuple(map(node.uuids.get, ends))].append(value)


def _decline(measure: Measure, readings: dict[Ends, Reading], node: NodeSummary, past: _Past) -> Shortfall | None:
    earlier = {ends: past.get((measure, tuple(map(node.uuids.get, ends)))) for ends in readings}
    before = {
        ends: max(median_high(values[:_WINDOW]), median_high(values[-_WINDOW:]))
        for ends, values in earlier.items()
        if values
    }
    ratios: dict[tuple[int, ...], Reading] = {
        ends: (readings[ends][0] / value, readings[ends][1]) for ends, value in before.items() if value
    }
    if not ratios:
        return None
    figure = figure_of(ratios.values())
    # Both the reading and the one before it are uncertain.
    error = (figure.error or 0) * sqrt(2)
    scatter = excused([ratio for ratio, _ in ratios.values()], SIGMAS)
    norm = Norm(1, 1, tolerance(noise_of_typical(error, len(ratios))), tolerance(SIGMAS * error, scatter))
    found = shortfall(measure, ratios, figure, norm)
    if found is None:
        return None
    expected = median(before[ends] for ends in found.slow)
    return found._replace(value=expected * found.value, expected=expected)


def _regression(node: NodeSummary, shortfalls: list[Shortfall], first: NodeSummary, earlier: int) -> Finding:
    since = f"going back to {first.started_at:%Y-%m-%d}" if first.started_at else "taken in the order given"
    return slow_finding(
        REGRESSION,
        shortfalls,
        gpu_count=len(node.uuids),
        basis=node.basis,
        than="before",
        evidence=f"Compared with {count_of(earlier, 'earlier record')} of the same GPUs, {since}.",
    )


def _changes(before: NodeSummary, node: NodeSummary) -> Iterator[Finding]:
    index_before: dict[str | None, int] = {uuid: index for index, uuid in before.uuids.items()}
    evidence = "Compared with the previous record of the same GPUs."
    for setting, values in node.settings.items():
        was = before.settings.get(setting, {})
        pairs = {
            gpu: (value, was.get(None if gpu is None else index_before.get(node.uuids.get(gpu), -1), value))
            for gpu, value in values.items()
        }
        if changed := {gpu: pair for gpu, pair in pairs.items() if pair[0] != pair[1]}:
            now, then = (" and ".join(sorted(set(side))) for side in zip(*changed.values(), strict=True))
            finding = drift_finding(node, setting, changed, now, then, evidence, has_changed=True)
            if setting in (DRIVER, VBIOS):
                finding.severity, finding.next_step = "info", "Nothing to do if the update was meant."
            yield finding
    if len(node.uuids) + node.gpus_not_chosen < len(before.uuids):
        evidence += f" Missing: {', '.join(sorted(set(before.uuids.values()) - set(node.uuids.values())))}."
        yield missing_gpus_finding(REGRESSION, len(node.uuids), len(before.uuids), "before", evidence)
