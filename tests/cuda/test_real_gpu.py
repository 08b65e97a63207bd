"""On a real, idle, healthy GPU: `pytest -m gpu`, without parallel workers. NVBANDWIDTH may name that tool's binary."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import get_args

import nvbandwidth
import pytest
from transport_rounds import run_round

import gpuproof
from gpuproof.node.cuda.network import open_nccl_transport, transport
from gpuproof.node.cuda.node import CudaNode
from gpuproof.node.cuda.stream import GATE_TIMEOUT_S
from gpuproof.node.data_types import other_types
from gpuproof.node.protocol import Copy, Operation
from gpuproof.units import MIB

pytestmark = pytest.mark.gpu

# In a process of its own, whose memory would otherwise make the GPU busy for the later tests.
_TORCH = """
import sys, torch

def seconds_each(work, warm_up_s, timed_s):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for duration_s in (warm_up_s, timed_s):
        count, elapsed_s = 0, 0
        start.record()
        while elapsed_s < duration_s:
            for _ in range(50):
                work()
            end.record()
            end.synchronize()
            count, elapsed_s = count + 50, start.elapsed_time(end) / 1000
    return elapsed_s / count

side, kind = (8192, torch.bfloat16) if torch.cuda.get_device_capability()[0] >= 8 else (4096, torch.float16)
a, b, c = (torch.randn(side, side, dtype=kind, device="cuda") for _ in range(3))
print(2 * side**3 / seconds_each(lambda: torch.matmul(a, b.T, out=c), 2, 8) / 1e12)
src, dst = (torch.randn(2**28, device="cuda") for _ in range(2))
by_driver_and_by_kernel = lambda: dst.copy_(src), lambda: torch.neg(src, out=dst)
print(2 * src.nbytes / min(seconds_each(work, 0.1, 0.2) for work in by_driver_and_by_kernel) / 1e9)
"""


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("tests on a real GPU would disturb each other in parallel")
    # Where there is a GPU, a node that won't open is a failure, and no reason to skip.
    if not (Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi")):
        pytest.skip("this machine has no NVIDIA GPU")
    with closing(CudaNode()) as node:
        assert node.inventory().obstacle is None
        return node.inventory().gpus[0]


@pytest.fixture(scope="module")
def checked():
    return gpuproof.check(soak_s=60)


def test_every_method_delivers_its_bytes_at_odd_sizes(gpu):
    with closing(CudaNode()) as node:
        node.reserve([gpu.index], device_bytes=512 * MIB, pinned_bytes=256 * MIB, pageable_bytes=128 * MIB)
        for size_bytes in (1, 1003, 33 * MIB + 7):
            copies = [
                Copy(*path, size_bytes, 3, gpu.index, method, pinned)
                for path in (("host", gpu.index), (gpu.index, "host"))
                for method, pinned in (("engine", True), ("kernel", True), ("engine", False))
            ]
            assert [result.bad_bytes for result in node.copy(copies).results] == [0] * 6
        assert 0.2e-6 < node.chase_pointers(gpu.index, "host") < 5e-6


def test_products_are_right_in_every_data_type(gpu):
    with closing(CudaNode()) as node:
        for _ in range(10):
            checks = node.check_arithmetic([gpu.index])[gpu.index]
            outcomes = [(check.data_type, check.unavailable, check.wrong_values) for check in checks]
            assert outcomes == [(data_type, None, 0) for data_type in other_types(gpu.compute_capability)]
            assert all(check.products for check in checks)


def test_two_agents_on_one_gpu_meet_as_if_on_two_hosts(gpu, monkeypatch):
    """Over sockets on loopback. Their kernels take turns on the GPU, so the rate says nothing."""
    for name, value in {"NCCL_SOCKET_IFNAME": "=lo", "NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(transport, "read_ports_in_child", lambda gpus: [])
    # The second would find the GPU busy with the first.
    monkeypatch.setattr(transport, "_usable_gpus", lambda *_, **__: [gpu])
    with ExitStack() as opened:
        agents = []
        for host in ("first", "second"):
            monkeypatch.setenv("NCCL_HOSTID", host)
            agents.append(opened.enter_context(closing(open_nccl_transport([gpu.index]))))
        for is_all_reduce in (False, True, False):
            for (outcome,) in run_round(agents, [0], is_all_reduce):
                assert (outcome.detail, outcome.wrong_bytes) == (None, 0) and outcome.gb_s > 0
        (endpoint,) = agents[0].look().endpoints
        assert endpoint.nccl_network == "Socket" and endpoint.sent_bytes > 0


@pytest.mark.parametrize("operation", get_args(Operation))
def test_nccl_with_one_rank_runs_behind_the_gate(gpu, operation):
    with closing(CudaNode()) as node:
        node.run_collective(operation, [gpu.index], 32 * MIB, 5)
        started_s = node.now_s()
        times = node.run_collective(operation, [gpu.index], 32 * MIB, 5)
        # A call of NCCL's that waits for the GPU would return only once the gate gave up.
        assert node.now_s() - started_s < GATE_TIMEOUT_S
    assert (times.wrong_values, len(times.seconds), min(times.seconds) > 0) == (0, 5, True)


def test_collectives_run_with_the_buffers_for_default_docker(monkeypatch):
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    with closing(CudaNode()) as node:
        gpus = [gpu.index for gpu in node.inventory().gpus]
        if len(gpus) < 2:
            pytest.skip("one GPU needs no shared memory")
        node._shared_memory_bytes = 64 * MIB
        for operation in get_args(Operation):
            times = node.run_collective(operation, gpus, 32 * MIB, 5)
            assert (times.wrong_values, times.settings["NCCL_PROTO"]) == (0, "Simple")


def test_a_healthy_card_passes(checked):
    assert checked.verdict == "pass", checked.findings


def test_the_soak_holds_the_power_limit(checked):
    for soak in checked.record.soak:
        assert soak.power_mean_w >= 0.95 * checked.record.gpu(soak.gpu).power_limit_w
    assert len(checked.record.soak) == len(checked.record.gpus)


def test_matrix_rate_and_memory_bandwidth_are_those_of_pytorch(gpu):
    pytest.importorskip("torch")
    record = gpuproof.check(only=["memory", "compute"], gpus=[gpu.index]).record
    output = subprocess.check_output(
        [sys.executable, "-c", _TORCH], env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu.uuid}
    )
    assert [record.compute[0].tflops, record.memory[0].gb_s] == pytest.approx(
        list(map(float, output.split())), rel=0.05
    )


def test_host_copies_are_those_of_nvbandwidth():
    if not (binary := shutil.which(os.environ.get("NVBANDWIDTH", "nvbandwidth"))):
        pytest.skip("nvbandwidth wasn't found")
    rates, *_ = nvbandwidth.compare(binary)
    assert nvbandwidth.worst_host_gap(rates) <= nvbandwidth.HOST_TOLERANCE


def test_watch_sees_a_job_s_load(gpu, cli):
    job = [sys.executable, "-m", "gpuproof", "check", "--only", "compute", "--gpus", gpu.index, "-o", "-"]
    assert cli("watch", "-o", "log.csv", "--", *job).status == 0
    (series,) = (series for series in gpuproof.load("log.csv").telemetry if series.gpu == gpu.index)
    assert max(series.channels["power_w"].high) > 0.8 * gpu.power_limit_w


def test_a_sweep_runs_to_its_end(cli):
    outcome = cli("sweep", "-o", "sweep.csv", "--json")
    assert outcome.status == 0
    assert max(transfer["size_bytes"] for transfer in outcome.json["transfers"]) >= 2**30
    assert len(gpuproof.load("sweep.csv").transfers) == len(outcome.json["transfers"])
