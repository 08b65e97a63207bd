"""What all commands share: their files, their streams and their exit status."""

import io
import json
import os
import sys
from pathlib import Path

import pytest

from gpuproof.cli.main import main

SIMULATED = ("--simulate", "t4-2gpu")
WRITERS = [
    ("check", *SIMULATED, "--only", "memory", "-o"),
    ("check", *SIMULATED, "--only", "memory", "--html"),
    ("sweep", *SIMULATED, "-o"),
    ("sweep", *SIMULATED, "--html"),
    ("watch", *SIMULATED, "--duration", "10ms", "-o"),
    ("watch", *SIMULATED, "--duration", "10ms", "--html"),
]
READERS = [
    ("analyze", "sweep.csv", "--html"),
    ("export", "sweep.csv", "--as", "sweep", "-o"),
    ("compare", "sweep.csv", "--html"),
    ("compare", "sweep.csv", "--save-baseline"),
]


@pytest.fixture(autouse=True)
def sweep(examples, tmp_path):
    text = (examples / "host-copy-sweep.csv").read_text()
    (tmp_path / "sweep.csv").write_text(text)
    return text


@pytest.mark.parametrize("command", WRITERS + READERS, ids=" ".join)
def test_no_command_replaces_a_file(command, cli):
    Path("mine").write_text("mine")
    assert cli(*command, "mine").status == 2
    assert (Path("mine").read_text(), len(list(Path().iterdir()))) == ("mine", 2)


@pytest.mark.parametrize("command", READERS, ids=" ".join)
def test_not_even_force_replaces_an_input(command, cli, sweep):
    Path("link").symlink_to("sweep.csv")
    assert "one of the files to read" in cli(*command, "link", "--force").err
    assert Path("sweep.csv").read_text() == sweep


def test_a_file_that_appears_during_the_work_is_kept(cli):
    outcome = cli("watch", *SIMULATED, "--html", "out.html", "--", "sh", "-c", "echo mine >out.html")
    assert (outcome.status, Path("out.html").read_text()) == (0, "mine\n")
    assert "out.html already exists" in outcome.err


def test_a_dash_is_never_a_file(cli):
    assert cli("export", "sweep.csv", "--as", "sweep", "-o", "-").out.startswith("time_stats")
    assert cli("analyze", "sweep.csv", "--html", "-").status == 2
    assert not Path("-").exists()


def test_with_standard_error_closed_the_json_stands_alone(cli, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert json.loads(cli("check", *SIMULATED, "--only", "memory", "--json").out)["verdict"] == "pass"


def test_a_crash_does_not_call_the_node_faulty_or_name_its_files(monkeypatch, capsys):
    monkeypatch.setattr("gpuproof.api.analyze.analyze", lambda file, **_: {}[str(file)])
    monkeypatch.setattr(sys, "argv", ["gpuproof", "analyze", "--redact", "rack7"])
    with pytest.raises(SystemExit, match="3"):
        main()
    errors = capsys.readouterr().err
    assert "KeyError" in errors
    assert "rack7" not in errors


@pytest.fixture
def faulty(node_file):
    return ("--simulate", node_file("t4-2gpu", fault=[{"kind": "bad-memory", "gpus": [1]}]), "--only", "memory")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("buffering", [0, -1])
def test_a_full_output_costs_one_line_and_hides_no_failure(cli, monkeypatch, faulty, buffering):
    def into_full(*command):
        with Path("/dev/full").open("wb", buffering) as device, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", io.TextIOWrapper(device, write_through=True))
            outcome = cli(*command)
        assert outcome.err.count("Can't write the output") == 1
        return outcome.status

    assert into_full("check", *faulty, "-o", "bad.json") == 1
    assert Path("bad.html").exists()
    assert into_full("check", *faulty, "-o", "-") == 1
    for command in ("analyze", "compare"):
        assert [into_full(command, "bad.json", *form) for form in ((), ("--json",), ("--markdown",))] == [1, 1, 1]
    assert into_full("check", *SIMULATED, "--only", "links", "-o", "good.json") == 2
    assert into_full("check", *SIMULATED, "--only", "inventory") == 3
    monkeypatch.setenv("_TYPER_COMPLETE_TEST_DISABLE_SHELL_DETECTION", "1")
    assert into_full("--show-completion", "bash") == 2
    assert into_full("place", "good.json", "--for", "offload", "-n", "1") == 2
    assert into_full("export", "good.json", "--as", "prometheus") == 2
    assert [into_full("--version"), into_full("--help"), into_full("check", "-h")] == [2, 2, 2]


@pytest.mark.parametrize("buffering", [0, -1])
def test_a_closed_pipe_leaves_the_status_as_it_is(cli, monkeypatch, faulty, buffering):
    for node, status in ((faulty, 1), ((*SIMULATED, "--only", "memory"), 0)):
        read_end, write_end = os.pipe()
        os.close(read_end)
        with os.fdopen(write_end, "wb", buffering) as pipe, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", io.TextIOWrapper(pipe, write_through=True))
            assert cli("check", *node, "--no-html").status == status


@pytest.mark.parametrize("form", [(), ("--markdown",)])
def test_an_incomplete_card_gives_its_reason_once(cli, form):
    printed = " ".join(cli("check", *SIMULATED, "--only", "inventory", "--no-html", *form).out.split())
    assert printed.count("speed wasn't tested") == 1
    assert "Tests that weren't asked for" in printed
