"""Whole checks through the stand-in: a healthy node, and each planted fault."""

import random
import subprocess
import sys

import pytest
from standin.run import wait_for

# The finding that each fault must give, and the steps that are enough to show it.
FAULTS = {
    "narrow-link": ("degraded-link", "links"),
    "slow-host-link": ("slow-host-link", "links"),
    "slow-peer-link": ("slow-peer-link", "links"),
    "corrupt-peer-copy": ("data-corruption", "links,collectives"),
    "hung-peer-copy": ("hang", "links,collectives"),
    "poor-cooling": ("thermal-throttle", "soak"),
    "power-brake": ("power-brake", "compute"),
    "low-power-limit": ("low-power-limit", "compute"),
    "wrong-results": ("compute-error", "compute"),
    "bad-memory": ("memory-error", "memory"),
    "slow-memory": ("slow-memory", "memory"),
    "falls-off-bus": ("gpu-lost", "links,memory"),
    "hung-compute": ("hang", "compute"),
}


def test_a_healthy_node_passes_every_step(machine, check, bindings):
    machine({"gpus": 3, "noise": 0.01}, speed=10)
    outcome = check("--soak", "15s")
    record = outcome.record
    assert (outcome.json["verdict"], outcome.problems) == ("pass", set())
    assert [step.status for step in record.steps] == ["done"] * 7
    assert {collective.operation for collective in record.collectives} == {"all-reduce", "all-gather", "all-to-all"}
    assert all(test.tested_bytes > 0.85 * record.gpus[0].memory_bytes for test in record.memory)
    assert [test.gb_s for test in record.memory] == pytest.approx([2960] * 3, rel=0.03)
    assert all(soak.power_mean_w > 0.95 * 700 and soak.verified_copies for soak in record.soak)
    assert record.host.libraries.items() >= {"cuBLAS": "12.9.1", "NCCL": "2.27.3"}.items()


@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_is_found_on_its_gpu_alone(machine, check, kind):
    finding, steps = FAULTS[kind]
    gpu = random.Random(kind).randrange(4)
    node = {"gpus": 4, "noise": 0.01, "fault": [{"kind": kind, "gpus": [gpu]}]}
    machine(node, speed=30 if steps == "soak" else 10, hang_after_s=1 if finding == "hang" else 10)
    outcome = check("--only", steps, *(["--soak", "60s"] if steps == "soak" else []))
    assert outcome.problems == {(finding, gpu)}
    assert {step.status for step in outcome.record.steps} == {"done"}


def test_a_gpu_that_vanishes_under_load_leaves_its_xid_and_the_others_finish(machine, check):
    machine({"gpus": 3, "fault": [{"kind": "falls-off-bus", "gpus": [1], "under_load": True}]}, speed=10)
    outcome = check("--only", "compute")
    assert outcome.problems == {("gpu-lost", 1)}
    assert [(xid.code, xid.gpu) for xid in outcome.record.xids] == [(79, 1)]
    assert [test.gpu for test in outcome.record.compute if test.tflops] == [0, 2]


@pytest.mark.parametrize(("mishap", "verdict"), [("error", "incomplete"), ("hang", "fail")])
def test_a_context_that_fails_beside_the_disk_test_is_met_by_step_links(machine, check, mishap, verdict):
    standin = machine(hang_after_s=0.15, mishap=("cuDevicePrimaryCtxRetain", 2, mishap))
    outcome = check("--only", "host,links")
    assert (standin.folder / "mishap").exists()
    assert (outcome.json["verdict"], [step.status for step in outcome.record.steps]) == (
        verdict,
        ["done", "done", "failed"],
    )
    assert "cuDevicePrimaryCtxRetain on GPU 1" in outcome.record.steps[-1].reason


def test_a_gpu_gets_one_context_and_one_cublas_handle(open_node):
    node = open_node()
    node.reserve([0, 1], device_bytes=0, pinned_bytes=0)
    wait_for(lambda: len(node.standin.events("context")) == 2)
    node.start_load([0, 1])
    node.stop_load([0, 1])
    checks = node.check_arithmetic([0, 1])
    node.release()
    assert all(each.products and not each.wrong_values for each in checks[0] + checks[1])
    assert (len(node.standin.events("context")), node.standin.ledger()["cublasCreate_v2"]) == (2, 2)


def test_a_gpu_that_was_lost_before_the_check_fails_it(machine, check):
    machine({"gpus": 3}, lost=[1])
    outcome = check("--only", "links,memory")
    assert outcome.problems == {("gpu-lost", 1)}
    assert [test.gpu for test in outcome.record.memory] == [0, 2]


@pytest.mark.parametrize(("visible", "problems"), [("0,1,2", {("gpu-lost", 1)}), ("0,1", set())])
def test_a_lost_gpu_that_cuda_passes_over_counts_if_it_was_asked_for(machine, check, monkeypatch, visible, problems):
    machine({"gpus": 3}, lost=[1], cuda_skips_lost=True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert check("--only", "memory").problems == problems


def test_the_loss_of_every_gpu_leaves_a_record_of_the_machine(machine, check):
    machine(lost=[0, 1])
    outcome = check()
    assert (outcome.problems, len(outcome.record.gpus)) == ({("gpu-lost", 0, 1)}, 2)


@pytest.mark.parametrize(("library", "step"), [("cublas", "compute"), ("nccl", "collectives")])
def test_a_missing_library_leaves_the_check_incomplete(machine, check, library, step):
    probe = f"from cuda.pathfinder import load_nvidia_dynamic_lib as load; load({library!r})"
    machine(absent=[library])
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0:
        pytest.skip(f"a real {library} is installed here")
    outcome = check("--only", f"memory,{step}")
    assert (outcome.status, [each.status for each in outcome.record.steps]) == (3, ["done", "done", "failed"])
    assert f"pip install nvidia-{library}-cu12" in outcome.record.steps[-1].reason


@pytest.mark.parametrize(
    ("model", "driver", "verdict"),
    [("Tesla T4", 13000, "pass"), ("Tesla T4", 12020, "incomplete"), ("Tesla V100-SXM2-16GB", 13000, "incomplete")],
)
def test_cublas_13_serves_where_the_driver_and_the_gpu_allow(machine, check, model, driver, verdict):
    machine({"gpu": model, "gpus": 1}, speed=10, cublas_major=13, cuda_version=driver)
    outcome = check("--only", "compute")
    assert outcome.json["verdict"] == verdict
    assert ("is too new for" in outcome.out) == (verdict == "incomplete")
