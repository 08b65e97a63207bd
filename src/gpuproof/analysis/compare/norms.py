"""What is normal for a measure, and who falls short of it."""

from collections.abc import Iterable, Mapping, Sequence
from math import hypot, sqrt
from statistics import median_high, median_low
from typing import NamedTuple

from gpuproof.analysis.compare.measure import Measure
from gpuproof.analysis.compare.readings import Ends, Reading
from gpuproof.analysis.noise import SIGMA_PER_MEDIAN_DEVIATION, error_of_median

# The least loss that is reported, however alike the nodes are: half-way to the 10% that must always be found.
MIN_LOSS = 0.05
# One healthy figure in 3 million lies this many standard deviations low. A fleet of 1,000 nodes has 40,000 figures.
SIGMAS = 5.0
# The same odds for the slowest of many readings. It has a long tail, in terms of its own spread, and already lies
# more than one standard error of a reading below the middle.
SLOWEST_SIGMAS = 7.0
SLOWEST_ERRORS = 4.0
# A spread taken from fewer values than this may come from their faults, so it never excuses a loss near 10%.
MANY_VALUES = 20
MOST_EXCUSED_BY_FEW = 0.08
# No spread or noise excuses more.
MOST_EXCUSED = 0.25
# The spread of this many nodes is known well enough to stand alone. Fewer also need the noise of their samples.
AMPLE_NODES = 100
# The middle of a fleet is this far behind a node that shows what the hardware can do, allowing for noise.
FAR_BEHIND = 0.08
# In the upper tail of one kind of node, more lie half-way to the leaders than among them.
_MOST_BETWEEN_PER_LEADER = 0.2
# Errors from three samples seldom differ by more than this through chance.
_ERRATIC_FACTOR = 4


class Figure(NamedTuple):
    """One node's readings of one measure."""

    typical: float
    """The upper median, so that with the slowest it follows both halves of a node whose halves differ."""
    slowest: float
    readings: int
    error: float | None
    """The relative standard error of one reading, if samples were kept."""


class Norm(NamedTuple):
    typical: float
    slowest: float
    tolerance: float = MIN_LOSS
    """The share by which a healthy node's typical reading may fall short."""
    slowest_tolerance: float = MIN_LOSS
    """How much further its slowest reading may."""
    leaders: int = 0
    """How many nodes set it, if those are a faster minority."""


class Shortfall(NamedTuple):
    measure: Measure
    tried: list[Ends]
    slow: list[Ends]
    value: float
    expected: float
    is_slowest: bool
    """The value and what was expected are those of the slowest reading, not of the median."""

    @property
    def loss(self) -> float:
        return 1 - self.value / self.expected


def figure_of(readings: Iterable[Reading]) -> Figure:
    values, errors = zip(*readings, strict=True)
    ordered = sorted(values)
    return Figure(ordered[len(ordered) // 2], ordered[0], len(ordered), pooled(errors))


def pooled(errors: Iterable[float | None]) -> float | None:
    """The usual error. An erratic GPU or node can't raise it far, and so excuse itself."""
    known = [error for error in errors if error is not None]
    if len(known) < 2:
        return known[0] if known else None
    most = _ERRATIC_FACTOR * median_low(known)
    return hypot(*[error if error < most else most for error in known]) / sqrt(len(known))


def norm_of(figures: Sequence[Figure]) -> Norm:
    """The upper median of the nodes, so that of two nodes the faster sets the norm."""
    typical = median_high(figure.typical for figure in figures)
    slowest = median_high(figure.slowest for figure in figures)
    noise = pooled(figure.error for figure in figures) if len(figures) < AMPLE_NODES else None
    # The norm of a few nodes is itself uncertain.
    error = (noise or 0) * sqrt(1 + 1 / len(figures))
    readings = median_high(figure.readings for figure in figures)
    evenness = [figure.slowest / figure.typical for figure in figures if figure.typical]
    return Norm(
        typical,
        slowest,
        tolerance(excused([figure.typical for figure in figures], SIGMAS), noise_of_typical(error, readings)),
        tolerance(excused(evenness, SLOWEST_SIGMAS), SLOWEST_ERRORS * error),
    )


def norm_of_leaders(figures: Sequence[Figure], fewest: int) -> Norm | None:
    """Where most nodes share a fault, the norm of those far ahead, if there are enough and they stand apart."""
    values = sorted(figure.typical for figure in figures)
    middle, top = median_high(values), median_low(values[-fewest:])
    if middle >= top * (1 - FAR_BEHIND):
        return None
    third = (top - middle) / 3
    leaders = [figure for figure in figures if figure.typical > top - third]
    between = sum(middle + third < value <= top - third for value in values)
    if len(leaders) < fewest or between > _MOST_BETWEEN_PER_LEADER * len(leaders):
        return None
    return norm_of(leaders)._replace(leaders=len(leaders))


def tolerance(*explained_losses: float) -> float:
    return min(max(MIN_LOSS, *explained_losses), MOST_EXCUSED)


def noise_of_typical(error: float, readings: int) -> float:
    """The loss that chance can give the median of several readings."""
    return SIGMAS * min(error, error_of_median(error, readings))


def excused(values: Sequence[float], sigmas: float) -> float:
    """The loss that the spread of `values` explains. Faults only slow things, so the faster half gives the spread."""
    middle, *faster = sorted(values)[len(values) // 2 :] or [0]
    if not faster or not middle:
        return 0
    sigma = SIGMA_PER_MEDIAN_DEVIATION * (median_high(faster) / middle - 1)
    return sigmas * sigma if len(values) >= MANY_VALUES else min(sigmas * sigma, MOST_EXCUSED_BY_FEW)


def falls_short(figure: Figure, norm: Norm) -> bool:
    """Whether most of the readings are too slow, or the slowest stands out."""
    if not norm.typical or not norm.slowest:
        return False
    loss = 1 - figure.typical / norm.typical
    slowest_loss = 1 - figure.slowest / norm.slowest
    return loss > norm.tolerance or slowest_loss > norm.slowest_tolerance + max(loss, 0)


def shortfall(measure: Measure, readings: Mapping[Ends, Reading], figure: Figure, norm: Norm) -> Shortfall | None:
    return shortfall_of(measure, readings, figure, norm) if falls_short(figure, norm) else None


def shortfall_of(measure: Measure, readings: Mapping[Ends, Reading], figure: Figure, norm: Norm) -> Shortfall:
    """The readings that are too slow, of a figure that falls short."""
    loss = 1 - figure.typical / norm.typical
    if loss > norm.tolerance:
        limit = norm.typical * (1 - loss / 2)
        value, expected = figure.typical, norm.typical
    else:
        limit = norm.slowest * (1 - norm.slowest_tolerance)
        value, expected = figure.slowest, norm.slowest
    slow = [ends for ends, (reading, _) in readings.items() if reading < limit]
    return Shortfall(measure, list(readings), slow, value, expected, loss <= norm.tolerance)
