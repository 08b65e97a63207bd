"""What must hold for a file of every format. Each file in `samples` takes part."""

import contextlib
import gzip
import random
import re
from pathlib import Path

import pytest

from gpuproof.analysis.assessment import judge
from gpuproof.errors import InputError
from gpuproof.readers import jobs, kernel
from gpuproof.readers.files import read_files
from gpuproof.readers.formats import FORMATS
from gpuproof.record.inventory import Host
from gpuproof.report.json import render_json

ROOT = Path(__file__).parents[2]
FILES = sorted([*(ROOT / "tests/readers/samples").iterdir(), *(ROOT / "examples").glob("*.[cj]s*")])
TEXT_FILES = [path for path in FILES if path.suffix not in (".json", ".xml")]
BENCHMARKS = (
    "nvbandwidth",
    "p2p",
    "bandwidth_test",
    "nccl",
    "gpu_burn",
    "topo",
    "rocm_bandwidth",
    "transferbench",
    "perftest",
    "ibstat",
)
TRIALS = 21
ERRORS = (
    "baseboard 0: voltage regulator 3 FAILED, over temperature",
    "| Memory | Fail - GPU: 3 |",
    "Traceback (most recent call last):",
    "Segmentation fault (core dumped)",
    "CUDA error: an illegal memory access was encountered",
    "rack7:12:13 [0] transport/net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer with status 12",
)

VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "title": lambda text: "Results from the second rack\n\n" + text,
    "prompt": lambda text: f"me@rack7:~$ cat out.txt\n{text}",
    "mail": lambda text: re.sub("(?m)^", "> > ", text),
    "markdown": lambda text: f"Is this normal?\n```text\n{text}\n```\n",
    "web page": lambda text: f"<pre>{text}</pre>",
    "cat -n": lambda text: numbered(text, "{:6}\t{}"),
    "code viewer": lambda text: numbered(text, "{:3} | {}"),
    "grep -n": lambda text: numbered(text, "{}:{}"),
    "colour": lambda text: re.sub("(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", text),
    "no-break spaces": lambda text: text.replace("  ", " \xa0"),
}
PREFIXES = {
    "journalctl": "Jan 06 10:00:00 rack7 job.sh[4211]: ",
    "journalctl --no-hostname": "Jan  6 10:00:00.123456 job.sh[4211]: ",
    "journalctl -o short-iso": "2025-01-06T10:00:00+0000 rack7 job.sh[4211]: ",
    "journalctl -o short-full": "Mon 2025-01-06 10:00:00 UTC rack7 job.sh[4211]: ",
    "journalctl -o short-monotonic": "[  812.123456] rack7 job.sh[4211]: ",
    "ray": "\x1b[36m(RayTrainWorker pid=4211)\x1b[0m ",
    "ray, remote": "(pid=4211, ip=10.0.0.7) ",
    "compose": "trainer-1  | ",
    "compose --timestamps": "trainer_1  | 2025-01-06T10:00:00.123456789Z ",
}
LOGS = {name for name, _, _ in (*kernel.FORMATS, *jobs.FORMATS)}


def found(record):
    return sorted((each.origin.line, each.count) for each in (*record.xids, *record.events))


def numbered(text, form):
    return "".join(form.format(*pair) for pair in enumerate(text.splitlines(keepends=True), start=1))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def content(record):
    """The record without the places of its figures, or the note of text that wasn't read."""
    record.omissions = [omission for omission in record.omissions if not omission.text.startswith("Other text")]
    return re.sub(r'"origin":\{[^}]*\}|"file":"[^"]*"', "", record.model_dump_json())


def read_or_refuse(read, text):
    with contextlib.suppress(InputError):
        record = read(text)
        render_json(judge(record))
        return record
    return None


def test_every_format_has_a_sample_that_no_other_reader_claims():
    formats = [[source.format for source in read_files([path]).sources] for path in FILES]
    assert {name for names in formats for name in names} == set(FORMATS)
    assert {len(names) for names in formats} == {1}


@each(FILES)
def test_pasting_changes_nothing(read, path):
    text = path.read_text()
    expected = content(read(text))
    assert [name for name, vary in VARIANTS.items() if content(read(vary(text))) != expected] == []


