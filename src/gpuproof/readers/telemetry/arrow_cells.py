"""A column of Arrow's cells to numbers. Plain figures and times are converted together, and the rest one by one."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuproof.readers.arrow_arrays import as_numpy, text_scalar
from gpuproof.readers.telemetry.times import TimeFormat
from gpuproof.record.timeline import Floats

Read = Callable[[str], float]

# nvidia-smi's spelling, and ISO 8601.
_NEARLY_ISO = re.compile(r"%Y[/-]%m[/-]%d[ T]%H:%M:%S(\.%f)?(%z|Z)?")
_SHORTEST_ISO = len("2026-03-14 09:00:00")
_MINUTES_AND_SECONDS = (
    r"^(?P<before>[^:]*):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?P<after>[^\d.,:].*)?$"
)


def read_each(cells: pa.Array, read: Read) -> Floats:
    """`read` is called once for each different cell."""
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    values = np.array([read(cell.strip()) for cell in encoded.dictionary.to_pylist()], np.float64)
    return values.take(as_numpy(encoded.indices))


def read_figures(cells: pa.DictionaryArray, suffix: str, decimal_mark: str, read: Read) -> Floats:
    """`read` is for those that are more than digits, a decimal mark and the suffix."""
    digits = pc.replace_substring(cells.dictionary, suffix, "") if suffix else cells.dictionary
    digits = pc.ascii_trim_whitespace(digits)
    is_plain = pc.ascii_is_decimal(pc.replace_substring(digits, decimal_mark, "", max_replacements=1))
    plain = digits.filter(is_plain)
    if decimal_mark != ".":
        plain = pc.replace_substring(plain, decimal_mark, ".")
    values = np.empty(len(digits))
    values[as_numpy(is_plain)] = as_numpy(plain.cast(pa.float64()))
    values[~as_numpy(is_plain)] = read_each(cells.dictionary.filter(pc.invert(is_plain)), read)
    return values.take(as_numpy(cells.indices))


def read_times(parts: Sequence[pa.StringArray], time_format: TimeFormat) -> Floats:
    """As `TimeFormat.seconds`. The date may have a column of its own."""
    cells = parts[0]
    # Most logs start each row with the whole time, which leaves nothing to trim or to join.
    if len(parts) > 1 or cells[0].as_py().startswith(" "):
        cells = pc.binary_join_element_wise(*map(pc.ascii_trim_whitespace, parts), text_scalar(" "))
    times_s = _iso_times(cells, time_format)
    return _times_by_the_hour(cells, time_format) if times_s is None else times_s


def _iso_times(cells: pa.StringArray, time_format: TimeFormat) -> Floats | None:
    """None unless Arrow can read them all."""
    # Arrow would take a time that has lost its end for the start of the day or the hour.
    if not _NEARLY_ISO.fullmatch(time_format.patterns[0]) or as_numpy(pc.binary_length(cells)).min() < _SHORTEST_ISO:
        return None
    with suppress(pa.ArrowInvalid):
        moments = _with_dashes(cells).cast(pa.timestamp("us", "UTC" if time_format.in_utc else None))
        return np.asarray(as_numpy(moments.view(pa.int64())) / 1e6)
    return None


def _with_dashes(cells: pa.StringArray) -> pa.StringArray:
    """In place of slashes, ten times as fast as `replace_substring`."""
    _, offsets, text = cells.buffers()
    characters = np.frombuffer(text, np.uint8)
    dashed = (characters == ord("/")).view(np.uint8)
    dashed *= ord("/") - ord("-")
    np.subtract(characters, dashed, out=dashed)
    return pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(dashed), offset=cells.offset)


def _times_by_the_hour(cells: pa.StringArray, time_format: TimeFormat) -> Floats:
    """Without their minutes and seconds, few times differ."""
    mark = re.search(r"%S(.)%f", "".join(time_format.patterns))
    fraction_mark = mark[1] if mark else "."
    pieces = pc.extract_regex(cells, _MINUTES_AND_SECONDS.replace(r"\.", re.escape(fraction_mark)))
    is_split = pieces.is_valid()
    before, minute, second, after = pieces.filter(is_split).flatten()
    hour_s = read_each(pc.binary_join_element_wise(before, after, text_scalar(":00")), time_format.seconds)
    # A time with no seconds has an empty piece for them.
    second = pc.ascii_lpad(pc.replace_substring(second, fraction_mark, "."), 1, "0")
    within_hour_s = 60 * as_numpy(minute.cast(pa.float64())) + as_numpy(second.cast(pa.float64()))
    times_s = np.empty(len(cells))
    times_s[as_numpy(is_split)] = hour_s + within_hour_s
    times_s[~as_numpy(is_split)] = read_each(cells.filter(pc.invert(is_split)), time_format.seconds)
    return times_s
