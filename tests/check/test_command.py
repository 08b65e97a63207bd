"""`check`, `sweep` and `analyze`, as users call them."""

import csv
import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpuproof
from gpuproof.node.protocol import NodeFault
from gpuproof.probes import steps

LINKS = ("check", "--only", "links", "--simulate")
KEYS = {"verdict", "simulated", "findings", "not_checked", "groups", "transfers", "collectives", "telemetry"}


def test_a_check_writes_its_record_and_page_and_analyze_repeats_it(cli):
    checked = cli("check", "--simulate", "faulty-8gpu", "--json")
    page, record = sorted(Path().iterdir())
    assert (checked.status, page.suffix, record.suffix) == (1, ".html", ".json")
    assert checked.json.keys() >= KEYS
    again = cli("analyze", record, "--json").json
    assert again["simulated"] is True
    assert [again[key] for key in KEYS] == [checked.json[key] for key in KEYS]


@pytest.mark.parametrize("node", ["pcie-8gpu", "faulty-8gpu", "consumer-4gpu"])
def test_the_card_starts_with_the_verdict_and_fits_80_plain_columns(cli, node):
    lines = cli("check", "--simulate", node, "--quick", "--no-html").out.splitlines()
    assert lines[0].startswith("FAIL" if node.startswith("faulty") else "PASS")
    assert any(line.startswith("SIMULATED") for line in lines[1:4])
    assert "Not checked" in lines
    assert not any("(measured)" in line for line in lines)
    assert all(len(line) <= 80 and line == line.rstrip() and "\x1b" not in line for line in lines)


def test_a_wide_matrix_goes_on_in_a_second_block(cli, node_file):
    lines = cli(*LINKS, node_file(gpus=16), "--no-html", "--verbose").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert ["12", "13", "14", "15", "CPU"] in [line.split() for line in lines]


def test_a_model_name_is_neither_markup_nor_a_control_code(cli, node_file):
    assert "[red]x[/red]?[2J" in cli(*LINKS, node_file(gpu="[red]x[/red]\x1b[2J"), "--no-html").out


def test_no_file_is_overwritten_without_force(cli):
    Path("mine.json").write_text("mine")
    Path("new.html").write_text("mine")
    refused = cli(*LINKS, "t4-2gpu", "-o", "mine.json")
    assert (refused.status, "--force" in refused.err) == (2, True)
    assert cli(*LINKS, "t4-2gpu", "-o", "new.json").status == 0
    assert Path("mine.json").read_text() == Path("new.html").read_text() == "mine"
    assert cli(*LINKS, "t4-2gpu", "-o", "mine.json", "--force").status == 0
    assert json.loads(Path("mine.json").read_text())["simulated"] is True


def test_the_record_can_go_to_standard_output(cli):
    outcome = cli(*LINKS, "t4-2gpu", "-o", "-")
    assert (outcome.json["format"], "PASS" in outcome.err, list(Path().iterdir())) == ("gpuproof-record", True, [])


def test_strict_makes_a_warning_exit_1(cli, node_file):
    older_host = node_file(pcie_generation=4)
    assert (cli(*LINKS, older_host).status, cli(*LINKS, older_host, "--strict").status) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--only", "link"], "'link' is not a step"),
        (["--gpus", "2"], "GPU 2 can't be found"),
        (["--gpus", "a"], "not a GPU index"),
        (["--soak", "soon"], "not a duration"),
        (["--quick", "--soak", "1m"], "--quick leaves out"),
        (["--json", "--markdown"], "Choose one"),
        (["-o", "nowhere/r.json"], "no folder"),
        (["--simulate", "t5"], "t4-2gpu"),
    ],
)
def test_wrong_usage_exits_2_with_the_cause_and_leaves_nothing(cli, arguments, cause):
    outcome = cli("check", "--simulate", "t4-2gpu", *arguments)
    assert (outcome.status, outcome.out, list(Path().iterdir())) == (2, "", [])
    assert cause in outcome.err


