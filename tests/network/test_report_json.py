import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from network.reported import built_in, described, imported

from gpuproof.api.assessment import assess
from gpuproof.hostlist import expand
from gpuproof.record.network import Network, NetworkFlow
from gpuproof.record.record import Record

SCHEMA = Path(__file__).parents[2] / "docs" / "schemas" / "output.schema.json"


def figures_of(assessment):
    return json.loads(assessment.to_json())["network"]


def test_a_healthy_cluster_has_its_flows_and_nothing_to_retest():
    assessment = built_in("healthy-16")
    figures, network = figures_of(assessment), assessment.record.network
    assert figures["nodes"] == [f"node{number}" for number in range(1, 17)]
    assert (figures["rounds"], figures["retest"], figures["oversubscription"]) == (len(network.rounds), None, None)
    assert len(figures["flows"]) == len(network.flows)
    flow, first = network.flows[0], figures["flows"][0]
    assert (first["round"], first["gb_s"], first["failure"]) == (1, flow.gb_s, None)
    assert (first["src"], first["dst"]) == (f"{flow.src_node}/{flow.src_port}", f"{flow.dst_node}/{flow.dst_port}")
    assert figures["all_reduce"]["bus_gb_s"] == pytest.approx(8 * 48, rel=0.03)
    assert 0 < figures["tested_pairs"] <= figures["possible_pairs"] == 120


def test_each_group_has_its_uplink():
    assessment = built_in("oversubscribed-32")
    figures, groups = figures_of(assessment), assessment.network.groups
    assert len(groups) == 4
    assert figures["groups"] == [group.nodes for group in groups]
    assert figures["uplinks"] == [
        {"gb_s": each.uplink_gb_s, "oversubscription": each.oversubscription} for each in groups
    ]
    assert figures["oversubscription"] == pytest.approx(2, rel=0.15)


def test_a_flow_that_hung_has_no_rate():
    figures = figures_of(described(nodes=8, rails=2, fault=[{"kind": "hung-node", "parts": ["node7"]}]))
    assert figures["retest"] == "node7"
    assert "node7" not in expand(figures["retest_partners"])
    assert {(flow["gb_s"], flow["failure"]) for flow in figures["flows"] if "node7/" in flow["src"]} == {(None, "hang")}


def test_what_another_tool_does_not_say_is_null():
    figures = figures_of(imported(["a1", "a2", "a3", "a4"], slow=["a3"]))
    assert (figures["rounds"], figures["transport"], figures["all_reduce"]) == (None, None, None)
    assert figures["retest"] == "a3"
    assert [figures["flows"][0][key] for key in ("round", "src", "dst", "gb_s")] == [None, "a1", "a2", 48]
    unnamed = figures_of(assess(Record(network=Network(flows=[NetworkFlow(gb_s=48)]))))
    assert [unnamed["flows"][0][key] for key in ("src", "dst")] == [None, None]
    assert (unnamed["tested_pairs"], unnamed["possible_pairs"]) == (None, None)


@pytest.mark.parametrize("network", [None, Network()])
def test_without_figures_it_is_null(network):
    assert figures_of(assess(Record(network=network))) is None


def test_it_follows_the_schema():
    assessment = described(nodes=4, rails=1, fault=[{"kind": "hung-node", "parts": ["node2"]}])
    Draft202012Validator(json.loads(SCHEMA.read_text())).validate(json.loads(assessment.to_json()))
