"""`network --kubernetes`, with real traffic between real pods."""

import re

import pytest

pytestmark = pytest.mark.kubernetes


def test_tcp_flows_run_both_ways_between_the_pods_and_a_missing_node_is_named(cli, cluster):
    cluster.set_status("gpu1", {"capacity": {"rdma/ib": "8"}})
    cluster.kubectl("wait", "--for=jsonpath={.status.allocatable.rdma/ib}=8", "node/gpu1")
    cluster.set("gpu1", before=f"grep CapEff /proc/self/status >{cluster.folder}/capabilities")
    options = ["--image", cluster.image, "--command", cluster.folder / "{host}", "--transport", "tcp", "--json"]

    outcome = cli("network", "--kubernetes", "gpu[1-3]", *options)

    cluster.set_status("gpu1", {"capacity": {"rdma/ib": None}})
    flows = outcome.json["network"]["flows"]
    assert {(flow["src"], flow["dst"]) for flow in flows} == {("gpu1/eth0", "gpu2/eth0"), ("gpu2/eth0", "gpu1/eth0")}
    assert all(flow["gb_s"] > 0 for flow in flows)
    assert (outcome.status, outcome.json["network"]["retest"]) == (3, "gpu3")
    assert "no such node" in outcome.out
    only_ipc_lock = f"{1 << 14:016x}"
    assert (cluster.folder / "capabilities").read_text().split() == ["CapEff:", only_ipc_lock]


def test_nodes_whose_pods_never_started_do_not_count_as_responding(cli, cluster):
    outcome = cli("network", "--kubernetes=gpu[1-2]", "--image=localhost:1/absent", "--transport=tcp", "--timeout=3s")
    assert outcome.status == 3
    assert re.search(r"Nodes respond +0 +2", outcome.out)