def test_without_a_gpu_nothing_is_simulated_in_its_place(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    outcome = cli("check", "--json")
    assert (outcome.status, outcome.json["verdict"], outcome.json["simulated"]) == (3, "incomplete", False)
    assert (len(outcome.err.splitlines()), list(Path().iterdir())) == (1, [])


def test_without_a_gpu_a_record_that_was_asked_for_gives_the_cause(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    outcome = cli("check", "-o", "-")
    Path("r.json").write_text(outcome.out)
    again = cli("analyze", "r.json", "--json")
    assert (outcome.status, again.status) == (3, 3)
    assert again.json["not_checked"][0].endswith(outcome.err.removeprefix("gpuproof: ").strip())


@pytest.mark.parametrize("obstacle", ["no GPU", "busy GPUs", "Ctrl-C"])
def test_a_retest_that_measures_nothing_keeps_a_failing_record(cli, node_file, monkeypatch, obstacle):
    check = ("check", "--only", "memory", "--no-html", "-o", "r.json", "--force")
    assert cli(*check, "--simulate", node_file(fault=[{"kind": "bad-memory", "gpus": [1]}])).status == 1
    evidence = Path("r.json").read_text()
    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setitem(steps.PROBES, "memory", lambda run: signal.raise_signal(signal.SIGINT))
        node = () if obstacle == "no GPU" else ("--simulate", node_file(busy=obstacle == "busy GPUs"))
        retest = cli(*check, *node)
    assert (retest.status, Path("r.json").read_text()) == (3, evidence)
    assert "was kept" in " ".join((retest.out + retest.err).split())
    assert (cli(*check, "--simulate", node_file()).status, cli("analyze", "r.json").status) == (0, 0)


def test_a_retest_that_cant_start_leaves_no_earlier_pass_standing(cli, node_file):
    check = ("check", "--only", "memory", "-o", "r.json", "--force")
    assert [cli(*check, "--simulate", node_file(busy=busy)).status for busy in (False, True)] == [0, 3]
    assert cli("analyze", "r.json").status == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_check_keeps_what_it_measured_and_doesnt_pass(cli, monkeypatch, number):
    monkeypatch.setitem(steps.PROBES, "memory", lambda run: signal.raise_signal(number))
    outcome = cli("check", "--simulate", "t4-2gpu", "-o", "r.json", "--json")
    for result in (outcome, cli("analyze", "r.json", "--json")):
        assert (result.status, result.json["verdict"]) == (3, "incomplete")
        assert result.json["transfers"]


def test_every_record_saved_before_the_last_is_incomplete(cli, monkeypatch):
    saved = []
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda draft, target: (saved.append(draft.read_text()), replace(draft, target))
    )
    cli("check", "--simulate", "t4-2gpu", "--quick", "--no-html")
    statuses = []
    for text in saved:
        Path("then.json").write_text(text)
        statuses.append(cli("analyze", "then.json", "--json").status)
    assert len(statuses) > 4
    assert statuses == [3] * (len(statuses) - 1) + [0]


def test_a_disk_that_fills_keeps_the_last_record_and_the_report(cli, monkeypatch):
    room = iter(range(3))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    outcome = cli(*LINKS, "t4-2gpu", "-o", "r.json", "--json")
    assert (outcome.status, "No space left" in outcome.json["not_checked"][0]) == (3, True)
    kept = cli("analyze", "r.json", "--json").json
    assert kept["verdict"] == "incomplete"
    assert 0 < len(kept["transfers"]) < len(outcome.json["transfers"])


def test_a_reader_that_has_gone_changes_neither_status_nor_files(tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "gpuproof", *LINKS, "t4-2gpu", "-o", "r.json"]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(write_end)
    assert (done.returncode, (tmp_path / "r.html").exists()) == (0, True), done.stderr


def test_a_sweep_has_the_columns_and_units_of_the_example(cli, examples):
    assert cli("sweep", "--simulate", "pcie-8gpu", "-o", "s.csv").status == 0
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert list(rows[0])[:9] == (examples / "host-copy-sweep.csv").read_text().splitlines()[0].strip("| ").split(",")
    assert {(int(row["data_size"]), row["direction"], row["memory"]) for row in rows} == {
        (1024 << doublings, direction, memory)
        for doublings in range(25)
        for direction in ("h2d", "d2h")
        for memory in ("pinned", "pageable")
    }
    assert max(float(row["bandwidth_gbps"]) for row in rows) * 2**30 / 1e9 == pytest.approx(57.9, rel=0.02)
    assert cli("analyze", "s.csv", "--json").json["simulated"] is True


def test_the_file_of_a_sweep_that_was_stopped_never_passes(tmp_path):
    def stop_half_way(_step, activity, _share):
        if activity.startswith("pageable"):
            raise KeyboardInterrupt

    with pytest.raises(gpuproof.Interrupted):
        gpuproof.sweep(simulate="pcie-8gpu", output=tmp_path / "s.csv", progress=stop_half_way)
    assert gpuproof.analyze(tmp_path / "s.csv").verdict == "incomplete"


@pytest.mark.parametrize(("faults", "verdict"), [([], "pass"), ([{"kind": "narrow-link", "gpus": [0]}], "incomplete")])
def test_a_sweeps_file_keeps_a_problem_that_its_columns_cant_show(cli, node_file, faults, verdict):
    cli("sweep", "--simulate", node_file("pcie-8gpu", fault=faults), "--max-size", "1GiB", "-o", "s.csv")
    assert cli("analyze", "s.csv", "--json").json["verdict"] == verdict


@pytest.mark.parametrize(("size", "sizes_bytes"), [("1KiB", {1024}), ("3KiB", {1024, 2048})])
def test_a_sweep_may_end_at_its_smallest_sizes(cli, size, sizes_bytes):
    result = cli("sweep", "--simulate", "t4-2gpu", "--max-size", size, "--json").json
    assert {transfer["size_bytes"] for transfer in result["transfers"]} == sizes_bytes


def test_a_sweep_stops_where_memory_does_and_says_so(cli, node_file):
    result = cli("sweep", "--simulate", node_file(memory_gib=3.0), "--json").json
    assert max(transfer["size_bytes"] for transfer in result["transfers"]) == 2**31
    assert any("too little memory is free" in text for text in result["not_checked"])


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("pcie-8gpu-precheck.json", ["53.1", "38.9", "212.2", "91.0", "312.2", "339.0", "78.7", "4.77 kW", "36.7"]),
        ("host-copy-sweep.csv", ["29.0", "20.5", "18.9 us", "21.4 us"]),
        ("t4-training-telemetry.csv", ["82", "77", "56.4", "44.3", "6.61", "5.23"]),
    ],
)
def test_the_examples_pass_with_their_published_figures(cli, examples, name, figures):
    card = " ".join(cli("analyze", examples / name, "--verbose").out.split())
    assert card.startswith("PASS")
    assert [figure for figure in figures if figure not in card] == []


