"""Arrow's arrays to and from NumPy and text. Its `to_numpy` and `array` import pandas, if that is installed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def as_numpy(array: pa.Array) -> NDArray[Any]:
    """Of numbers or truth values, with no null among them. The result may be read-only."""
    if pa.types.is_boolean(array.type):
        return np.from_dlpack(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def text_scalar(text: str) -> pa.StringScalar:
    data = text.encode(errors="replace")
    offsets = np.array([0, len(data)], np.int32)
    return pa.StringArray.from_buffers(1, pa.py_buffer(offsets), pa.py_buffer(data))[0]


def search_lines(text: str, patterns: Iterable[str]) -> list[NDArray[np.bool_]]:
    """For each pattern, which lines it is found in.

    Python's `re` tries each of a pattern's phrases in turn at each place. Arrow's RE2 looks for all at once.
    """
    lines = pc.split_pattern(text_scalar(text), "\n").values
    return [as_numpy(pc.match_substring_regex(lines, pattern)) for pattern in patterns]
