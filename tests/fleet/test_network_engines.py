"""`gpuproof network` through a real sshd and a real Slurm cluster. Both nodes are this machine, on loopback."""

import json
import shlex

import pytest
from network.local_hosts import GPUPROOF, QUICK_AGENT

OPTIONS = ["--transport", "tcp", "--interface", "lo", "--json", "-o", "run.json"]


def assert_measured_but_one_machine(outcome, record):
    network = json.loads(record.read_text())["network"]
    assert network["is_finished"]
    assert {(flow["src_node"], flow["dst_node"]) for flow in network["flows"]} == {("gpu1", "gpu2"), ("gpu2", "gpu1")}
    assert all(flow["gb_s"] > 0 and flow["wrong_bytes"] == 0 for flow in network["flows"])
    first, second = network["nodes"]
    assert first["identity"] == second["identity"]
    assert outcome.json["verdict"] != "pass"


def test_through_ssh(cli, sshd, tmp_path):
    outcome = cli("network", "--ssh", "gpu[1-2]", sshd, "--command", shlex.join(QUICK_AGENT), *OPTIONS)

    assert_measured_but_one_machine(outcome, tmp_path / "run.json")


@pytest.mark.slurm
def test_through_slurm(cli, cluster, tmp_path, wait_until):
    outcome = cli("network", "--slurm", "gpu[1-2]", "--command", shlex.join(GPUPROOF), *OPTIONS)

    assert_measured_but_one_machine(outcome, tmp_path / "run.json")
    wait_until(lambda: cluster.states() == ["idle", "idle"], "both jobs have ended")
