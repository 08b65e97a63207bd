"""Collectives in a small /dev/shm, and on nodes with MIG slices or vGPUs."""

from itertools import permutations

import pytest
import tomli_w

from gpuproof.analysis.assessment import judge
from gpuproof.api.check import check
from gpuproof.node.nccl_buffers import settings_that_fit
from gpuproof.node.protocol import Inventory
from gpuproof.node.simulated import node as simulated_node
from gpuproof.record.inventory import ClaimedPath, Host
from gpuproof.record.transfers import Flow, Transfer
from gpuproof.units import GIB, KIB, MIB

H100 = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def check_node(tmp_path):
    def run(**keys):
        path = tmp_path / "node.toml"
        path.write_text(tomli_w.dumps({"gpu": "NVIDIA L40S", "gpus": 4, "noise": 0.02} | keys))
        return check(simulate=path, only=["links", "collectives"])

    return run


def notes(result):
    return " ".join(omission.text for omission in result.record.omissions)


@pytest.mark.parametrize(("gpus", "buffer_kib"), [(2, 2048), (4, 512), (8, 256), (16, 64)])
def test_a_healthy_pcie_node_passes_in_default_docker(check_node, gpus, buffer_kib):
    result = check_node(gpus=gpus, shared_memory_mib=64)
    assert (result.verdict, notes(result).count("--shm-size")) == ("pass", 1)
    assert [each.settings["NCCL_BUFFSIZE"] for each in result.record.collectives] == [str(buffer_kib * KIB)] * 3


def test_nccl_s_defaults_would_not_have_started(check_node, monkeypatch):
    monkeypatch.setattr(simulated_node, "settings_that_fit", lambda *arguments: {})
    assert check_node(gpus=2, shared_memory_mib=64).record.steps[-1].status == "failed"


@pytest.mark.parametrize(("factor", "verdict"), [(0.5, "pass"), (0.08, "incomplete"), (0.01, "warn")])
def test_small_buffers_excuse_no_slow_collective(check_node, factor, verdict):
    fault = {"kind": "slow-collective", "gpus": [1], "factor": factor}
    assert check_node(shared_memory_mib=64, fault=[fault]).verdict == verdict


@pytest.mark.parametrize("keys", [{}, {"gpus": 2}, {"peer_access": False}], ids=str)
@pytest.mark.parametrize(("factor", "verdict"), [(0.6, "pass"), (1 / 3, "warn")])
def test_a_ring_over_pcie_is_held_to_the_copies_on_its_links(check_node, keys, factor, verdict):
    fault = {"kind": "slow-collective", "gpus": [1], "factor": factor}
    assert check_node(fault=[fault], **keys).verdict == verdict


@pytest.mark.parametrize(("kind", "verdict"), [("SYS", "pass"), ("PIX", "warn")])
def test_a_shared_way_to_the_cpu_excuses_only_a_ring_that_takes_it(check_node, kind, verdict):
    record = check_node().record
    for claim in record.topology:
        claim.kind = kind
    for size in (size for collective in record.collectives for size in collective.sizes):
        size.bus_gb_s /= 4
    record.transfers.append(Transfer(flows=[Flow(src="host", dst=gpu, gb_s=6) for gpu in range(4)]))
    assert judge(record).verdict == verdict


def test_a_checks_large_sizes_may_not_fall_far_under_its_smallest(check_node):
    record = check_node().record
    smallest, *larger = record.collectives[2].sizes
    for size in larger:
        size.bus_gb_s = 0.6 * smallest.bus_gb_s
    assert [finding.id for finding in judge(record).findings] == ["slow-collective"]


@pytest.mark.parametrize("keys", [{"gpu": H100, "gpus": 8, "shared_memory_mib": 64}, {"shared_memory_mib": 8192}])
def test_nccl_keeps_its_defaults_on_nvlink_or_with_room(check_node, keys):
    result = check_node(**keys)
    assert (result.verdict, [each.settings for each in result.record.collectives]) == ("pass", [{}] * 3)
    assert "--shm-size" not in notes(result)


def test_without_room_for_the_smallest_buffers_the_step_fails_with_advice(check_node):
    result = check_node(shared_memory_mib=0.5)
    assert (result.verdict, "--shm-size" in result.record.steps[-1].reason) == ("incomplete", True)


@pytest.mark.parametrize(
    ("kind", "peer_access", "environment", "is_changed"),
    [
        ("PXB", True, {}, False),
        ("PXB", False, {}, True),
        ("PXB", True, {"NCCL_P2P_LEVEL": "NVL"}, True),
        ("NODE", True, {}, True),
        ("NV18", True, {"NCCL_P2P_LEVEL": "NVL"}, False),
        ("NV18", True, {"NCCL_P2P_DISABLE": "1"}, True),
        (None, True, {}, False),
    ],
)
def test_only_paths_through_the_host_need_room(kind, peer_access, environment, is_changed):
    topology = [ClaimedPath(src=a, dst=b, kind=kind, peer_access=peer_access) for a, b in permutations(range(4), 2)]
    inventory = Inventory(Host(environment=environment), [], topology)
    assert bool(settings_that_fit(inventory, range(4), 64 * MIB)) == is_changed
    assert settings_that_fit(inventory, range(4), 8 * GIB) == {}


@pytest.mark.parametrize("key", ["mig", "vgpu"])
@pytest.mark.parametrize("shares", [[0, 1, 2, 3], [1, 2, 3]])
def test_collectives_are_skipped_without_two_whole_gpus(check_node, key, shares):
    result = check_node(card=[{"gpus": shares, key: True}])
    step = result.record.steps[-1]
    assert (step.status, "two whole GPUs" in step.reason, result.record.collectives) == ("skipped", True, [])


@pytest.mark.parametrize("key", ["mig", "vgpu"])
def test_the_whole_gpus_of_a_mixed_node_run_them_and_pass(check_node, key):
    result = check_node(card=[{"gpus": [1], key: True}])
    assert (result.verdict, [each.gpus for each in result.record.collectives]) == ("pass", [[0, 2, 3]] * 3)
    assert "Collectives on GPU 1. NCCL doesn't support MIG" in notes(result)
