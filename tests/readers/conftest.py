from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuproof.analysis.assessment import judge
from gpuproof.readers.files import read_files


@pytest.fixture(scope="session")
def sample():
    return lambda name: (Path(__file__).parent / "samples" / name).read_text()


@pytest.fixture
def read(tmp_path):
    """The record that files with these contents give."""

    def read_contents(*contents, **options):
        paths = [tmp_path / f"file{number}.txt" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_files(paths, **options)

    return read_contents


@pytest.fixture(scope="session")
def copies():
    """Each transfer as its method, its flows as (source, destination, rate), and its total if it has one."""

    def describe(transfer):
        total = () if transfer.total_gb_s is None else (transfer.total_gb_s,)
        return transfer.method, *((flow.src, flow.dst, flow.gb_s) for flow in transfer.flows), *total

    return lambda record: [describe(transfer) for transfer in record.transfers]


@pytest.fixture(scope="session")
def blockers():
    return lambda record: " ".join(omission.text for omission in record.omissions if omission.blocks_pass)


@pytest.fixture
def analyze(cli, tmp_path):
    def analyze_texts(*texts):
        paths = [tmp_path / f"input{number}.txt" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        result = cli("analyze", *paths, "--json").json
        faults = [(each["id"], each["gpus"]) for each in result["findings"] if each["severity"] != "info"]
        return result["verdict"], faults

    return analyze_texts


@pytest.fixture
def judged(tmp_path):
    """The judgement of a folder of these files, or of one text. Its `faults` are the blamed parts, by finding id."""

    def judge_folder(files=None, text=None):
        folder = tmp_path / "input"
        for name, content in (files or {"output.txt": text}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        judgement = judge(read_files([folder]))
        faults = defaultdict(list)
        for finding in judgement.findings:
            if finding.severity != "info":
                faults[finding.id] += finding.parts
        names = ("verdict", "record", "findings", "not_checked", "examined")
        return SimpleNamespace(faults=dict(faults), **{name: getattr(judgement, name) for name in names})

    return judge_folder
