"""Figures and edges that no verdict shows, each held to a value that was worked out another way."""

import json
from statistics import stdev

import pytest

from gpuproof.analysis.assessment import judge
from gpuproof.analysis.compare import readings
from gpuproof.readers.pasted import end_of_whole_lines
from gpuproof.readers.reader import Document
from gpuproof.readers.samples import possible_range
from gpuproof.record.finding import Finding
from gpuproof.record.record import Record


def test_the_quick_deviation_is_that_of_a_sample():
    samples = [20.0, 21.5, 19.0, 24.0]
    assert readings._deviation(samples) == pytest.approx(stdev(samples))


@pytest.mark.parametrize(("kind", "brief"), [("hang", "hangs"), ("of-a-later-version", "of-a-later-version")])
def test_a_stored_finding_without_a_brief_gets_that_of_its_kind(kind, brief):
    words = {"summary": "It hung.", "evidence": "It was seen.", "next_step": "Look."}
    stored = Finding(id=kind, severity="fail", basis="measured", gpus=[], **words)
    assert [finding.brief for finding in judge(Record(stored_findings=[stored])).findings] == [brief]


@pytest.mark.parametrize(("rest", "claimed"), [("", {0, 1, 2}), (" \t,}]", {0, 1, 2}), (" Killed", {0, 1})])
def test_words_after_json_leave_its_last_line_unread(rest, claimed):
    text = json.dumps({"a": 1}, indent=1) + rest + "\nwords\n"
    document = Document("file", text, None)
    assert (document.claim_json(0, text), document.claimed) == ({"a": 1}, claimed)


@pytest.mark.parametrize(("text", "end"), [("a\nb\rc", 2), ("\r" + "a" * 99, 1), ("a" * 99, 0), ("a\r", 0)])
def test_where_the_whole_lines_of_a_block_end(text, end):
    assert end_of_whole_lines(text) == end


def test_a_drivers_codes_for_unknown_are_no_readings():
    names = ("fan_percent", "temperature_c", "power_w", "clock_mhz", "pcie_generation", "pcie_lanes")
    for name, reading in zip(names, (130, -20, 1400, 3000, 6, 16), strict=True):
        low, high = possible_range(name)
        assert low <= reading <= high < 65535 and (low > -1 or name == "temperature_c")
