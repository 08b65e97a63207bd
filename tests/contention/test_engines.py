"""No figure depends on what a GPU does with copies that need the same copy engine."""

import numpy as np
import pytest
from discovery import score
from random_nodes import random_node

from gpuproof.analysis.sharing import shared_links
from gpuproof.api.check import check
from gpuproof.api.predict import predict
from gpuproof.contention.engines import assign_issuers
from gpuproof.node.simulated.traffic import Traffic

EITHER_END = {(src, dst): [dst, src] for src in range(4) for dst in range(4) if src != dst}
NODES = {
    "PCIe": {"base": "pcie-8gpu"},
    "NVLink": {"gpu": "NVIDIA H100 80GB HBM3"},
    "staged": {"peer_access": False},
    "partly staged": {"no_peer_access": [[0, 1], [1, 0]]},
    "one-way access": {"no_peer_access": [[0, 1]]},
    "two GPUs with one-way access": {"gpus": 2, "no_peer_access": [[0, 1]]},
}


def test_a_copy_is_read_unless_its_destination_is_busy():
    assert assign_issuers([(0, 1), (1, 2), (2, 0)], EITHER_END) == {(0, 1): 1, (1, 2): 2, (2, 0): 0}
    assert assign_issuers([(1, 0), (2, 0)], EITHER_END) == {(1, 0): 0, (2, 0): 2}
    assert assign_issuers([(1, 0), ("host", 0)], EITHER_END) == {(1, 0): 1, ("host", 0): None}


def test_a_copy_moves_to_its_other_end_to_make_room():
    assert assign_issuers([(1, 0), (2, 0), (2, "host")], EITHER_END) == {(1, 0): 1, (2, 0): 0, (2, "host"): None}


def test_a_copy_that_finds_no_free_engine_is_left_out():
    assert list(assign_issuers([(1, 0), ("host", 0), (1, "host")], EITHER_END)) == [("host", 0), (1, "host")]
    assert list(assign_issuers([(0, 1), (0, 2), (3, 1), (1, 0)], {})) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("behaviour", ["take-turns", "drain"])
def test_a_random_node_meets_the_targets(behaviour, tmp_path):
    node = random_node(504, 8)
    node.table["copy_engines"] = behaviour
    result = score(node, tmp_path)
    assert result.verdict == "pass" and result.links_reported and not result.links_invented
    assert np.quantile(result.errors, 0.95) < 0.01 and result.copy_time_s <= 6


@pytest.mark.parametrize("keys", NODES.values(), ids=NODES)
def test_every_figure_is_the_same_however_the_engines_behave(node_file, keys):
    shared, *others = (
        check(simulate=node_file(copy_engines=behaviour, **keys), only=["links"])
        for behaviour in ("share", "take-turns", "drain")
    )
    assert shared.verdict == "pass" and shared.record.sharing.validation.sets > 1
    for other in others:
        assert (other.record.transfers, other.record.sharing) == (shared.record.transfers, shared.record.sharing)
        assert other.findings == shared.findings


@pytest.mark.parametrize("write_time_factor", [0.85, 1.15])
def test_writes_that_differ_from_reads_stay_out_of_the_search(checked, monkeypatch, write_time_factor):
    end_times_s = Traffic.end_times_s

    def with_other_writes(traffic, copies):
        factors = [write_time_factor if copy.issuer == copy.src and copy.dst != "host" else 1 for copy in copies]
        return [ends_s * factor for ends_s, factor in zip(end_times_s(traffic, copies), factors, strict=True)]

    monkeypatch.setattr(Traffic, "end_times_s", with_other_writes)
    reads = {"each_gpu": True, "carries": "peer", "flow_gb_s": 45.0}
    assessment = checked(6, reads, {"gpus": [1, 4], "carries": "peer", "in_gb_s": 70.0}, copy_engines="take-turns")
    searched = [flow for each in assessment.record.transfers if each.purpose == "discovery" for flow in each.flows]
    assert all(flow.issuer == flow.dst for flow in searched if flow.is_peer)
    assert [link.gpus for link in shared_links(assessment.record, assessment.links)] == [[1, 4]]
    flows = predict(assessment, copies=["0:3", "2:3"], size="4GiB").flows
    assert [flow.gb_s for flow in flows] == pytest.approx([57 / 2] * 2, rel=0.02)


def test_copies_that_must_share_an_engine_get_a_range_and_no_claim_of_accuracy(checked):
    slow_peers = {"each_gpu": True, "carries": "peer", "flow_gb_s": 40.0}
    prediction = predict(checked(4, slow_peers), copies=["1:0", "host:0", "1:host", "2:3"], size="4GiB")
    assert not any("wasn't fitted to" in note for note in prediction.notes)
    low_gb_s, high_gb_s = prediction.flows[0].range_gb_s
    assert (prediction.flows[0].gb_s, high_gb_s) == pytest.approx((low_gb_s, 28), rel=0.02)
    assert low_gb_s < 1 / (1 / 40 + 1 / 57) < high_gb_s


def test_a_prediction_says_what_taking_turns_would_cost(checked):
    assessment = checked(4, {"each_gpu": True, "carries": "peer", "flow_gb_s": 40.0})

    def notes(*copies):
        return " ".join(predict(assessment, copies=copies, size="4GiB").notes)

    # Two copies fill the port's 57 GB/s together, and get 40 in turn.
    assert "GPU 0 issues all the copies into it" in notes("1:0", "2:0") and "1.4 times" in notes("1:0", "2:0")
    assert "GPU 3 issues all the copies out of it" in notes("3:1", "3:2", "0:host")
    assert "take turns" not in notes("0:1", "1:2", "2:0") + notes("host:0", "host:0")
