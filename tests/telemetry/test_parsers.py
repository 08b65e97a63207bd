"""Each cell means what it should, to the parser of short logs and to that of long ones."""

import random
import subprocess
import sys
from datetime import UTC, datetime
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest

from gpuproof.readers.telemetry.arrow_parser import ArrowParser
from gpuproof.readers.telemetry.layout import lay_out
from gpuproof.readers.telemetry.line_parser import LineParser
from gpuproof.readers.telemetry.table import header_in

PARSERS = [LineParser, ArrowParser]
NINE_S = datetime(2026, 3, 14, 9, tzinfo=UTC).timestamp()


def parse(parser, header, sample, lines):
    table = header_in(header)
    layout = lay_out(table, [table.cells(line) for line in sample])
    return parser(layout).parse("".join(f"{line}\n" for line in lines).encode()).columns


# A column's name, its name in a block, and what its cells mean. The first cell is the usual one.
CELLS = [
    ("power.draw", "power_w", {"250.5 W": 250.5, "7": 7, "-1 W": -1, "1,250.5W": 1250.5, "2 mW": inf, "2x0 W": inf}),
    ("power.draw", "power_w", {"250.5": 250.5, "9 W": 9, "1'250": 1250, "1.2.3": inf, "1e2": 100, ".": nan}),
    ("power.draw", "power_w", {"250,5 W": 250.5, "1.250,5 W": 1250.5, "1.250 W": 1250, "[N/A]": nan, "ERR!": nan}),
    ("clocks.sm", "clock_mhz", {"1980": 1980, "1980.5": 1980.5, "": nan, "\u2014": nan, "None": nan}),
    ("clocks.sm", "clock_mhz", {"1980": 1980, "0x10": 16}),
    ("clocks.sm", "clock_mhz", {"1980 MHz": 1980, "5. MHz": 5, ".5 MHz": 0.5, "9" * 400: inf}),
    ("index", "index", {"3": 3, "3.0": 3, "cuda:3": 3, "-1": -1, "1.5": nan, "x": nan}),
    ("throttle_reasons", "bits", {"0x0000000000000004": 4, "0xF000000000000021": 32, "64.0": 64, "-4": nan}),
    ("throttle_reasons", "bits", {"SwPowerCap": 4, "HwSlowdown|power brake": 0x88, "None": 0, "[N/A]": nan}),
    ("hw_slowdown", "hardware_slowdown", {"Not Active": 0, "ACTIVE": 1, "0x8": 1, "0.00": 0, "-1": nan, "?": nan}),
    ("thermal_ok", "thermal", {"true": 0, "0": 1, "[N/A]": nan}),
    ("remapped_rows.correctable", "rows_remapped_corrected", {"0": 0, "1.2E+11": 1.2e11, "9" * 20: nan, "inf": nan}),
]


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(("name", "role", "meanings"), CELLS)
def test_cells_among_many_different_ones(parser, name, role, meanings):
    usual = next(iter(meanings))
    others = [f"{number}{usual}" for number in range(1, 400)] if role.endswith(("_w", "_mhz")) else []
    columns = parse(parser, f"temp;fan;{name}", [f"60;9;{usual}"], [f"60;9; {cell}" for cell in [*meanings, *others]])
    np.testing.assert_array_equal(columns[f"0:{role}"][: len(meanings)], list(meanings.values()))
    assert np.isfinite(columns[f"0:{role}"][len(meanings) :]).all()


# Seconds after nine o'clock in UTC. The first is the usual spelling.
TIMES = [
    {"2026/03/14 09:00:01.250": 1.25, "2026/03/14 09:01:00": 60},
    {"2026/03/14 09:00:01.250": 1.25, "2026/03/14 09:02": 120, "2026/03/14 09": nan, "2026/03/14": nan},
    {"2026/03/14 09:00:01.250": 1.25, "2026/02/30 09:00:01.250": nan, "2026/03/14 09:61:01.250": nan},
    {"2026-03-14T11:00:01+02:00": 1, "2026-03-14T10:30:02.5+01:30": 2.5},
    {"2026-03-14T11:00:01+02:00": 1, "2026-03-14T09:00:02": nan},
    {"14.03.2026 09:00:01,25": 1.25, "14.03.2026 09:00:02,123456789": 2.123456, "14.03.2026 09:00:02.5": nan},
    {"3/14/2026 9:00:01 AM": 1, "3/14/2026 12:30:00 PM": 12_600, "3/14/2026 12:00 AM": -32_400, "": nan},
]


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize("meanings", TIMES)
def test_times(parser, meanings):
    lines = [f"{cell};60" for cell in meanings]
    times_s = parse(parser, "timestamp;temp", lines[:1], lines)["time"]
    np.testing.assert_allclose(times_s - NINE_S, list(meanings.values()), atol=2e-6)


def damaged(chance, line):
    place = chance.randrange(len(line))
    stray = chance.choice(['"', ",", " ", ".", "x", "7", "\n", "\n\n", line])
    return chance.choice([line[:place], line[place:], line[:place] + stray + line[place:]])


@pytest.mark.parametrize("seed", range(12))
def test_both_parsers_read_a_damaged_log_alike(seed):
    chance = random.Random(seed)
    header = "timestamp, index, name, power.draw, temperature.gpu, hw_slowdown, xid_errors"
    name = chance.choice(["NVIDIA L4", '"L4, rev. 2"'])
    rows = [
        f"2026/03/14 09:{t // 60:02}:{t % 60:02}.004, {t % 4}, {name}, {chance.uniform(20, 70):.2f} W, 61, Active, 0"
        for t in range(500)
    ]
    lines = [damaged(chance, row) if chance.random() < 0.005 * seed else row for row in rows]
    by_line, by_arrow = (parse(parser, header, rows, lines) for parser in PARSERS)
    assert by_line.keys() == by_arrow.keys()
    np.testing.assert_array_equal(by_arrow["whole"], by_line["whole"])
    is_whole = by_line["whole"] == 1
    assert is_whole.sum() > 450
    for name, column in by_line.items():
        np.testing.assert_allclose(by_arrow[name][is_whole], column[is_whole], rtol=1e-15, err_msg=name)


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(("lines", "whole"), [(["", ""], []), (["epoch 1", "", "1,2,3"], [0, 0])])
def test_a_block_with_no_row_of_readings(parser, lines, whole):
    assert parse(parser, "temp,power", ["60,70"], lines)["whole"].tolist() == whole


def test_a_short_log_does_not_wait_for_arrow_to_load():
    log = Path(__file__).parents[2] / "examples" / "t4-training-telemetry.csv"
    code = "import sys, gpuproof; gpuproof.analyze(sys.argv[1]); print('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, log], capture_output=True, check=True).stdout == b"False\n"
