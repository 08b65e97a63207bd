"""`fleet --kubernetes` against a real API server and real kubelets."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

import gpuproof
from gpuproof.fleet.kubernetes import pod_state
from gpuproof.record.store import dump_record, parse_record

pytestmark = pytest.mark.kubernetes

BAD_MEMORY = '[[fault]]\nkind = "bad-memory"\ngpus = [1]'
BOTH_PASS = {"gpu1": "pass", "gpu2": "pass"}


def verdicts(report):
    return {node["name"]: node["verdict"] for node in report["nodes"]}


def causes(report):
    return {node["name"]: " ".join(node["not_checked"]) for node in report["nodes"]}


@contextmanager
def running(cluster, nodes, *options):
    """`fleet` in a process of its own."""
    command = [sys.executable, "-m", "gpuproof", "fleet", "--kubernetes", nodes, *cluster.options, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(cluster.folder)}) as process:
        try:
            yield process
        finally:
            process.kill()


def add_node_without_kubelet(cluster, name, ready="True", **status):
    condition = {"type": "Ready", "status": ready, "reason": "KubeletNotReady", "message": "PLEG is not healthy"}
    condition["lastHeartbeatTime"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    status = {"conditions": [condition], "capacity": {"nvidia.com/gpu": "8"}} | status
    cluster.kubectl(
        "create", "-f-", input={"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    )


def test_a_faulty_node_is_found_resumed_past_and_retested_while_cordoned(cli, cluster):
    cluster.set("gpu2", node=BAD_MEMORY)
    first = cli("fleet", "--kubernetes", "pool=gpu", *cluster.options)
    assert (first.status, verdicts(first.json), first.json["retest"]) == (1, {"gpu1": "pass", "gpu2": "fail"}, "gpu2")
    assert cli("fleet", "--kubernetes", "pool in (gpu)", *cluster.options, "--resume").json == first.json

    cluster.set("gpu2")
    cluster.kubectl("cordon", "gpu2")
    cluster.kubectl("taint", "node", "gpu2", "nvidia.com/gpu=present:NoSchedule", "faulty=yes:NoExecute")
    retest = cli("fleet", "--kubernetes", "gpu2", *cluster.options, "--force")
    cluster.kubectl("taint", "node", "gpu2", "nvidia.com/gpu-", "faulty-")
    cluster.kubectl("uncordon", "gpu2")
    assert verdicts(retest.json) == BOTH_PASS
    assert cluster.started() == ["gpu1", "gpu2", "gpu2"]


def test_each_node_that_cannot_run_is_incomplete_with_its_reason_and_nothing_is_evicted(cli, cluster, monkeypatch):
    monkeypatch.setattr(pod_state, "KUBELET_PATIENCE_S", 10)
    job = {"name": "job", "image": cluster.image, "resources": {"limits": {"nvidia.com/gpu": 1}}}
    spec = {"nodeName": "gpu2", "containers": [job], "terminationGracePeriodSeconds": 1}
    cluster.kubectl(
        "create", "-f-", input={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": spec}
    )
    cluster.kubectl("wait", "--for=condition=Ready", "pod/job")
    add_node_without_kubelet(cluster, "unready", ready="False")
    add_node_without_kubelet(cluster, "silent")
    add_node_without_kubelet(cluster, "short", allocatable={"nvidia.com/gpu": "7"})
    expected = {
        "gpu2": "OutOfnvidia.com/gpu",
        "missing": "no such node",
        "unready": "KubeletNotReady: PLEG is not healthy",
        "silent": "kubelet didn't take the pod",
        "short": "only 7 of the node's 8 nvidia.com/gpu",
    }

    outcome = cli("fleet", "--kubernetes", f"gpu1,{','.join(expected)}", *cluster.options)

    assert (outcome.status, verdicts(outcome.json)) == (3, {"gpu1": "pass"} | dict.fromkeys(expected, "incomplete"))
    for node, cause in expected.items():
        assert cause in causes(outcome.json)[node]
    assert cluster.kubectl("get", "pod/job", "-o=jsonpath={.status.phase}{.metadata.deletionTimestamp}") == "Running"


@pytest.mark.parametrize(
    ("container", "volumes", "cause"),
    [
        ({"image": "localhost:1/absent"}, [], "can't pull the image. Kubernetes says: \"ErrImagePull"),
        (
            {"volumeMounts": [{"name": "x", "mountPath": "/x"}]},
            [{"name": "x", "configMap": {"name": "absent"}}],
            "FailedMount",
        ),
        ({"command": ["no-shell"]}, [], "executable file not found"),
    ],
)
def test_a_pod_that_cannot_start_is_given_up_long_before_the_timeout(cli, cluster, container, volumes, cause):
    patch = cluster.patch_option({"containers": [{"name": "gpuproof"} | container], "volumes": volumes})
    report = cli("fleet", "--kubernetes", "gpu[1-2]", *cluster.options, patch, "--timeout=60s").json
    assert cause in causes(report)["gpu1"]
    assert "ran out of time" not in causes(report)["gpu1"]


def test_a_pod_deleted_mid_run_is_incomplete_and_alone_is_resumed(cli, cluster):
    cluster.set("gpu2", before="""printf '{"format":"gpuproof-record","gpus":[{'; exec sleep 600""")
    with running(cluster, "gpu[1-2]") as process:
        cluster.wait_until(lambda: "gpu2" in cluster.started())
        cluster.kubectl("delete", "pods", "--field-selector=spec.nodeName=gpu2")
        report = json.load(process.stdout)
    assert verdicts(report) == {"gpu1": "pass", "gpu2": "incomplete"}
    assert "deleted the pod" in causes(report)["gpu2"]

    cluster.set("gpu2")
    assert verdicts(cli("fleet", "--kubernetes", "gpu[1-2]", *cluster.options, "--resume").json) == BOTH_PASS
    assert cluster.started() == ["gpu1", "gpu2", "gpu2"]


def test_the_pods_of_a_killed_run_end_by_themselves_and_the_next_run_removes_them(cli, cluster):
    cluster.set("gpu1", before="exec sleep 600")
    cluster.set("gpu2", before="trap '' TERM; exec sleep 600")
    with running(cluster, "gpu[1-2]") as process:
        cluster.wait_until(lambda: len(cluster.started()) == 2)
        process.kill()
    cluster.wait_until(lambda: [pod["status"]["phase"] for pod in cluster.pods()] == ["Succeeded"] * 2)
    commands = [file.read_bytes() for file in Path("/proc").glob("[0-9]*/cmdline") if file.exists()]
    assert not [command for command in commands if b"--unix-socket" in command]

    cluster.set("gpu1")
    cluster.set("gpu2")
    assert verdicts(cli("fleet", "--kubernetes", "gpu[1-2]", *cluster.options, "--resume").json) == BOTH_PASS


def test_a_run_can_be_resumed_the_moment_that_it_is_killed(cli, cluster):
    cluster.set("gpu1", before="trap 'sleep 8; exit' TERM; while :; do sleep 0.1; done")
    with running(cluster, "gpu1"):
        cluster.wait_until(cluster.started)
    cluster.set("gpu1")
    assert verdicts(cli("fleet", "--kubernetes", "gpu1", *cluster.options, "--resume").json) == {"gpu1": "pass"}


def test_a_killed_runs_pod_that_cannot_pull_its_image_does_not_block_the_next_run(cli, cluster):
    with running(cluster, "gpu1", "--image=localhost:1/absent"):
        cluster.wait_until(cluster.pods)
    assert verdicts(cli("fleet", "--kubernetes", "gpu1", *cluster.options, "--resume").json) == {"gpu1": "pass"}


def test_a_pod_that_prints_without_end_is_cut_off(cli, cluster):
    cluster.set("gpu1", before="exec cat /dev/zero")
    cluster.set("gpu2", before="exec cat /dev/zero >&2")
    report = cli("fleet", "--kubernetes", "gpu[1-2]", *cluster.options).json
    assert ["was cut off" in cause for cause in causes(report).values()] == [True, True]


@pytest.mark.parametrize("how", ["timeout", "interrupt"])
def test_a_stopped_check_still_sends_what_it_found(cli, cluster, how):
    cluster.set("gpu1", node=BAD_MEMORY)
    found = gpuproof.check(simulate=cluster.folder / "gpu1.toml", only="memory").record
    (cluster.folder / "found").write_text(dump_record(found))
    waiting = f"trap 'cat {cluster.folder}/found; exit' TERM; : >{cluster.folder}/waits; while :; do sleep 0.1; done"
    cluster.set("gpu1", before=waiting)
    cluster.set("gpu2", before="exec sleep 600")

    with running(cluster, "gpu[1-2]", *(["--timeout=15s"] if how == "timeout" else [])) as process:
        if how == "interrupt":
            cluster.wait_until(lambda: len(cluster.started()) == 2 and (cluster.folder / "waits").exists())
            process.send_signal(signal.SIGINT)
        process.communicate()

    report = cli("compare", "run", "--json").json
    assert verdicts(report) == {"gpu1": "fail", "gpu2": "incomplete"}
    assert ("ran out of time" if how == "timeout" else "was interrupted") in causes(report)["gpu2"]


def test_a_record_of_20_mb_arrives_whole(cli, cluster):
    record = gpuproof.check(simulate=cluster.folder / "gpu1.toml", only="memory").record
    record.command = os.urandom(10_000_000).hex()
    (cluster.folder / "record").write_text(dump_record(record))
    for host in ("gpu1", "gpu2"):
        cluster.set(host, before=f"exec cat {cluster.folder}/record")

    assert verdicts(cli("fleet", "--kubernetes", "gpu[1-2]", *cluster.options).json) == BOTH_PASS
    for host in ("gpu1", "gpu2"):
        is_whole = parse_record(Path(f"run/{host}.json").read_bytes(), host).command == record.command
        assert is_whole


def test_a_commands_own_failure_is_quoted(cli, cluster):
    cluster.set("gpu1", before="echo 'No NVIDIA driver.' >&2; exit 3")
    (cluster.folder / "gpu2").unlink()
    report = cli("fleet", "--kubernetes", "gpu[1-2]", *cluster.options).json
    assert 'exit status 3. Its last output: "No NVIDIA driver."' in causes(report)["gpu1"]
    assert "isn't on the node's PATH" in causes(report)["gpu2"]


def test_a_real_pod_has_room_in_dev_shm_and_its_record_has_the_nodes_name(cluster, tmp_path):
    gpuproof.check_fleet("gpu1", tmp_path / "run", kubernetes=True, image=cluster.image, only="host")
    assessment = gpuproof.analyze(tmp_path / "run" / "gpu1.json")
    assert assessment.record.host.name == "gpu1"
    assert assessment.record.host_tests[0].limits.shared_memory_bytes > 2**30
    assert "host-limit" not in [finding.id for finding in assessment.findings]


def test_the_shipped_role_is_enough_and_a_missing_permission_is_named(cli, cluster):
    cluster.kubectl("apply", "-f", cluster.deploy / "role.yaml")
    cluster.kubectl("label", "--overwrite", "namespace/gpuproof", "pod-security.kubernetes.io/enforce=baseline")
    token = cluster.kubectl("create", "token", "gpuproof", "-n", "gpuproof")
    fleet = ("fleet", "--kubernetes", "pool=gpu", *cluster.options, f"--engine-options=--token={token}")

    refused = cli(*fleet)
    assert (refused.status, Path("run").exists()) == (2, False)
    assert "allow you to create pods, list pods" in refused.err
    assert "violates PodSecurity" in cli(*fleet, "--namespace=gpuproof", cluster.patch_option({"hostPID": True})).err
    assert cluster.started() == []
    assert verdicts(cli(*fleet, "--namespace=gpuproof").json) == BOTH_PASS


def test_the_manuals_patch_meets_the_restricted_policy(cli, cluster):
    page = (cluster.deploy.parents[1] / "docs" / "kubernetes.md").read_text()
    Path("patch.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    cluster.kubectl("create", "namespace", "strict")
    cluster.kubectl("label", "namespace/strict", "pod-security.kubernetes.io/enforce=restricted")
    options = ["--image", cluster.image, "--simulate=t4-2gpu", "--only=memory", "--pod-patch=patch.yaml"]
    assert cli("fleet", "--kubernetes", "gpu1", *options, "--engine-options=-n strict").status == 0


@pytest.mark.parametrize(
    ("nodes", "option", "cause"),
    [
        ("pool=none", "--force", "No node has the labels"),
        ("pool=(", "--force", "not a label selector"),
        ("gpu1", "--namespace=absent", 'namespaces "absent" not found'),
        ("gpu1", "--pod-patch=absent.yaml", "can't be applied"),
        ("gpu1", {"hostNetwrok": True}, "hostNetwrok"),
        ("gpu1", {"containers": [{"name": "other"}]}, "image: Required"),
        ("gpu1", {"priorityClassName": "system-node-critical"}, "evicts others"),
    ],
)
def test_wrong_usage_starts_nothing(cli, cluster, nodes, option, cause):
    option = option if isinstance(option, str) else cluster.patch_option(option)
    outcome = cli("fleet", "--kubernetes", nodes, *cluster.options, option)
    assert (outcome.status, Path("run").exists()) == (2, False)
    assert cause in outcome.err


def test_a_namespace_in_a_patch_is_not_ignored_in_silence(cli, cluster):
    Path("patch.yaml").write_text("metadata: {namespace: other}")
    outcome = cli("fleet", "--kubernetes", "gpu1", *cluster.options, "--pod-patch=patch.yaml")
    assert (outcome.status, "--namespace" in outcome.err) == (2, True)


def test_an_option_that_kubectl_lacks_is_named(cli, cluster):
    outcome = cli("fleet", "--kubernetes", "gpu1", *cluster.options, "--engine-options=--contxt=prod")
    assert "unknown flag: --contxt" in outcome.err


def test_a_node_whose_kubelet_falls_silent_mid_run_is_given_up(cluster):
    kubelet = int((Path(os.environ["KUBECONFIG"]).parent / "gpu2.pid").read_text())
    cluster.set("gpu2", before="exec sleep 600")
    with running(cluster, "gpu[1-2]", "--timeout=3m") as process:
        cluster.wait_until(lambda: "gpu2" in cluster.started())
        os.kill(kubelet, signal.SIGSTOP)
        try:
            report = json.load(process.stdout)
        finally:
            os.kill(kubelet, signal.SIGCONT)
    cluster.kubectl("wait", "--for=condition=Ready", "node/gpu2")
    assert verdicts(report) == {"gpu1": "pass", "gpu2": "incomplete"}
    assert "stopped answering" in causes(report)["gpu2"]
