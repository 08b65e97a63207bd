"""The whole command, with real TCP traffic between rate-limited hosts in network namespaces."""

import json
import shlex
import subprocess
from statistics import median

import pytest
from network import hosts_rig
from network.local_hosts import GPUPROOF

# Low rates take little CPU, so the links set the pace on a loaded machine too.
SHAPE = {"port": 50, "slow_ports": {"h3": 20}, "switches": [{"hosts": ["h1", "h2", "h3", "h4"]}]}


def test_it_reads_the_ports_rates_and_names_the_slow_one(tmp_path):
    if not hosts_rig.is_possible():
        pytest.skip("needs root, ip and tc")
    record = tmp_path / "record.json"
    options = ["--transport", "tcp", "--command", shlex.join(GPUPROOF), "--json", "-o", record]

    command = hosts_rig.command_on(SHAPE, *GPUPROOF, "network", "--ssh", "h[1-4]", *options)
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    assert [(each["id"], each["parts"]) for each in report["findings"]] == [("slow-port", ["h3/rail0"])]
    network = json.loads(record.read_text())["network"]
    slow, sound = [], []
    for flow in network["flows"]:
        (slow if "h3" in (flow["src_node"], flow["dst_node"]) else sound).append(flow["gb_s"] * 8000)
    assert (median(slow), median(sound)) == pytest.approx((20, 50), rel=0.1)
    assert {flow["wrong_bytes"] for flow in network["flows"]} == {0}
    assert len({node["identity"] for node in network["nodes"]}) == 4
    assert network["is_finished"]
