"""What clean error counters show. An idle GPU makes no errors, so without work they prove nothing."""

from collections.abc import Sequence

from gpuproof.analysis.card import Result
from gpuproof.analysis.health.counters import Counters
from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.subjects import Subject
from gpuproof.catalog.parts import part_of
from gpuproof.record.buckets import LOADED_PERCENT
from gpuproof.record.inventory import is_amd
from gpuproof.record.record import Record
from gpuproof.text import count_of, name_gpus


def enter_counter_coverage(ledger: Ledger, record: Record, all_counters: Sequence[Counters]) -> None:
    _enter_diagnostic(ledger, record)
    if not (record.health or record.steps):
        return
    read = {counters.gpu for counters in all_counters if counters.gpu is not None}
    gpus = read.union(record.usable_gpus())
    # A health check asks only whether the counters show a fault.
    worked = read if record.is_health_check else _gpus_that_worked(record, read)
    _enter_ecc(ledger, record, all_counters, gpus, worked)
    _enter_links(ledger, record, all_counters, gpus, worked)
    _enter_failed_reads(ledger, record)
    if idle := read - worked:
        text = f"Errors of {name_gpus(idle)} under load: no load was seen. Run `gpuproof check`."
        ledger.unjudged(Subject.ECC_COUNTERS, idle, text)


def _enter_diagnostic(ledger: Ledger, record: Record) -> None:
    """DCGM's tests load a GPU, and watch its counters meanwhile."""
    tested = [gpu for run in record.all_runs() for gpu in run.gpus if gpu.dcgm_tests_passed]
    if not tested:
        return
    gpus = {gpu.index for gpu in tested}
    names = sorted({name for gpu in tested for name in gpu.dcgm_tests_passed})
    ledger.judged(Subject.DIAGNOSTIC, gpus, "reported", Result(f"{count_of(len(names), 'test')} passed"))
    ledger.unjudged(Subject.INPUT, [], f"Rates. DCGM held its tests ({', '.join(names)}) to limits of its own.")
    if untested := {gpu.index for gpu in record.gpus} - gpus - ledger.covered_gpus - ledger.faulty_gpus():
        text = f"{name_gpus(untested)} passed none of DCGM's tests. Run `dcgmi diag -r 3` on all the GPUs."
        ledger.unjudged(Subject.DIAGNOSTIC, untested, text, Weight.GAP)


def _enter_failed_reads(ledger: Ledger, record: Record) -> None:
    looks = [look for look in record.health if look.failed_reads]
    if gpus := {look.gpu for look in looks if look.gpu is not None}:
        calls = sorted({call for look in looks for call in look.failed_reads})
        text = (
            f"Error counters of {name_gpus(gpus)}: the driver answered {', '.join(calls)} with an unknown error. "
            "Run the check again, and look for Xid errors in the kernel log."
        )
        ledger.unjudged(Subject.DRIVER_STATE, gpus, text, Weight.GAP)


def _gpus_that_worked(record: Record, gpus: set[int]) -> set[int]:
    worked = {test.gpu for tests in (record.memory, record.compute, record.soak) for test in tests}
    worked.update(gpu.index for gpu in record.gpus if gpu.dcgm_tests_passed)
    worked.update(gpu for collective in record.collectives if collective.ranks != 1 for gpu in collective.gpus)
    if not gpus <= worked:
        worked.update(gpu for transfer in record.transfers for flow in transfer.flows for gpu in flow.gpus)
    if gpus <= worked:
        return worked
    for series in record.telemetry:
        # Counters from another tool may be older than the work, so they lend no pass to work that can't be judged.
        is_judged = "clock_mhz" in series.channels or any(series.origin == look.origin for look in record.health)
        utilisation = series.channels.get("utilisation_percent")
        if is_judged and utilisation and (utilisation.high >= LOADED_PERCENT).any():
            worked.add(series.gpu)
    return worked


def _highest(all_counters: Sequence[Counters], name: str, *, growth: bool = False) -> dict[int, float]:
    """By GPU, for those whose counter was read."""
    values: dict[int, float] = {}
    for counters in all_counters:
        value = (counters.growths if growth else counters.totals).get(name)
        if counters.gpu is not None and value is not None:
            values[counters.gpu] = max(value, values.get(counters.gpu, 0))
    return values


def _enter_ecc(ledger: Ledger, record: Record, counters: Sequence[Counters], gpus: set[int], worked: set[int]) -> None:
    subject = Subject.ECC_COUNTERS
    off = {gpu for gpu in gpus if record.gpu(gpu).ecc_enabled is False}
    recent = _highest(counters, "ecc_uncorrected_lifetime", growth=True) | _highest(counters, "ecc_uncorrected")
    counted = (recent.keys() | _highest(counters, "ecc_uncorrected_lifetime").keys()) - off
    if counted & worked:
        errors = f"{sum(recent.get(gpu, 0) for gpu in counted):,.0f} uncorrectable"
        ledger.judged(subject, counted & worked, "reported", Result(errors, "0"))
    if off:
        ledger.unjudged(subject, off, f"Memory errors of {name_gpus(off)}: ECC is off, so the driver counts none.")
    if unread := gpus - counted - off:
        ledger.unjudged(subject, unread, f"Memory errors of {name_gpus(unread)}: no ECC counter was reported.")
    if unread := counted - _highest(counters, "remap_pending").keys():
        ledger.unjudged(subject, unread, f"Pending memory repairs of {name_gpus(unread)}: their state wasn't reported.")


def _enter_links(
    ledger: Ledger, record: Record, counters: Sequence[Counters], gpus: set[int], worked: set[int]
) -> None:
    new_errors: list[float] = []
    old_errors: list[float] = []
    counted = set[int]()
    for name, noun in (("pcie_replays", "PCIe replay error"), ("nvlink_errors", "NVLink error")):
        totals, growths = _highest(counters, name), _highest(counters, name, growth=True)
        counted.update(totals)
        new_errors += growths.values()
        old_errors += [] if growths else totals.values()
        if unread := [gpu for gpu in gpus - totals.keys() if _has_link(record, gpu, name)]:
            ledger.unjudged(Subject.LINK_COUNTERS, unread, f"{noun}s of {name_gpus(unread)}: no counter was reported.")
    if counted & worked:
        new = Result(count_of(int(sum(new_errors)), "new error"), "0")
        old = Result(count_of(int(sum(old_errors)), "error"), remark="since the driver loaded")
        ledger.judged(Subject.LINK_COUNTERS, counted & worked, "reported", new if new_errors else old)


def _has_link(record: Record, gpu: int, counter: str) -> bool:
    part = part_of(record, gpu)
    if counter == "pcie_replays":
        return part is None or part.host_link in ("pcie", None)
    if is_amd(record.gpu(gpu).model):
        return False
    return bool(record.gpu(gpu).nvlinks_active or (part and part.nvlink == "board" and len(record.gpus) > 1))
