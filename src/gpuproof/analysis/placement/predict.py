"""How long copies take when they run together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.contention import link_model_of
from gpuproof.analysis.placement.answers import PredictedFlow, Prediction
from gpuproof.analysis.placement.caveats import MEASURE_COPIES, caveats, name_paths
from gpuproof.analysis.placement.size_notes import WIDE_RANGE, fixed_cost_notes, size_notes
from gpuproof.analysis.placement.turns import turn_taking_notes
from gpuproof.contention.model import Estimate, LinkModel
from gpuproof.contention.pieces import FixedCost, PieceTimer, split_into_pieces
from gpuproof.contention.sizes import LARGE_BYTES
from gpuproof.errors import InputError
from gpuproof.record.base import HOST
from gpuproof.record.record import Record
from gpuproof.record.transfers import Path, gpus_of, is_peer
from gpuproof.text import name_gpus
from gpuproof.units import GB, GIB, format_duration, format_size

# Thousands of times any GPU's memory. A larger size is a slip of the unit.
MAX_SIZE_BYTES = 2**20 * GIB
MAX_COPIES = 10_000


def predict(
    judgement: Judgement,
    paths: Sequence[Path],
    size_bytes: int,
    *,
    piece_bytes: int | None = None,
    pageable: bool = False,
) -> Prediction:
    """The rate and the time of each copy while all of them run."""
    record = judgement.record
    _require_sense(paths, size_bytes, piece_bytes)
    model = link_model_of(record, judgement.links)
    _require_known_ends(record, model, paths)
    timer = PieceTimer(model.evidence, size_bytes, min(piece_bytes or size_bytes, size_bytes))
    if pageable:
        prediction = _predict_pageable(timer, paths)
    else:
        _require_rates(judgement, model, timer, paths)
        prediction = _predict_pinned(model, timer, paths)

    notes = [*_failure_notes(judgement, paths), *prediction.notes]
    if piece_bytes and timer.count == 1:
        notes.append(f"A piece of {format_size(piece_bytes)} holds the whole copy, so --piece changes nothing.")
    ends = {gpu for path in paths for gpu in gpus_of(path)}
    if small := [gpu.index for gpu in record.gpus if gpu.index in ends and 0 < (gpu.memory_bytes or 0) < size_bytes]:
        notes.append(f"{format_size(size_bytes)} doesn't fit in the memory of {name_gpus(small)}.")
    return replace(prediction, notes=notes, simulated=record.simulated, piece_bytes=piece_bytes, pieces=timer.count)


def _require_sense(paths: Sequence[Path], size_bytes: int, piece_bytes: int | None) -> None:
    if not 0 < size_bytes <= MAX_SIZE_BYTES:
        # A size from a model's shape can be too large even to print.
        size = format_size(size_bytes) if size_bytes <= 0 else f"more than {MAX_SIZE_BYTES // GIB:,} GiB"
        raise InputError(f"A copy of {size} makes no sense. Give a size such as 640MiB.")
    if piece_bytes is not None and not 0 < piece_bytes <= MAX_SIZE_BYTES:
        raise InputError(f"A piece of {piece_bytes:,} bytes makes no sense. Give a size such as 16KiB.")
    if not 0 < len(paths) <= MAX_COPIES:
        raise InputError(f"Give between 1 and {MAX_COPIES:,} copies, such as --copy host:0 or --copy 0:1.")


def _require_known_ends(record: Record, model: LinkModel, paths: Sequence[Path]) -> None:
    present = {gpu.index for gpu in record.gpus}.union(model.evidence.gpus)
    if not record.transfers:
        raise InputError(f"The input has no timed copies. {MEASURE_COPIES}")
    for src, dst in paths:
        if src == dst:
            raise InputError(f"The copy {src}:{dst} has the same two ends. Name two, as in host:0 or 0:1.")
        for end in (src, dst):
            if end != HOST and end not in present:
                raise InputError(f"The input has no GPU {end}. Choose from `host` and {name_gpus(present)}.")


def _require_rates(judgement: Judgement, model: LinkModel, timer: PieceTimer, paths: Sequence[Path]) -> None:
    unknown = [path for path in paths if not model.paths.ceiling(path) > 0]
    if not unknown:
        return
    if failures := list(_failure_notes(judgement, unknown)):
        raise InputError(f"The input has no rate for {name_paths(unknown)}. {' '.join(failures)}")
    advice = MEASURE_COPIES
    if timer.piece_timer.pageable_curve(unknown[0]):
        advice = "It has only pageable memory: add --pageable."
    raise InputError(f"The input has no rate for {name_paths(unknown)}, nor for copies like it. {advice}")


def _predict_pinned(model: LinkModel, timer: PieceTimer, paths: Sequence[Path]) -> Prediction:
    estimate = model.estimate(paths)
    is_measured = timer.count == 1 and estimate.is_measured and timer.piece_timer.was_measured(paths, estimate.replayed)
    if estimate.replayed and not is_measured:
        estimate = replace(estimate, gb_s=model.steadied(paths, estimate.gb_s, model.predicted_gb_s(paths)))
    costs = {}
    if not is_measured:
        costs = {path: cost for path in dict.fromkeys(paths) if (cost := timer.fixed_cost(path))}
    flows = [_flow(model, timer, estimate, number, costs.get(path)) for number, path in enumerate(paths)]

    notes = list(caveats(model, [estimate], is_large=not costs))
    notes += turn_taking_notes(flows, [_alone_s(model, timer, path, costs.get(path)) for path in paths])
    if not is_measured:
        notes += _size_and_cost_notes(timer, estimate, costs)
    if timer.count > 1:
        whole = PieceTimer(model.evidence, timer.size_bytes, timer.size_bytes)
        whole_s = max(_slowest_s(whole, estimate, number, None) for number in range(len(paths)))
        notes.append(
            f"Each piece counts as one cudaMemcpyAsync. A server that merges or batches them gets nearer to the time "
            f"of a whole copy, {'at most ' if estimate.range_gb_s else ''}{format_duration(whole_s)}."
        )
    return Prediction(flows, timer.size_bytes, "measured" if is_measured else "predicted", notes)


def _size_and_cost_notes(timer: PieceTimer, estimate: Estimate, costs: dict[Path, FixedCost]) -> Iterator[str]:
    piece_bytes = timer.piece_timer.size_bytes
    if costs and (timer.count > 1 or any(cost.basis != "measured" for cost in costs.values())):
        yield from fixed_cost_notes(costs, piece_bytes, "piece" if timer.count > 1 else "copy")
    else:
        measured_bytes = timer.piece_timer.measured_sizes_bytes(estimate.paths, estimate.replayed)
        yield from size_notes(piece_bytes, measured_bytes, same_copies=estimate.is_measured)
    if len(estimate.paths) > 1 and piece_bytes < LARGE_BYTES // 2:
        yield "Only large copies were timed together. Small ones may slow each other more, or less."


def _flow(
    model: LinkModel, timer: PieceTimer, estimate: Estimate, number: int, cost: FixedCost | None
) -> PredictedFlow:
    path, is_alone = estimate.paths[number], len(estimate.paths) == 1
    seconds = timer.seconds(path, float(estimate.gb_s[number]), alone=is_alone, cost_s=cost.seconds if cost else None)
    shortest_s = min(seconds, _fastest_s(model, timer, estimate, number, cost))
    longest_s = max(seconds, _slowest_s(timer, estimate, number, cost))
    if estimate.is_best_case[number]:
        seconds = longest_s
    size_gb = timer.size_bytes / GB
    has_range = estimate.range_gb_s is not None or longest_s > WIDE_RANGE * shortest_s
    return PredictedFlow(
        *path,
        gb_s=size_gb / seconds,
        seconds=seconds,
        range_gb_s=(size_gb / longest_s, size_gb / shortest_s) if has_range else None,
        range_s=(shortest_s, longest_s) if has_range else None,
        fixed_cost_s=cost.seconds if cost else None,
        fixed_cost_basis=cost.basis if cost else None,
    )


def _slowest_s(timer: PieceTimer, estimate: Estimate, number: int, cost: FixedCost | None) -> float:
    share_gb_s = float((estimate.range_gb_s[0] if estimate.range_gb_s else estimate.gb_s)[number])
    is_alone = len(estimate.paths) == 1 and not estimate.range_gb_s
    return timer.seconds(estimate.paths[number], share_gb_s, alone=is_alone, cost_s=cost.most_s if cost else None)


def _fastest_s(model: LinkModel, timer: PieceTimer, estimate: Estimate, number: int, cost: FixedCost | None) -> float:
    path, cost_s = estimate.paths[number], cost.least_s if cost else None
    share_gb_s = float((estimate.range_gb_s[1] if estimate.range_gb_s else estimate.gb_s)[number])
    is_alone = len(estimate.paths) == 1 and not estimate.range_gb_s
    if timer.count == 1 or is_alone:
        return timer.seconds(path, share_gb_s, alone=is_alone, cost_s=cost_s)
    # At best, a copy pays its fixed costs while the others' pieces use the shared link.
    alone_s = timer.seconds(path, model.paths.ceiling(path), alone=False, cost_s=cost_s)
    return max(alone_s, timer.size_bytes / share_gb_s / GB)


def _alone_s(model: LinkModel, timer: PieceTimer, path: Path, cost: FixedCost | None) -> float:
    return timer.seconds(path, model.paths.ceiling(path), alone=False, cost_s=cost.seconds if cost else None)


def _predict_pageable(timer: PieceTimer, paths: Sequence[Path]) -> Prediction:
    """The CPU paces such a copy, so neither other paths nor the model of the links say anything of it."""
    if len(paths) > 1 or is_peer(paths[0]):
        raise InputError("--pageable takes one copy, to or from the host, since `gpuproof sweep` times only those.")
    curve = timer.piece_timer.pageable_curve(paths[0])
    if curve is None:
        raise InputError(f"The input has no pageable copies for {name_paths(paths)}. `gpuproof sweep` times them.")
    size_bytes, piece_bytes = timer.size_bytes, timer.piece_timer.size_bytes
    seconds = 0.0
    for each_bytes, count in split_into_pieces(size_bytes, piece_bytes):
        seconds += count * curve.seconds(each_bytes)
    flow = PredictedFlow(*paths[0], size_bytes / seconds / GB, seconds)
    if piece_bytes in curve.sizes_bytes:
        return Prediction([flow], size_bytes, "measured" if timer.count == 1 else "predicted")
    notes = list(size_notes(piece_bytes, curve.sizes_bytes, same_copies=True))
    if timer.count > 1 and piece_bytes < curve.sizes_bytes[0]:
        notes.append("The cost of a piece is extrapolated from larger copies.")
    return Prediction([flow], size_bytes, "predicted", notes)


def _failure_notes(judgement: Judgement, paths: Sequence[Path]) -> Iterator[str]:
    used = {gpu for path in paths for gpu in gpus_of(path)}
    for finding in judgement.findings:
        if finding.severity == "fail" and used.intersection(finding.gpus):
            yield f"Don't rely on {name_gpus(used.intersection(finding.gpus))}: {finding.summary}"
