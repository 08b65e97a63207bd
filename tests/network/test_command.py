"""`gpuproof network` and `check_network`: options, the saved record, and being stopped."""

import json
import signal
import subprocess
from itertools import count

import pytest
from network.local_hosts import GPUPROOF, GREET, LocalHosts, wait_until

import gpuproof
from gpuproof.api import network as api
from gpuproof.api.record_file import RecordFile

OVER_LOOPBACK = ["--transport", "tcp", "--interface", "lo"]
CLUSTER = 'gpu = "NVIDIA H100 80GB HBM3"\ngpus = 2\nnodes = 6\nrails = 2\nport_gbit_s = 400\nnoise = 0.01\nseed = 1\n'
SLOW_PORT = '[[fault]]\nkind = "slow-port"\nparts = ["node3/mlx5_1"]\nfactor = 0.3\n'


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    return LocalHosts(tmp_path, monkeypatch)


@pytest.fixture
def sound(tmp_path):
    (tmp_path / "sound.toml").write_text(CLUSTER)
    return tmp_path / "sound.toml"


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "faulty.toml").write_text(CLUSTER + SLOW_PORT)
    return tmp_path / "faulty.toml"


def network_in(record):
    return json.loads(record.read_text())["network"] if record.exists() else {}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the nodes with one of"),
        (["--ssh", "a,b", "--simulate", "x"], "Name the nodes with one of"),
        (["--ssh", "a"], "from 2 to 2,048 nodes"),
        (["--ssh", "n[1-2049]"], "from 2 to 2,048 nodes"),
        (["--ssh", ""], "names no host"),
        (["--ssh", "a,b", "--transport", "udp"], "--transport"),
        (["--ssh", "a,b", "--transport", "tcp", "--gpus", "0"], "--gpus has no effect"),
        (["--ssh", "a,b", "--command", ""], "--command is empty"),
        (["--ssh", "a,b", "--interface", ""], "--interface is empty"),
        (["--ssh", "a,b", "--timeout", "soon"], "not a duration"),
        (["--ssh", "a,b", "-o", "-", "--json"], "Choose one"),
        (["--ssh", "a,b", "-o", "no/folder.json"], "there is no folder"),
        (["--simulate", "x", "--transport", "tcp"], "for real nodes"),
        (["--simulate", "nonesuch"], "nonesuch"),
    ],
)
def test_wrong_usage_starts_nothing_and_leaves_nothing(cli, hosts, tmp_path, arguments, words):
    hosts.add("a", "b", before=f"touch {tmp_path}/started")

    outcome = cli("network", *arguments)

    assert outcome.status == 2 and words in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["hosts"]


def test_a_saved_record_is_judged_as_the_run_was(cli, faulty):
    live = cli("network", "--simulate", faulty, "--json", "-o", "run.json")
    saved = cli("analyze", "run.json", "--json")

    assert [(each["id"], each["parts"]) for each in live.json["findings"]] == [("slow-port", ["node3/mlx5_1"])]
    assert (saved.status, saved.json["findings"]) == (live.status, live.json["findings"])
    assert live.json["simulated"] and saved.json["simulated"]
    assert "already exists" in cli("network", "--simulate", faulty, "-o", "run.json").err


def test_the_record_goes_to_a_new_file_or_to_standard_output(cli, sound, tmp_path):
    assert cli("network", "--simulate", sound, "-o", "-").json["network"]["is_finished"]
    assert list(tmp_path.glob("*.json")) == []

    outcome = cli("network", "--simulate", sound)

    (record,) = tmp_path.glob("gpuproof-network-*.json")
    assert outcome.status == 0 and f"Record: {record.name}" in outcome.err


def test_only_the_chosen_gpus_carry_flows(sound):
    network = gpuproof.check_network(simulate=sound, gpus=1).record.network

    assert {flow.src_port for flow in network.flows} == {"mlx5_1"}
    assert network.nodes[0].gpus_not_chosen == [0]
    with pytest.raises(gpuproof.InputError, match="no GPU 2"):
        gpuproof.check_network(simulate=sound, gpus=2)


def test_each_round_is_saved_and_an_interrupt_is_never_a_pass(sound, tmp_path):
    record, saved_rounds = tmp_path / "run.json", []

    def progress(step, activity, share):
        saved_rounds.append(len(network_in(record)["rounds"]))
        if len(saved_rounds) == 2:
            raise KeyboardInterrupt

    with pytest.raises(gpuproof.Interrupted) as stopped:
        gpuproof.check_network(simulate=sound, output=record, progress=progress)

    assert saved_rounds == [1, 2]
    assert stopped.value.assessment.verdict == gpuproof.analyze(record).verdict == "incomplete"


def test_a_record_that_is_slow_to_write_is_saved_less_often_but_at_the_end(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "process_time", count(step=100).__next__)
    saves, save = [], RecordFile.save
    monkeypatch.setattr(RecordFile, "save", lambda file: saves.append(save(file)))

    gpuproof.check_network(simulate=sound, all_pairs=True, output=tmp_path / "run.json")

    network = network_in(tmp_path / "run.json")
    assert len(saves) == 2 < len(network["rounds"]) and network["is_finished"]


def test_a_failing_record_gives_way_only_to_a_run_with_flows(cli, hosts, sound, faulty, tmp_path):
    assert cli("network", "--simulate", faulty, "-o", "run.json").status == 1
    failing = (tmp_path / "run.json").read_text()

    assert cli("network", "--ssh", "gone[1-2]", "-o", "run.json", "--force").status == 3
    assert (tmp_path / "run.json").read_text() == failing

    assert cli("network", "--simulate", sound, "-o", "run.json", "--force").status == 0
    assert cli("analyze", "run.json").status == 0


def test_the_others_finish_without_an_unreachable_node(cli, hosts, tmp_path):
    hosts.add("a", "b")

    outcome = cli("network", "--ssh", "a,b,gone", *OVER_LOOPBACK, "--json", "-o", "run.json")

    network = network_in(tmp_path / "run.json")
    assert outcome.json["verdict"] != "pass" and "unreachable" in outcome.out
    assert network["is_finished"] and {flow["src_node"] for flow in network["flows"]} == {"a", "b"}
    assert hosts.running() == []


def test_a_run_that_uses_up_its_time_is_incomplete(cli, hosts):
    hosts.add("a", "b", before=f"{GREET}; exec cat >/dev/null")

    outcome = cli("network", "--ssh", "a,b", *OVER_LOOPBACK, "--timeout", "1s", "--json")

    assert outcome.status == 3 and "--timeout" in outcome.out
    assert hosts.running() == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_keeps_its_rounds_and_leaves_no_agent(hosts, tmp_path, stop):
    hosts.add("a")
    # Its partner then waits for it, with an open port.
    hosts.add("b", mishap="connect:HANG:2")
    record = tmp_path / "run.json"
    command = [*GPUPROOF, "network", "--ssh", "a,b", *OVER_LOOPBACK, "--json", "-o", record]

    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        wait_until(lambda: network_in(record).get("rounds"), "a round is saved")
        run.send_signal(stop)
        report, _ = run.communicate(timeout=60)

    if stop == signal.SIGINT:
        assert (run.returncode, json.loads(report)["verdict"], hosts.running()) == (3, "incomplete", [])
    wait_until(lambda: not hosts.running(), "the agents have ended")
    saved = gpuproof.analyze(record)
    assert saved.verdict == "incomplete" and len(saved.record.network.flows) == 2
