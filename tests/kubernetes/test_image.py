"""The image that the Containerfile builds, in real pods that see nothing else."""

import json
import os
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

pytestmark = pytest.mark.kubernetes

BUILT = "localhost/gpuproof:built"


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


def test_the_daemonset_serves_each_nodes_verdict(cluster):
    namespace, daemonset = yaml.safe_load_all((cluster.deploy / "health.yaml").read_text())
    spec = daemonset["spec"]["template"]["spec"]
    spec["runtimeClassName"] = "plain"
    for container in spec["containers"]:
        container["image"] = BUILT
    spec["containers"][0]["args"] = ["--simulate", "t4-2gpu", "--ordered", "4 x t4"]
    cluster.kubectl("label", "--overwrite", "nodes", "gpu1", "gpu2", "nvidia.com/gpu.present=true")
    cluster.kubectl("apply", "-f-", input=yaml.safe_dump_all([namespace, daemonset]))
    there = "--namespace=gpuproof-health"
    try:
        cluster.kubectl("rollout", "status", there, "daemonset/gpuproof-health", "--timeout=2m")
        pods = json.loads(cluster.kubectl("get", "pods", there, "-o", "json"))["items"]
        assert len(pods) == 2
        for pod in pods:
            with build_opener(ProxyHandler({})).open(f"http://{pod['status']['podIP']}:9469/metrics") as answer:
                assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
                assert 'gpuproof_verdict{simulated="true",verdict="fail"} 1.0' in answer.read().decode()
        assert sorted(file.name for file in Path("/var/lib/gpuproof-health").glob("*.json")) == [
            "gpu1.json",
            "gpu2.json",
        ]
    finally:
        cluster.kubectl("delete", there, "daemonset/gpuproof-health", "--cascade=foreground")