@each([path for path in FILES if path.stem in BENCHMARKS and path.suffix == ".txt"])
@pytest.mark.parametrize(
    "prefix", ["# ", "// ", " 0: ", "&gt; ", "2025-01-06T10:00:00.123456Z ", "[2025-01-06 10:00:00] ", "[pod/a/b] "]
)
def test_a_prefix_on_each_line_of_a_benchmark_changes_nothing(read, path, prefix):
    text = path.read_text()
    assert content(read(re.sub("(?m)^(?=.)", prefix, text))) == content(read(text))


@each(FILES)
def test_the_prefixes_of_journalctl_ray_and_compose_change_nothing(read, path):
    def figures(record):
        record.host.name = None
        # A run of perftest takes the host's name for one of its ends.
        for test in record.rdma_tests:
            test.local.host, record.network.flows[0].src_node, record.network.nodes = None, None, []
        return content(record), [gpu.origin for gpu in record.gpus]

    text = path.read_text()
    record = read(text)
    if record.sources[0].format in LOGS:
        # These take times and hosts from a prefix, and a journal holds a kernel's lines under a prefix of its own.
        prefixed = [read(re.sub("(?m)^(?=.)", PREFIXES[name], text)) for name in ("ray", "compose")]
        assert [found(each) for each in prefixed] == [found(record)] * 2
    else:
        expected = figures(record)
        prefixed = {name: read(re.sub(r"(?m)^(?=.|\n)", prefix, text)) for name, prefix in PREFIXES.items()}
        assert [name for name, each in prefixed.items() if figures(each) != expected] == []


@each([path for path in FILES if path.parent.name == "samples" and path.suffix == ".txt"])
def test_decimal_commas_give_the_same_figures_or_a_gap(read, path):
    def figures(record):
        return content(record.model_copy(update={"host": Host(), "omissions": []}))

    text = path.read_text()
    record = read_or_refuse(read, re.sub(r"(?<=\s)(\d+)\.(\d+)(?=[\s%])", r"\1,\2", text))
    assert figures(record) == figures(read(text)) or any(omission.blocks_pass for omission in record.omissions)


# The job's log already tells of a crash, and a further traceback is taken for a part of it.
@each([path for path in FILES if path.name != "job-log.txt"])
@pytest.mark.parametrize("prompt", ["", "me@rack7:~$ boardcheck --all\n"])
def test_an_error_anywhere_blocks_a_pass(read, path, prompt):
    def objections(record):
        judgement = judge(record)
        alarms = {finding.summary for finding in judgement.findings if finding.severity != "info"}
        return alarms | {each.text for each in judgement.omitted if each.blocks_pass}

    lines, choice = path.read_text().splitlines(keepends=True), random.Random(path.name)
    sound = objections(read("".join(lines)))
    for error in ERRORS:
        place = choice.choice([len(lines), choice.randrange(len(lines))])
        text = "".join([*lines[:place], prompt, error, "\n", *lines[place:]])
        record = read_or_refuse(read, text)
        assert record is None or objections(record) - sound, (place, error)


@each(TEXT_FILES)
@pytest.mark.parametrize("change", [str.upper, str.lower])
def test_letter_case_changes_nothing(read, path, change):
    text = re.sub(r"(?m)^\$ .*\n", "", path.read_text())
    assert content(read(change(text))).lower() == content(read(text)).lower()


@each(FILES)
def test_a_cut_file_gives_a_refusal_or_figures_that_the_whole_one_has(read, path):
    def rates(record):
        return [flow.gb_s for transfer in record.transfers for flow in transfer.flows if flow.gb_s is not None]

    text, choice = path.read_text(), random.Random(path.name)
    whole = rates(read(text))
    for end in choice.sample(range(len(text)), TRIALS):
        if (record := read_or_refuse(read, text[:end])) and "rocm" not in path.name:
            assert all(any(abs(rate - known) < 0.1 for known in whole) for rate in rates(record)), text[:end]


@each(FILES)
def test_shuffled_lost_and_damaged_lines_give_a_result_or_a_refusal(read, path):
    lines, choice = path.read_text().splitlines(keepends=True), random.Random(path.name)
    for _ in range(TRIALS // 3):
        start = choice.randrange(len(lines))
        words = re.split(r"(\W+)", "".join(lines))
        for place in choice.choices(range(len(words)), k=3):
            words[place] = choice.choice(["", "0", "-1", "9" * 30, "1e999", "nan", "N/A", "\n", "\u0663"])
        for changed in (choice.sample(lines, len(lines)), lines[start:] + lines[:start][: start // 2], words):
            record = read_or_refuse(read, "".join(changed))
            assert record is None or record.sources
