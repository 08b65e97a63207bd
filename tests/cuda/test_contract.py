"""Each driver call fails in turn. The outcome is a true message, and never a traceback, a hang, a leak or a pass."""

import json
import subprocess
import sys

import pytest
from standin.build import functions_of
from standin.run import StandIn

from gpuproof.node.cuda import node as cuda_node
from gpuproof.node.cuda.child import Child

NEVER_FAILS = {"cublasGetStatusString", "ncclGetErrorString", "ncclGetLastError"}
# Only cuda-bindings 12 has the first version, and gpuproof takes the second there too.
UNUSED = {"cuDeviceGetUuid"}
# A check never calls these. They fail in test_network.py.
UNUSED |= {"ncclGetUniqueId", "ncclCommInitRank", "ncclCommGetAsyncError"}
FUNCTIONS = [
    name for api in ("cuda", "cublas", "nccl") for name in functions_of(api) if name not in NEVER_FAILS | UNUSED
]


def steps_that_call(function):
    if function.startswith(("cublas", "nccl")):
        return "compute" if function.startswith("cublas") else "collectives"
    steps = {"cuCtxEnablePeerAccess": "links", "cuStreamWaitEvent": "links", "cuCtxDisablePeerAccess": "links,memory"}
    return steps.get(function, "memory")


class LastingChild(Child):
    def close(self):
        pass

    kill = close


@pytest.fixture(scope="module")
def lasting_sensors(tmp_path_factory):
    """One NVML process for all the cases, since starting processes is most of their cost."""
    standin = StandIn(tmp_path_factory.mktemp("sensors"), "t4-2gpu")
    child = LastingChild(cuda_node._SENSORS, standin.environment, 10)
    yield child
    Child.kill(child)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_failed_call_is_named_and_never_passes(machine, check, lasting_sensors, monkeypatch, function):
    needs_fp8 = function.startswith("cublasLt")
    standin = machine({"gpus": 1} if needs_fp8 else "t4-2gpu", speed=10, mishap=(function, 1, "error"))
    if not needs_fp8:
        monkeypatch.setattr(
            cuda_node,
            "Child",
            lambda factory, *rest: lasting_sensors if "sensors" in factory else Child(factory, *rest),
        )
    outcome = check("--only", steps_that_call(function))
    assert (standin.folder / "mishap").exists()
    assert "Traceback" not in outcome.out + outcome.err
    assert (outcome.status, outcome.json["verdict"]) == (3, "incomplete")
    blocking = [step.reason for step in outcome.record.steps if step.status == "failed"]
    blocking += [omission.text for omission in outcome.record.omissions if omission.blocks_pass]
    assert function.removesuffix("_v2") in blocking[0]


def test_a_node_whose_cuda_cannot_start_leaves_a_record_of_what_nvml_says(machine, check):
    machine(statuses={"cuInit": 802})
    outcome = check()
    assert (outcome.status, len(outcome.record.gpus), len(outcome.record.health)) == (1, 2, 2)
    assert [finding["id"] for finding in outcome.json["findings"]] == ["fabric-not-ready"]
    assert sum("nvidia-fabricmanager" in line for line in outcome.json["not_checked"]) == 1


def test_the_steps_after_a_failed_call_still_run(machine, check):
    machine(mishap=("cuMemcpyAsync", 40, "error"))
    assert [step.status for step in check("--only", "links,memory").record.steps] == ["done", "failed", "done"]


@pytest.mark.parametrize(
    ("function", "number"), [("cuMemcpyAsync", 9), ("cublasGemmEx", 30), ("nvmlDeviceGetPowerUsage", 3)]
)
def test_a_call_that_never_returns_is_a_hang(machine, check, function, number):
    machine(speed=10, hang_after_s=0.7, mishap=(function, number, "hang"))
    outcome = check("--only", "links" if function == "cuMemcpyAsync" else "compute")
    assert outcome.json["verdict"] == "fail"
    assert function in outcome.record.incidents[0].detail


@pytest.mark.parametrize("function", ["cuLaunchKernel", "nvmlDeviceGetTotalEccErrors"])
def test_a_crash_in_the_driver_is_reported(machine, check, function):
    machine(mishap=(function, 5, "crash"))
    outcome = check("--only", "memory")
    assert outcome.json["verdict"] == "incomplete"
    assert "ended by a signal" in outcome.out


def test_a_driver_that_never_starts_fails_the_node(machine, check):
    machine(hang_after_s=0.3, mishap=("cuInit", 1, "hang"))
    outcome = check()
    assert (outcome.json["verdict"], outcome.record.incidents[0].kind) == ("fail", "hang")


@pytest.mark.parametrize("step", ["links", "memory"])
def test_kernels_that_do_nothing_are_not_a_pass(machine, check, step):
    machine(statuses={"cuLaunchKernel": 0})
    outcome = check("--only", step)
    assert (outcome.json["verdict"], "gave no result" in outcome.out) == ("incomplete", True)


def test_products_that_are_not_made_are_wrong(machine, check):
    machine({"gpus": 1}, speed=10, statuses={"cublasGemmEx": 0})
    assert ("compute-error", 0) in check("--only", "compute").problems


ESSENTIAL = {"nvmlInitWithFlags", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlShutdown"}
_FAIL_EACH_IN_TURN = """
import json, sys
from contextlib import closing
from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.sensors import NvmlSensors

NvmlSensors().close()
from standin.entry import world

outcomes = {}
for function in sys.argv[1:]:
    world.settings.statuses = {function: 999}
    try:
        with closing(NvmlSensors()) as sensors:
            gpus = [gpu.index for gpu in sensors.inventory().gpus]
            sensors.read_health(gpus), sensors.read_pcie(gpus), sensors.read_xids(gpus)
            outcomes[function] = [reading.lost for reading in sensors.read_sensors(gpus)]
    except UnavailableError as error:
        outcomes[function] = str(error)
print(json.dumps(outcomes))
"""


def test_each_nvml_call_may_fail(machine):
    machine({"gpus": 2}, others=[{"gpu": 0, "kind": "compute", "mib": 300}])
    functions = [name for name in functions_of("nvml") if name not in ("nvmlShutdown", "nvmlEventSetFree")]
    done = subprocess.run([sys.executable, "-c", _FAIL_EACH_IN_TURN, *functions], capture_output=True, text=True)
    assert done.stderr == ""
    outcomes = json.loads(done.stdout)
    assert "NVML couldn't start" in outcomes.pop("nvmlInitWithFlags")
    assert "NVML couldn't start" in outcomes.pop("nvmlDeviceGetCount_v2")
    assert outcomes.pop("nvmlDeviceGetHandleByIndex_v2") == [True, True]
    assert outcomes == {name: [False, False] for name in outcomes}


def test_xids_that_cannot_be_fetched_are_not_taken_for_none(open_node):
    assert open_node(statuses={"nvmlEventSetWait_v2": 999}).read_xids() is None


def test_a_restricted_nvml_leaves_gaps_and_no_false_alarm(machine, check):
    refused = dict.fromkeys(set(functions_of("nvml")) - ESSENTIAL, 4)
    machine({"gpus": 1}, speed=10, statuses=refused)
    outcome = check("--soak", "5s")
    (gpu,) = outcome.record.gpus
    assert (gpu.model, gpu.power_limit_w, gpu.pcie_loaded) == ("NVIDIA H100 80GB HBM3", None, None)
    assert outcome.problems == set()
    assert [step.status for step in outcome.record.steps] == ["done"] * 5 + ["skipped", "done"]
    assert any("Xid" in line for line in outcome.json["not_checked"])