def test_a_driver_that_hangs_as_it_starts_fails_the_node(cli, monkeypatch):
    def hang(_):
        raise NodeFault("hang", [], "The driver didn't answer.")

    monkeypatch.setattr("gpuproof.api.check.open_node", hang)
    # Without the step `host`, which would time the real disk.
    assert cli("check", "--only", "memory", "-o", "r.json").status == 1
    assert [finding["id"] for finding in cli("analyze", "r.json", "--json").json["findings"]] == ["hang"]


@pytest.mark.parametrize(("options", "times"), [([], 1), (["--verbose"], 2), (["--verbose", "--markdown"], 2)])
def test_a_report_that_is_longer_than_a_screen_ends_with_its_verdict(cli, examples, options, times):
    printed = cli("analyze", examples / "pcie-8gpu-precheck.json", *options).out
    assert printed.count("This input shows no fault.") == times
    assert ("PASS" in printed.splitlines()[-1]) == (times == 2)


@pytest.mark.parametrize(
    "command",
    [
        ("check", "--simulate", "t4-2gpu", "-o"),
        ("sweep", "--simulate", "t4-2gpu", "-o"),
        ("watch", "--simulate", "t4-2gpu", "--duration", "10ms", "-o"),
        ("compare", ".", "--save-baseline"),
    ],
    ids=lambda command: command[0],
)
def test_the_page_never_replaces_the_commands_other_file(cli, command):
    outcome = cli(*command, "same", "--html", "./same")
    assert (outcome.status, "the same file" in outcome.err, list(Path().iterdir())) == (2, True, [])
