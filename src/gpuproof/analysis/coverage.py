"""What the runs should have covered and didn't, and options that had no effect."""

from collections import defaultdict

from gpuproof.analysis.health.busy import describe_busy_gpus
from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.rate_limits import NAME_THE_MODEL
from gpuproof.analysis.subjects import SUBJECTS_OF_STEP, Subject
from gpuproof.catalog.parts import expectations_for, find_part, given_figures, may_be_same_part, part_of
from gpuproof.record.record import Record
from gpuproof.record.run import GPU_STEP_NAMES, StepName
from gpuproof.text import name_gpus


def enter_coverage(ledger: Ledger, record: Record) -> None:
    """It comes last, since it looks for rows that the other rules should have written."""
    _enter_unfinished_steps(ledger, record)
    _enter_uncovered_gpus(ledger, record)
    for omission in record.omissions:
        weight = Weight.GAP if omission.leaves_warn else Weight.UNFINISHED
        text = f"{omission.origin}: {omission.text}" if omission.origin else omission.text
        ledger.unjudged(Subject.INPUT, [], text, weight if omission.blocks_pass else Weight.NOTE)
    _enter_options(ledger, record)
    _note_unknown_parts(ledger, record)
    if record.gpus_not_chosen:
        ledger.unjudged(
            Subject.INPUT, record.gpus_not_chosen, f"{name_gpus(record.gpus_not_chosen)}, which --gpus left out."
        )
    if record.steps:
        if not_asked := [name for name in GPU_STEP_NAMES if all(step.name != name for step in record.steps)]:
            ledger.unjudged(Subject.INPUT, [], f"Tests that weren't asked for: {', '.join(not_asked)}.")
        ledger.unjudged(Subject.INPUT, [], f"Traffic between nodes, {_rest_of_host(record)}.")


def _rest_of_host(record: Record) -> str:
    """What the step `host` left out, or else all that it would have tested."""
    disks = [test.disk for test in record.host_tests if test.disk]
    storage = "other disks" if any(disk.write_gb_s for disk in disks) else "storage"
    has_timed_memory = any(test.memory for test in record.host_tests)
    return f"{storage}, and the CPU's speed" if has_timed_memory else f"{storage}, and the CPU and its memory"


def _enter_unfinished_steps(ledger: Ledger, record: Record) -> None:
    if unfinished := [step.name for step in record.steps if step.status == "unfinished"]:
        text = f"The run stopped before it finished: {', '.join(unfinished)}. Run it again."
        ledger.unjudged(Subject.INPUT, [], text, Weight.UNFINISHED)
    failed = [step for step in record.steps if step.status == "failed"]
    for reason in dict.fromkeys(step.reason for step in failed):
        names = [step.name for step in failed if step.reason == reason]
        text = f"Step{'s' * (len(names) > 1)} {', '.join(names)} could not run. {reason}"
        ledger.unjudged(Subject.INPUT, [], text, Weight.UNFINISHED)
    for step in record.steps:
        if step.status == "skipped":
            ledger.unjudged(Subject.INPUT, [], step.reason or f"Step {step.name} doesn't apply.")
    if busy := [gpu for gpu in record.gpus if gpu.busy]:
        weight = Weight.NOTE if record.is_of_host_alone else Weight.UNFINISHED
        ledger.unjudged(Subject.INPUT, [gpu.index for gpu in busy], describe_busy_gpus(busy), weight)


def _enter_uncovered_gpus(ledger: Ledger, record: Record) -> None:
    """A step that any check did must have a result for every GPU of every check."""
    checks = [run for run in record.all_runs() if run.steps]
    gpus = {gpu.index for run in checks for gpu in run.gpus}.intersection(record.usable_gpus()) - ledger.faulty_gpus(
        Subject.WORK
    )
    steps_by_gpus: dict[frozenset[int], list[StepName]] = defaultdict(list)
    for step in record.steps:
        if step.status != "done":
            continue
        exempt = {
            gpu.index
            for run in checks
            if any((each.name, each.status) == (step.name, "skipped") for each in run.steps)
            for gpu in run.gpus
        }
        if step.name == "collectives":
            exempt |= {gpu.index for gpu in record.gpus if gpu.is_part_of_a_card}
        missing = {
            gpu for subject in SUBJECTS_OF_STEP[step.name] for gpu in gpus - exempt - ledger.accounted_for(subject)
        }
        if missing:
            steps_by_gpus[frozenset(missing)].append(step.name)
    for uncovered, names in steps_by_gpus.items():
        text = (
            f"{name_gpus(uncovered)} had no result in: {', '.join(names)}. Run `gpuproof check --gpus "
            f"{','.join(map(str, sorted(uncovered)))}`, and analyse the records together."
        )
        for subject in (subject for name in names for subject in SUBJECTS_OF_STEP[name]):
            ledger.unjudged(subject, uncovered, text, Weight.GAP)


def _enter_options(ledger: Ledger, record: Record) -> None:
    models = sorted({gpu.model for gpu in record.gpus if gpu.model})
    if named := record.named_model:
        if models and not any(may_be_same_part(named, model) for model in models):
            text = f"--gpu {named} had no effect: the input names {' and '.join(models)}. Correct it, or leave it out."
            ledger.unjudged(Subject.INPUT, [], text, Weight.GAP)
        elif unknown := [gpu.index for gpu in record.gpus if gpu.model == named and _is_unknown(record, gpu.index)]:
            text = f"--gpu {named} is no model that gpuproof knows. Correct it, or give its figures with --expect."
            ledger.unjudged(Subject.INPUT, unknown, text, Weight.GAP)
    # A baseline says for itself when it has no entry.
    unused = [each for each in record.expectations if not each.measures]
    if record.rdma_tests and not models:
        # perftest names no GPU, and is held to a stated port whatever the model.
        unused = [each for each in unused if not each.specification.port_gbit_s]
    if used := [each for model in models for each in expectations_for(record, model)]:
        # One file may serve nodes of several models. A name that fits no part, beside a GPU with no entry, is mistyped.
        has_gpu_without_entry = not all(expectations_for(record, model) for model in models)
        unused = [each for each in unused if has_gpu_without_entry and each not in used and not find_part(each.model)]
    if unused:
        text = (
            f"Your expectations of {', '.join(each.model for each in unused)} had no effect: the GPUs are "
            f"{' and '.join(models) or 'unnamed'}. Correct the model in the file, or name the GPUs with --gpu."
        )
        ledger.unjudged(Subject.INPUT, [], text, Weight.GAP)


def _is_unknown(record: Record, gpu: int) -> bool:
    part = part_of(record, gpu)
    return part is None or given_figures(part).keys() <= {"peer_access"}


def _note_unknown_parts(ledger: Ledger, record: Record) -> None:
    unknown: dict[str | None, list[int]] = defaultdict(list)
    for gpu in record.usable_gpus():
        if _is_unknown(record, gpu):
            unknown[record.gpu(gpu).model].append(gpu)
    for model, gpus in unknown.items():
        cause = f"{model} isn't in gpuproof's catalogue" if model else "the model is unknown"
        text = (
            f"{name_gpus(gpus)} against the data sheet: {cause}, so only the other GPUs and the driver's own figures "
            f"are compared. {NAME_THE_MODEL}"
        )
        ledger.unjudged(Subject.INPUT, [], text)
