"""The pod that a node gets, its scripts, and the shipped role. Nothing here needs a cluster."""

import subprocess
from pathlib import Path

import pytest
import yaml

from gpuproof.fleet.kubernetes.manifest import pod_for, pod_template
from gpuproof.fleet.kubernetes.nodes import devices_of, is_selector
from gpuproof.fleet.kubernetes.obstacle import Obstacle
from gpuproof.fleet.kubernetes.options import PodOptions
from gpuproof.fleet.kubernetes.permissions import TO_RUN_PODS, TO_SELECT_NODES
from gpuproof.fleet.kubernetes.pod_scripts import END_MARK, exec_command

GPUS = {"nvidia.com/gpu": "8"}


def node(capacity, allocatable=None):
    status = {"capacity": {"cpu": "64"} | capacity, "allocatable": capacity | (allocatable or {})}
    return {"metadata": {"name": "ip-10-0-0-1.ec2.internal"}, "status": status}


def container_on(node, patch=None, **options):
    template = pod_template("image")
    template["spec"]["containers"][0] |= patch or {}
    pod = pod_for(node, template, PodOptions("image", **options), name="pod", run="run", timeout_s=900)
    assert (pod["spec"]["nodeName"], pod["spec"]["hostname"]) == (node["metadata"]["name"], "ip-10-0-0-1-ec2-internal")
    return pod["spec"]["containers"][0]


@pytest.mark.parametrize("nodes", ["pool=gpu", "a!=b,c", "pool in (a,b)", "nvidia.com/gpu.present", "!spare"])
def test_selectors(nodes):
    assert is_selector(nodes)


@pytest.mark.parametrize("nodes", ["gpu1", "gpu[1-9]!gpu3", "a.b, c.d"])
def test_host_lists(nodes):
    assert not is_selector(nodes)


@pytest.mark.parametrize(
    ("name", "offered", "asked"),
    [
        ("rdma/ib", "8", 8),
        ("rdma/hca_shared_devices_a", "1k", 1),
        ("rdma/rdma_shared_device_a", "63", 1),
        ("vpc.amazonaws.com/efa", "32", 32),
        ("nvidia.com/mlnxnics", "16", 16),
        ("rdma/ib", "0", None),
        ("example.com/coprocessor", "2", None),
        ("hugepages-2Mi", "2Gi", None),
    ],
)
def test_only_a_network_test_asks_for_rdma_devices(name, offered, asked):
    assert devices_of(node(GPUS | {name: offered}), with_rdma=True).get(name) == asked
    assert devices_of(node(GPUS | {name: offered}), with_rdma=False) == {"nvidia.com/gpu": 8}


def test_a_pod_has_all_gpus_and_no_capability_but_for_rdma():
    both = GPUS | {"rdma/ib": "8"}
    check, network = container_on(node(both)), container_on(node(both), takes_rdma=True)
    assert (check["resources"]["limits"], network["resources"]["limits"]) == (GPUS, both)
    assert check["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert network["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": ["IPC_LOCK"]}


@pytest.mark.parametrize("withheld", ["nvidia.com/gpu", "rdma/ib"])
def test_a_node_that_withholds_a_device_is_not_tested_on_the_rest(withheld):
    with pytest.raises(Obstacle, match=f"only 7 of the node's 8 {withheld}"):
        container_on(node(GPUS | {"rdma/ib": "8"}, {withheld: "7"}), takes_rdma=True)


@pytest.mark.parametrize(
    "resources",
    [{"limits": {"nvidia.com/gpu": "2"}}, {"limits": {"nvidia.com/mig-7g.80gb": "1"}}, {"limits": {}, "claims": ["x"]}],
)
def test_the_gpus_of_a_patch_replace_the_nodes(resources):
    assert container_on(node(GPUS), {"resources": resources})["resources"] == resources


def test_a_pod_that_asks_for_no_gpu_sees_none():
    with pytest.raises(Obstacle, match="offers no nvidia"):
        container_on(node({}))
    assert container_on(node({}), needs_gpus=False)["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]


def test_kubernetes_finds_nothing_to_expand_in_the_containers_command():
    assert "$$" not in " ".join(container_on(node(GPUS))["command"])


def test_both_streams_end_in_the_status_and_the_pod_ends_with_the_command(tmp_path):
    def here(command):
        return [word.replace("/dev/shm", str(tmp_path)).replace("sleep 2", ":") for word in command]

    with subprocess.Popen(here(container_on(node(GPUS))["command"])) as container:
        command = here(exec_command(["sh", "-c", "cat; echo warning >&2; exit 3"]))
        done = subprocess.run(command, input=b"$$ input", capture_output=True)
        assert container.wait(20) == 0
    assert END_MARK.split(done.stdout) == [b"$$ input", b"003", b""]
    assert END_MARK.split(done.stderr) == [b"warning\n", b"003", b""]


def test_the_shipped_role_grants_just_what_is_needed():
    documents = yaml.safe_load_all((Path(__file__).parents[2] / "deploy" / "kubernetes" / "role.yaml").read_text())
    rules = [rule for document in documents for rule in document.get("rules", ())]
    granted = {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}
    assert granted == {*TO_RUN_PODS, TO_SELECT_NODES}


@pytest.mark.parametrize("command", ["fleet", "network"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--kubernetes", "gpu[1-2]"], "needs --image"),
        (["--ssh", "gpu[1-2]", "--image", "x"], "are for --kubernetes"),
        (["--ssh", "gpu[1-2]", "--kubernetes", "gpu[1-2]"], "Name the nodes"),
        (["--kubernetes", "gpu[1-2]", "--image", "x", "--namespace", "../x"], "not a namespace"),
        (["--kubernetes", "gpu[1-2]", "--image", "x"], "no kubectl on this machine"),
    ],
)
def test_wrong_usage_starts_nothing(cli, monkeypatch, command, options, cause):
    monkeypatch.setenv("PATH", "")
    outcome = cli(command, *options)
    assert (outcome.status, list(Path().iterdir())) == (2, [])
    assert cause in outcome.err
