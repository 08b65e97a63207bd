"""What `--kubernetes` costs on many nodes: kubectl processes, memory and requests, against a real API server.

    tests/kubernetes/cluster .venv .venv/bin/python benchmarks/kubernetes.py [NODES]

First `fleet` runs on node objects that have no kubelet. A thread stands in for one, and refuses each pod as a busy node
does, so every pod is made, watched and removed. Then as many commands as `network` would start talk at once, through
real execs, all in one real pod.
"""

import json
import os
import resource
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from gpuproof.fleet.kubernetes.api_server import ApiError
from gpuproof.fleet.kubernetes.exec_stream import ExecStream
from gpuproof.fleet.kubernetes.kubectl import Kubectl
from gpuproof.fleet.wire import move_bytes

IMAGE = "localhost/gpuproof:test"
EXEC_PROCESSES = 16


def kubectl(*words, manifest=None):
    text = manifest and json.dumps(manifest)
    return subprocess.run(["kubectl", *words], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def family_of(pid):
    family = [pid]
    for member in family:
        for file in Path(f"/proc/{member}/task").glob("*/children"):
            with suppress(OSError):
                family += map(int, file.read_text().split())
    return family


def memory_mb(pid, kind="Rss"):
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith(f"{kind}:"):
                return int(line.split()[1]) / 1000
    return 0


def is_kubectl(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text() == "kubectl\n"
    return False


def refuse_pods(server):
    status = {"phase": "Failed", "reason": "OutOfnvidia.com/gpu", "message": "Pod was rejected"}
    pods = "/api/v1/namespaces/gpuproof/pods"
    while server.socket_file.exists():
        with suppress(ApiError):
            for change, pod in server.watch(pods, {"fieldSelector": "status.phase=Pending"}):
                if change == "ADDED":
                    server.request("PUT", f"{pods}/{pod['metadata']['name']}/status", pod | {"status": status})


def add_nodes(server, numbers):
    status = {"conditions": [{"type": "Ready", "status": "True"}], "capacity": {"nvidia.com/gpu": "8"}}
    for number in numbers:
        metadata = {"name": f"node{number}", "labels": {"pool": "many"}}
        server.request("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})


def measure_fleet(nodes, token):
    audit_log = Path(os.environ["AUDIT_LOG"])
    earlier = len(audit_log.read_text().splitlines()) if audit_log.exists() else 0
    command = [sys.executable, "-m", "gpuproof", "fleet", "--kubernetes=pool=many", f"--image={IMAGE}", "--json"]
    command += ["--namespace=gpuproof", f"--engine-options=--token={token}"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as report:
        started, most_kubectls, most_mb = time.monotonic(), 0, 0
        process = subprocess.Popen(command, cwd=folder, stdout=report, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            family = family_of(process.pid)
            most_kubectls = max(most_kubectls, sum(map(is_kubectl, family)))
            most_mb = max(most_mb, sum(map(memory_mb, family)))
            time.sleep(0.1)
        seconds = time.monotonic() - started
        report.seek(0)
        refused = sum("OutOfnvidia.com/gpu" in node["not_checked"][0] for node in json.load(report)["nodes"])
    requests = Counter(json.loads(line)["verb"] for line in audit_log.read_text().splitlines()[earlier:])
    left = len(kubectl("get", "pods", "--namespace=gpuproof", "--output=name").split())
    print(
        f"fleet, {nodes:,} nodes: {seconds:.0f} s, {most_kubectls} kubectl at once, {most_mb:.0f} MB, "
        f"{requests.total():,} requests {dict(requests)}, {refused:,} with Kubernetes' reason, {left} pods left"
    )


def ask_each(streams, selector):
    waiting = set(streams)
    for stream in waiting:
        stream.write(b"a request\n")
    while waiting:
        move_bytes(selector, 0.05)
        for stream in streams:
            stream.advance()
            assert stream.is_open, stream.complaint
            if stream.output.read():
                waiting.remove(stream)


def measure_streams(count):
    spec = {"nodeName": "gpu1", "containers": [{"name": "gpuproof", "image": IMAGE}]}
    kubectl("create", "-f-", manifest={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "all"}, "spec": spec})
    kubectl("wait", "--for=condition=Ready", "pod/all", "--timeout=2m")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Kubectl().proxy() as server, selectors.DefaultSelector() as selector:
        streams = []
        for goal in (1, count // 4, count):
            while len(streams) < goal:
                streams.append(ExecStream(server, "/api/v1/namespaces/default/pods/all", ["cat"], selector))
                ask_each(streams[-1:], selector)
            started = time.monotonic()
            ask_each(streams, selector)
            seconds = time.monotonic() - started
            total_mb = sum(map(memory_mb, family_of(os.getpid())))
            print(f"{goal:,} open execs: {total_mb:.0f} MB with kubectl, {seconds:.2f} s for a line to each and back")

    command = ["kubectl", "exec", "-i", "all", "--", "sh", "-c", "echo; exec cat"]
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(EXEC_PROCESSES)
    ]
    for process in processes:
        process.stdout.readline()
    each_mb = sum(memory_mb(process.pid, "Anonymous") for process in processes) / EXEC_PROCESSES
    print(f"A kubectl exec for each would take {each_mb:.1f} MB of unshared memory each")
    for process in processes:
        process.communicate()


def main(nodes):
    if os.environ.get("KUBECONFIG", "") != os.environ.get("GPUPROOF_TEST_KUBECONFIG"):
        sys.exit(__doc__)
    kubectl("apply", "-f", str(Path(__file__).parent.parent / "deploy" / "kubernetes" / "role.yaml"))
    token = kubectl("create", "token", "gpuproof", "--namespace=gpuproof").strip()
    kubectl("wait", "--for=create", "serviceaccount/default", "--namespace=gpuproof")
    # The controllers would soon mark nodes without a kubelet as not ready.
    os.kill(int((Path(os.environ["KUBECONFIG"]).parent / "controllers.pid").read_text()), signal.SIGTERM)
    with Kubectl().proxy() as server:
        threading.Thread(target=refuse_pods, args=(server,), daemon=True).start()
        made = 0
        for count in (nodes // 4, nodes // 2, nodes):
            add_nodes(server, range(made, count))
            made = count
            measure_fleet(count, token)
    measure_streams(nodes)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
