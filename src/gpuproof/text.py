"""Wording that findings and reports share."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

# C0 and C1 codes other than tab and newline, and the marks that reorder text.
_CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each control code replaced, so that a file can't drive the terminal."""
    return _CONTROL_CODES.sub("?", text)


def index_ranges(indices: Iterable[int]) -> str:
    """`0-3, 6, 7`."""
    runs = [
        [index for _, index in run]
        for _, run in groupby(enumerate(sorted(set(indices))), key=lambda item: item[1] - item[0])
    ]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def name_gpus(indices: Iterable[int]) -> str:
    """`GPU 3` or `GPUs 0-3, 6`."""
    distinct = set(indices)
    return f"GPU{'' if len(distinct) == 1 else 's'} {index_ranges(distinct)}"


def name_end(end: int | str) -> str:
    return f"GPU {end}" if isinstance(end, int) else "the CPU"


def name_path(path: tuple[int | str, int | str]) -> str:
    """`GPU 3 to the CPU`."""
    return f"{name_end(path[0])} to {name_end(path[1])}"


def count_of(count: int, noun: str) -> str:
    """`1 path` or `1,200 paths`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(values: Iterable[float], decimals: int = 1) -> str:
    """`52.6-53.8`, or one figure when the extremes print alike."""
    ordered = sorted(values)
    # A crawling link's rate mustn't print as 0.0.
    decimals += bool(decimals) and 0 < ordered[0] < 0.1
    return "-".join(dict.fromkeys(f"{value:.{decimals}f}" for value in (ordered[0], ordered[-1])))


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def join_with_and(phrases: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def sentence_case(text: str) -> str:
    """With a capital, unless it starts with a name such as `node7` or `mlx5_2`."""
    first_word = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first_word.isalpha() else text


def as_this_file(message: str, name: str) -> str:
    """For a message that stands beside the file's name. A short name, such as `log`, may be one of its words too."""
    return sentence_case(re.sub(rf"(?<!\S){re.escape(name)}(?!\w)", "this file", message, count=1))
