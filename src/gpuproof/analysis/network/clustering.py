"""Sorting items into groups, given how strongly each two belong together or apart."""

import numpy as np

from gpuproof.analysis.network.trials import Integers
from gpuproof.record.telemetry import Floats

_MOST_PASSES = 10


def cluster(affinity: Floats) -> Integers:
    """A group's number for each item, so that the affinities within groups add up to as much as can be found."""
    groups = np.arange(len(affinity))
    for _ in range(_MOST_PASSES):
        groups = _move_items(affinity, groups)
        # Whole groups may belong together though no single item gains by moving.
        between = affinity_between(affinity, groups)
        np.fill_diagonal(between, 0)
        merged = _move_items(between, np.arange(len(between)))
        if merged.max(initial=-1) == len(between) - 1:
            break
        groups = merged[groups]
    return groups


def affinity_between(affinity: Floats, groups: Integers) -> Floats:
    """The sum for each two groups."""
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(groups.max(initial=-1) + 1))
    by_rows = np.add.reduceat(affinity[order], starts, axis=0)
    return np.asarray(np.add.reduceat(by_rows[:, order], starts, axis=1))


def _move_items(affinity: Floats, groups: Integers) -> Integers:
    """Move each item to the group that suits it best, or to one of its own, until none moves."""
    groups = groups.copy()
    unused_group = len(groups)
    for _ in range(_MOST_PASSES):
        has_moved = False
        for item in np.flatnonzero(affinity.any(axis=1)):
            gains = np.bincount(groups, affinity[item])
            best = int(gains.argmax())
            if max(gains[best], 0) <= gains[groups[item]]:
                continue
            if gains[best] <= 0:
                best, unused_group = unused_group, unused_group + 1
            groups[item], has_moved = best, True
        if not has_moved:
            break
    return np.unique(groups, return_inverse=True)[1]
