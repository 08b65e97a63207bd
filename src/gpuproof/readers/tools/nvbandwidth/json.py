"""nvbandwidth's output under `--json`."""

import json
import re

from pydantic import ConfigDict, Field
from pydantic_core import from_json

from gpuproof.readers.numbering import list_gpus, require_gpu_count
from gpuproof.readers.reader import Document, Reader
from gpuproof.readers.tools.matrix import DeviceMatrix, Row
from gpuproof.readers.tools.nvbandwidth.results import UNNAMED, Result, add_result, deny_peer_access
from gpuproof.readers.tools.nvbandwidth.setup import (
    PATTERN_CHECK,
    add_device,
    note_corruption,
    note_small_buffer,
    parse_version,
)
from gpuproof.readers.tools.run import Line, ToolRun
from gpuproof.record.base import Model
from gpuproof.record.record import Record

_START = re.compile(r'\{\s{0,99}"nvbandwidth"\s*:\s*(?=\{)')


class _Test(Model):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True, str_to_lower=True)

    name: str = UNNAMED
    status: str = ""
    bandwidth_matrix: list[list[str]] = []


class _Output(Model):
    model_config = ConfigDict(extra="ignore")

    version: str = ""
    driver_version: str | None = Field(None, alias="Driver Version")
    devices: list[str] = Field([], alias="GPU Device list")
    testcases: list[_Test] = []
    error: str | None = None
    warning: str = ""


def _read(document: Document) -> list[Record]:
    return [_read_run(document, match.end()) for match in _START.finditer(document.text)]


def _read_run(document: Document, start: int) -> Record:
    def line_of(phrase: str, text: str | None = None) -> Line:
        place = max(document.text.find(phrase, start), start)
        return Line(text or phrase, document, document.line_at(place))

    run = ToolRun("nvbandwidth")
    try:
        data = document.claim_json(document.line_at(start), document.text[start:])
    except json.JSONDecodeError:
        data = from_json(document.text[start:], allow_partial=True)
        run.stops_early(Line("", document, len(document.lines) - 1), "before the end of its JSON")
    output = _Output.model_validate(data)
    run.record.host.driver_version = output.driver_version
    for index, device in enumerate(output.devices):
        add_device(run, line_of(device), index, device.split(": ", 1)[-1])
    for test in output.testcases:
        _add_test(run, test, line_of(f'"{test.name}"'), output.version)
    if output.error:
        line = line_of('"error"', output.error)
        if PATTERN_CHECK.search(output.error):
            note_corruption(run, line, output.testcases[-1].name if output.testcases else None)
        run.fail(line, f"nvbandwidth failed: {line.quoted}. Run it again.")
    if "buffer size" in output.warning:
        note_small_buffer(run)
    list_gpus(run.record)
    return run.record


def _add_test(run: ToolRun, test: _Test, line: Line, version: str) -> None:
    cells = test.bandwidth_matrix
    if test.status == "waived":
        if test.name.startswith("device_to_device_memcpy") and not test.name.endswith("_tma"):
            deny_peer_access(run, line)
    elif not cells or not cells[0]:
        run.stops_early(line, f"in {test.name}")
    else:
        if test.status == "error":
            # The matrices that it had finished by then are still printed.
            run.fail(line, f"nvbandwidth's test {test.name} ended with an error. Run it again.")
        width = len(cells[0])
        require_gpu_count(width, line.document.name)
        # A test of both ways stacks three matrices: each way, then their sum.
        is_stacked = "device_to_device_bidirectional" in test.name and len(cells) == 3 * width
        parts = {"1": cells[:width], "2": cells[width:-width], "total": cells[-width:]} if is_stacked else {"": cells}
        if "device_to_device" in test.name and len(cells) != width and not is_stacked and "latency" not in test.name:
            run.cut_short(line, "part of the way through a matrix")
            # Further rows are those of the next matrix, and not of further GPUs.
            parts = {"": cells[:width]}
        matrices = {part: _matrix(rows, width, line).cells(run) for part, rows in parts.items()}
        add_result(run, Result(test.name, line, matrices, parse_version(version), None))


def _matrix(rows: list[list[str]], width: int, line: Line) -> DeviceMatrix:
    return DeviceMatrix(list(range(width)), [Row(str(index), row, line) for index, row in enumerate(rows)])


READER = Reader(
    "nvbandwidth JSON",
    lambda document: bool(_START.search(document.text)),
    _read,
    prints=re.compile(r'[{}\[\]"]'),
    cuda_order=True,
)
