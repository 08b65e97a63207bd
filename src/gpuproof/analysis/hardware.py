"""Whether a node holds the GPUs that were ordered or expected, each with its model's memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from gpuproof.analysis.card import Result
from gpuproof.analysis.finding_kinds import WRONG_HARDWARE
from gpuproof.analysis.gpu_counts import Count, all_gpus, count_gpus, name_models
from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.subjects import Subject
from gpuproof.catalog.described import Described, describe
from gpuproof.catalog.names import short_name
from gpuproof.catalog.parts import Part, expectations_for, part_of
from gpuproof.record.expectations import Expectation
from gpuproof.record.finding import Finding
from gpuproof.record.inventory import Gpu, is_amd
from gpuproof.record.ordered import Order
from gpuproof.record.record import Record
from gpuproof.text import count_of, name_gpus
from gpuproof.units import GIB, format_size

# ECC and the driver take up to 8% of a card's memory, and offers round it up by as much.
LEAST_MEMORY_SHARE = 0.9
# A smaller figure in a file is in another unit, or of another memory such as BAR1.
_LEAST_CREDIBLE_BYTES = GIB
_SHOW_MORE = "Add the output of `nvidia-smi -q`."


@dataclass(frozen=True)
class _Mismatch:
    kind: Literal["wrong", "unknown"]
    text: str
    """It follows the names of the GPUs."""


def judge_hardware(ledger: Ledger, record: Record) -> None:
    orders = list({str(order): order for order in record.orders}.values())
    for order in orders:
        _judge_order(ledger, record, order)
    stated = _entries_with_counts(record)
    _judge_expected_counts(ledger, record, stated)
    _judge_memory_sizes(ledger, record, stated)
    if orders and record.gpus:
        result = Result(_what_it_holds(record), remark=f"ordered {' and '.join(map(str, orders))}")
        ledger.judged(Subject.HARDWARE, [gpu.index for gpu in record.gpus], "reported", result)


def _what_it_holds(record: Record) -> str:
    gpus = [gpu.model_copy(update={"model": gpu.model and short_name(gpu.model)}) for gpu in all_gpus(record)]
    return name_models(gpus)


def _report(ledger: Ledger, finding: Finding, *, found: str, due: str) -> None:
    finding.measured, finding.expected = found, due
    ledger.report(Subject.HARDWARE, finding)


def _judge_order(ledger: Ledger, record: Record, order: Order) -> None:
    gpus = all_gpus(record)
    evidence = f"The order was for {order}."
    if order.gpus is not None:
        _enter_count(ledger, count_gpus(record, order.gpus), [order.gpus], evidence)
    elif not gpus:
        ledger.unjudged(Subject.HARDWARE, [], f"The order: the input shows no GPU. {_SHOW_MORE}", Weight.GAP)
    gpus_by_mismatch: dict[_Mismatch, list[int]] = defaultdict(list)
    for gpu in gpus:
        if mismatch := _mismatch_of(record, gpu, order.model):
            gpus_by_mismatch[mismatch].append(gpu.index)
    for mismatch, indices in gpus_by_mismatch.items():
        if mismatch.kind == "wrong":
            summary = f"{name_gpus(indices)}: {mismatch.text}"
            finding = WRONG_HARDWARE.finding("fail", indices, "reported", summary, evidence)
            _report(ledger, finding, found="", due=str(order))
        else:
            text = f"Whether {name_gpus(indices)} {'is' if len(indices) == 1 else 'are'} as ordered: {mismatch.text}"
            ledger.unjudged(Subject.HARDWARE, indices, text, Weight.GAP)


def _mismatch_of(record: Record, gpu: Gpu, ordered: str) -> _Mismatch | None:
    """What is wrong outranks what is unknown: a card of unknown name can still be too small."""
    mismatches = [_model_mismatch(record, gpu, ordered), _memory_mismatch(gpu, ordered)]
    return min(filter(None, mismatches), key=lambda mismatch: mismatch.kind != "wrong", default=None)


def _model_mismatch(record: Record, gpu: Gpu, ordered: str) -> _Mismatch | None:
    if not gpu.model:
        return _Mismatch("unknown", f"the input names no model. {_SHOW_MORE}")
    wanted, forms = describe(ordered), _forms_of_card(gpu)
    if wanted.forms and forms and wanted.forms.isdisjoint(forms):
        return _Mismatch("wrong", f"{gpu.model}, not the {ordered} that was ordered.")
    if gpu.model == record.named_model:
        return _Mismatch("unknown", f"the model comes from --gpu, and not from the node. {_SHOW_MORE}")
    if gpu.vgpu:
        return _Mismatch("unknown", f"{gpu.model} is a virtual GPU, which may share its card. Ask the provider.")
    if (forms and forms <= wanted.forms) or (not wanted.forms and wanted.words == describe(gpu.model).words):
        return None
    if wanted.forms and forms:
        return _Mismatch("unknown", f"{gpu.model} could be one of several variants. {_SHOW_MORE}")
    return _Mismatch(
        "unknown",
        f"the catalogue lacks {gpu.model if wanted.forms else ordered}, so the names can't be matched. If you "
        f"ordered {gpu.model}, give that name to `gpuproof analyze --ordered`.",
    )


def _forms_of_card(gpu: Gpu) -> frozenset[Part]:
    """A name that was cut short may fit several forms, which the size of the memory can tell apart."""
    forms = describe(gpu.model or "").forms
    memory_gib = _memory_gib(gpu)
    if memory_gib is None or gpu.is_part_of_a_card:
        return forms
    return frozenset(form for form in forms if _is_same_size(memory_gib, form.memory_gib or memory_gib)) or forms


def _memory_mismatch(gpu: Gpu, ordered: str) -> _Mismatch | None:
    wanted = describe(ordered)
    due_gib = wanted.memory_gib or _least_memory_gib(wanted.forms)
    memory_gib = _memory_gib(gpu) or _memory_gib_by_name(describe(gpu.model or ""))
    if due_gib is None or (memory_gib is None and wanted.memory_gib is None):
        return None
    if memory_gib is None:
        return _Mismatch("unknown", f"the input gives no size of memory. {_SHOW_MORE}")
    if _is_same_size(memory_gib, due_gib) or (memory_gib > due_gib and wanted.memory_gib is None):
        return None
    sizes = f"{format_size(memory_gib * GIB)} of memory, not the {due_gib:g} GB of the {ordered} that was ordered."
    return _Mismatch("wrong", f"part of a card (MIG or vGPU), with {sizes}" if gpu.is_part_of_a_card else sizes)


def _memory_gib(gpu: Gpu) -> float | None:
    return gpu.memory_bytes / GIB if gpu.memory_bytes and gpu.memory_bytes >= _LEAST_CREDIBLE_BYTES else None


def _memory_gib_by_name(name: Described) -> float | None:
    sizes_gib = {form.memory_gib for form in name.forms}
    return name.memory_gib or (sizes_gib.pop() if len(sizes_gib) == 1 else None)


def _least_memory_gib(forms: Iterable[Part]) -> float | None:
    return min((form.memory_gib or 0 for form in forms), default=0) or None


def _is_same_size(memory_gib: float, due_gib: float) -> bool:
    return LEAST_MEMORY_SHARE * due_gib <= memory_gib <= due_gib / LEAST_MEMORY_SHARE


def _entries_with_counts(record: Record) -> list[Expectation]:
    """A simulated baseline says nothing of a real node, nor the reverse."""
    return [
        entry
        for entry in record.expectations
        if entry.gpus and (entry.simulated == record.simulated or not entry.measures)
    ]


def _judge_expected_counts(ledger: Ledger, record: Record, stated: Sequence[Expectation]) -> None:
    """One file may serve nodes of several sizes, so one entry that fits is enough."""
    if not stated:
        return
    gpus = all_gpus(record)
    models = list(dict.fromkeys(gpu.model for gpu in gpus if gpu.model))
    for model in models:
        if entries := [entry for entry in expectations_for(record, model) if entry in stated]:
            _judge_count_of_model(ledger, record, entries)
    # A baseline says what like nodes delivered, and not what this one should be.
    wanted = [entry for entry in stated if not entry.measures]
    if wanted and models and all(_is_another_model(record, gpu) for gpu in gpus if gpu.model):
        expected = " or ".join(dict.fromkeys(f"{entry.gpus} x {entry.model}" for entry in wanted))
        summary = f"The node holds {name_models(gpus)}, not the {expected} that you expect."
        evidence = "No entry in the file of expectations is for this model."
        blamed = [gpu.index for gpu in gpus if gpu.model]
        finding = WRONG_HARDWARE.finding("fail", blamed, "reported", summary, evidence)
        _report(ledger, finding, found=name_models(gpus), due=expected)


def _is_another_model(record: Record, gpu: Gpu) -> bool:
    """Surely none of those in the file of expectations."""
    mismatches = [_model_mismatch(record, gpu, entry.model) for entry in record.expectations]
    return all(mismatch is not None and mismatch.kind == "wrong" for mismatch in mismatches)


def _judge_count_of_model(ledger: Ledger, record: Record, entries: Sequence[Expectation]) -> None:
    def counts(gpu: Gpu) -> bool:
        # A GPU that is lost, or that an earlier release left out, has no name.
        return not gpu.model or any(entry in entries for entry in expectations_for(record, gpu.model))

    sizes = sorted({entry.gpus for entry in entries if entry.gpus})
    found = {size: count_gpus(record, size, counts) for size in sizes}
    # A baseline that was saved from checks with --gpus holds the number that they measured, which may be fewer.
    fits_a_baseline = any(entry.measures and (entry.gpus or 0) <= len(record.gpus) for entry in entries)
    expected = f"{' or '.join(map(str, sizes))} x {entries[0].model}"
    if not fits_a_baseline and all(count.gpus != size for size, count in found.items()):
        count = next((count for count in found.values() if count.doubt), found[sizes[-1]])
        _enter_count(ledger, count, sizes, f"The file of expectations is for {expected}, and only that model counts.")
    result = Result(_what_it_holds(record), remark=f"expected {expected}")
    ledger.judged(Subject.HARDWARE, [gpu.index for gpu in record.gpus if counts(gpu)], "reported", result)


def _enter_count(ledger: Ledger, count: Count, sizes: Sequence[int], evidence: str) -> None:
    due = " or ".join(map(str, sizes))
    if count.doubt:
        text = f"The number of GPUs: {count.gpus} of {due} can be seen, but {count.doubt}"
        ledger.unjudged(Subject.HARDWARE, [], text, Weight.GAP)
    elif count.gpus not in sizes:
        summary = f"The node shows {count_of(count.gpus, 'GPU')}, not {due}."
        if count.gpus < max(sizes):
            evidence += " Unless a container or an option hid some, look for the rest with `lspci` and `dmesg`."
        finding = WRONG_HARDWARE.finding("fail", [], "reported", summary, evidence)
        _report(ledger, finding, found=count_of(count.gpus, "GPU"), due=f"{due} GPU{'s' * (max(sizes) > 1)}")


def _judge_memory_sizes(ledger: Ledger, record: Record, stated: Sequence[Expectation]) -> None:
    """With no order too, since a card that has less than its name says is seldom what anyone paid for."""
    already_wrong = ledger.faulty_gpus(Subject.HARDWARE)
    short: dict[tuple[str | None, str, float], list[int]] = defaultdict(list)
    for gpu in record.gpus:
        memory_gib = _memory_gib(gpu)
        if memory_gib is None or gpu.index in already_wrong or _may_be_part_of_a_card(gpu):
            continue
        part = part_of(record, gpu.index)
        if part and part.memory_gib and memory_gib < LEAST_MEMORY_SHARE * part.memory_gib:
            short[gpu.model, format_size(memory_gib * GIB), part.memory_gib].append(gpu.index)
    for (model, size, due_gib), indices in short.items():
        entries = expectations_for(record, model)
        is_stated = any(entry in stated or entry.specification.memory_gib for entry in entries)
        finding = WRONG_HARDWARE.finding(
            "fail" if is_stated else "warn",
            indices,
            "reported",
            f"{name_gpus(indices)}: {size} of memory, where {model} has {due_gib:g} GB.",
            f"A whole card shows at least {LEAST_MEMORY_SHARE:.0%} of its size. This one is shared, or mislabelled.",
            "If that is meant, state `memory_gib` in a file for --expect. If not, ask for a whole card.",
        )
        finding.brief = "too little memory"
        _report(ledger, finding, found=size, due=f"{due_gib:g} GB")


def _may_be_part_of_a_card(gpu: Gpu) -> bool:
    """A log shows MIG only by a UUID, and AMD's tools give a partition the name of its card."""
    return gpu.is_part_of_a_card or (gpu.uuid or "").startswith("MIG-") or is_amd(gpu.model)
