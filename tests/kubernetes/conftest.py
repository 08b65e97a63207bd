"""The cluster that tests/kubernetes/cluster has started around the tests. No other is ever used."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

IMAGE = "localhost/gpuproof:test"
DEPLOY = Path(__file__).parents[2] / "deploy" / "kubernetes"


class Cluster:
    """Each node runs a script in gpuproof's place, which the tests write in a folder that the pods see."""

    def __init__(self, folder):
        self.folder = folder
        self.deploy = DEPLOY
        self.image = IMAGE
        self.options = ["--image", IMAGE, "--command", folder / "{host}", "--simulate", folder / "{host}.toml"]
        self.options += ["--only", "memory", "-o", "run", "--json"]
        for host in ("gpu1", "gpu2"):
            self.set(host)

    def set(self, host, *, before="", node=""):
        """`before` is shell code that runs first."""
        (self.folder / f"{host}.toml").write_text(f'gpu = "Tesla T4"\ngpus = 2\nseed = {host[-1]}\n{node}')
        # A shell that still runs the earlier script goes on reading that one.
        (self.folder / host).unlink(missing_ok=True)
        (self.folder / host).write_text(
            f'#!/bin/sh\necho {host} >>{self.folder}/started\n{before}\nexec gpuproof "$@"\n'
        )
        (self.folder / host).chmod(0o755)

    def started(self):
        log = self.folder / "started"
        return sorted(log.read_text().split()) if log.exists() else []

    def kubectl(self, *words, input=None):
        text = input if input is None or isinstance(input, str) else json.dumps(input)
        done = subprocess.run(["kubectl", *map(str, words)], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pods(self):
        """gpuproof's, in any namespace."""
        return json.loads(self.kubectl("get", "pods", "-A", "-l", "gpuproof/run", "-o", "json"))["items"]

    def set_status(self, node, status):
        self.kubectl(
            "patch", "node", node, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status})
        )

    def patch_option(self, spec):
        (self.folder / "patch.json").write_text(json.dumps({"spec": spec}))
        return f"--pod-patch={self.folder / 'patch.json'}"

    def wait_until(self, condition, timeout_s=90):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, self.kubectl("describe", "pods", "-A")
            time.sleep(0.2)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    if os.environ.get("KUBECONFIG", "") != os.environ.get("GPUPROOF_TEST_KUBECONFIG"):
        pytest.skip("needs the cluster of scripts/test-kubernetes")
    monkeypatch.chdir(tmp_path)
    folder = Path(tempfile.mkdtemp(dir=os.environ["SHARED_WITH_PODS"]))
    cluster = Cluster(folder)
    yield cluster
    left = [pod["metadata"]["name"] for pod in cluster.pods()]
    cluster.kubectl("delete", "pods", "--all", "--grace-period=1")
    cluster.kubectl("delete", "nodes", "-l", "pool!=gpu")
    shutil.rmtree(folder)
    assert left == []
