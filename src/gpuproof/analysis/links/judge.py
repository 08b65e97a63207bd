"""From the survey of a node's links to the ledger."""

from collections import defaultdict
from itertools import permutations

from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.links.at_once import judge_copies_at_once
from gpuproof.analysis.links.copy_rates import CopyTest
from gpuproof.analysis.links.host import judge_host_copies
from gpuproof.analysis.links.nvlink_state import judge_nvlinks
from gpuproof.analysis.links.pcie_state import judge_pcie
from gpuproof.analysis.links.peer_report import judge_peer_copies, note_peer_access
from gpuproof.analysis.links.survey import LinkSurvey
from gpuproof.analysis.links.under_load import judge_hot_copies
from gpuproof.analysis.subjects import Subject
from gpuproof.record.base import HOST
from gpuproof.record.record import Record
from gpuproof.record.run import Run
from gpuproof.record.transfers import Path, gpus_of
from gpuproof.text import count_of, name_gpus, name_path


def judge_links(ledger: Ledger, record: Record, links: LinkSurvey) -> None:
    rates, devices, rulings = links.rates, links.devices, links.rulings
    judge_pcie(ledger, record, rulings.pcie, rates, devices)
    judge_nvlinks(ledger, record, rulings.nvlinks)
    judge_host_copies(ledger, record, rulings.host, rates.host, devices)
    judge_peer_copies(ledger, record, links)
    note_peer_access(ledger, record, devices, rates.peer)
    judge_copies_at_once(ledger, record, rates, devices, links.blamed)
    judge_hot_copies(ledger, links.hot)
    if rates.best:
        _find_holes(ledger, record, links)
        _note_untimed(ledger, record, links)


def _find_holes(ledger: Ledger, record: Record, links: LinkSurvey) -> None:
    """A test that covers most of its run's paths was meant to cover them all."""
    if record.incidents:
        return
    timed: dict[tuple[int, CopyTest], set[Path]] = defaultdict(set)
    for key, matrix in links.rates.tests.items():
        # A sweep follows only the paths that it was given.
        if not all((key, path) in links.rates.sweeps for path in matrix):
            timed[key.run, key.test].update(matrix)
    runs = record.all_runs()
    for (number, test), paths in timed.items():
        # A check makes kernel copies, and staged ones beside direct ones, only on a path of each class.
        if number >= len(runs) or (runs[number].steps and test.way in ("kernel", "staged")):
            continue
        for subject, due in _paths_due(runs[number], is_staged=test.is_staged):
            missing = [path for path in due if path not in paths]
            if missing and 2 * len(missing) <= len(due):
                gpus = set(gpus_of(missing[0])).intersection(*missing) or {gpu for p in missing for gpu in gpus_of(p)}
                text = (
                    f"{subject} of {name_gpus(gpus)}: a test lacks {len(missing)} of its {len(due)} paths, such as "
                    f"{name_path(missing[0])}. See whether a GPU has gone, and run the whole test again."
                )
                ledger.unjudged(subject, gpus, text, Weight.GAP)


def _paths_due(run: Run, *, is_staged: bool) -> list[tuple[Subject, list[Path]]]:
    gpus = [gpu.index for gpu in run.gpus if not gpu.busy]
    denied = {frozenset((claim.src, claim.dst)) for claim in run.topology if claim.peer_access is False}
    pairs: list[Path] = [pair for pair in permutations(gpus, 2) if not denied or frozenset(pair) not in denied]
    return [
        (Subject.HOST_COPIES, [(HOST, gpu) for gpu in gpus]),
        (Subject.HOST_COPIES, [(gpu, HOST) for gpu in gpus]),
        (Subject.PEER_COPIES, list(permutations(gpus, 2)) if is_staged and not denied else pairs),
    ]


def _note_untimed(ledger: Ledger, record: Record, links: LinkSurvey) -> None:
    timed = links.rates.best
    gpus = links.rates.gpus.union(record.usable_gpus())
    if without_host := [gpu for gpu in gpus if (HOST, gpu) not in timed and (gpu, HOST) not in timed]:
        ledger.unjudged(Subject.HOST_COPIES, [], f"CPU-GPU copies of {name_gpus(without_host)}, one GPU at a time.")
    pairs = len(gpus) * (len(gpus) - 1) // 2
    if missing := pairs - len({frozenset(path) for path in links.rates.peer}):
        ledger.unjudged(Subject.PEER_COPIES, [], f"GPU-GPU copies on {missing} of {count_of(pairs, 'pair')} of GPUs.")
    if not any(flow.bad_bytes is not None for transfer in record.transfers for flow in transfer.flows):
        ledger.unjudged(Subject.COPIED_DATA, gpus, "Whether copied bytes arrive intact.")
