"""The image that the Containerfile builds, in real pods that see nothing else."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

pytestmark = pytest.mark.kubernetes

BUILT = "localhost/gpuproof:built"
THERE = "--namespace=gpuproof-health"
# The cluster has a /var/lib of its own.
STATES = Path("/var/lib/gpuproof-health")


@pytest.fixture
def cluster(cluster):
    if "GPUPROOF_TEST_IMAGE" not in os.environ:
        pytest.skip("needs the image that scripts/test-kubernetes builds")
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}}
    cluster.kubectl("apply", "-f-", input=runtime | {"handler": "plain"})
    return cluster


def test_the_image_runs_a_simulated_check(cli, cluster):
    patch = cluster.patch_option({"runtimeClassName": "plain"})
    outcome = cli("fleet", "--kubernetes", "gpu1", "--image", BUILT, patch, "--simulate", "t4-2gpu", "--quick")
    assert outcome.status == 0, outcome.out


@contextmanager
def daemonset(cluster, *options):
    """The shipped one, with these options of `health`. It gives each node's metrics."""
    namespace, daemonset = yaml.safe_load_all((cluster.deploy / "health.yaml").read_text())
    spec = daemonset["spec"]["template"]["spec"]
    spec["runtimeClassName"] = "plain"
    for container in spec["containers"]:
        container["image"] = BUILT
    spec["containers"][0]["args"] = options
    cluster.kubectl("label", "--overwrite", "nodes", "gpu1", "gpu2", "nvidia.com/gpu.present=true")
    cluster.kubectl("apply", "-f-", input=yaml.safe_dump_all([namespace, daemonset]))
    try:
        cluster.kubectl("rollout", "status", THERE, "daemonset/gpuproof-health", "--timeout=2m")
        pods = json.loads(cluster.kubectl("get", "pods", THERE, "-o", "json"))["items"]
        yield {pod["spec"]["nodeName"]: metrics_of(pod) for pod in pods}
    finally:
        cluster.kubectl("delete", THERE, "daemonset/gpuproof-health", "--cascade=foreground")
        shutil.rmtree(STATES)


def metrics_of(pod):
    with build_opener(ProxyHandler({})).open(f"http://{pod['status']['podIP']}:9469/metrics") as answer:
        assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        return answer.read().decode()


def test_the_daemonset_serves_each_nodes_verdict(cluster):
    with daemonset(cluster, "--simulate", "t4-2gpu", "--ordered", "4 x t4") as metrics:
        assert sorted(file.name for file in STATES.glob("*.json")) == ["gpu1.json", "gpu2.json"]
    for node in ("gpu1", "gpu2"):
        assert 'gpuproof_verdict{simulated="true",verdict="fail"} 1.0' in metrics[node]


def test_the_daemonset_names_the_node_and_takes_over_the_state_of_an_earlier_pod(cli, cluster):
    STATES.mkdir(exist_ok=True)
    cli("health", "--state", STATES / "gpu1.json")
    earlier_s = json.loads((STATES / "gpu1.json").read_text())["uptime_s"]
    with daemonset(cluster) as metrics:
        assert json.loads((STATES / "gpu1.json").read_text())["uptime_s"] > earlier_s
    for node in ("gpu1", "gpu2"):
        assert f'gpuproof_info{{host="{node}"' in metrics[node]
