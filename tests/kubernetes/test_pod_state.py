"""When a pod is given up, and in whose words."""

import pytest

from gpuproof.fleet.kubernetes import pod_state
from gpuproof.fleet.kubernetes.pod_state import PodState


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(pod_state, "time", Clock())
    return pod_state.time


def pod(ready=None, metadata=None, **state):
    status = {"containerStatuses": [{"name": "gpuproof", "state": state, "ready": "running" in state}]}
    return {"metadata": metadata or {}, "status": status | {"conditions": [{"type": "Ready", "status": str(ready)}]}}


def state_after(*pods):
    state = PodState(made_at=0)
    for each in pods:
        state.note_pod("MODIFIED", each)
    return state


def test_a_failed_pull_is_given_up_after_a_retry_and_with_its_first_cause(clock):
    state = state_after(
        pod(waiting={"reason": "ErrImagePull", "message": "denied"}), pod(waiting={"reason": "ImagePullBackOff"})
    )
    state.note_warning({"reason": "Failed", "message": "ImagePullBackOff", "lastTimestamp": "2026-01-01T00:00:00Z"})
    assert (state.why_it_wont_start(1800), state.what_holds_it_up) == (None, "ErrImagePull: denied")
    clock.now = 21
    assert state.why_it_wont_start(1800).args == ("The node can't pull the image.", "ErrImagePull: denied")


def test_a_slow_pull_is_waited_for_but_not_a_silent_kubelet(clock):
    pulling, ignored = state_after(pod(waiting={"reason": "ContainerCreating"})), state_after({"metadata": {}})
    clock.now = 600
    assert pulling.why_it_wont_start(1800) is None
    assert "kubelet" in ignored.why_it_wont_start(1800).cause
    assert "half of --timeout" in pulling.why_it_wont_start(900).cause


@pytest.mark.parametrize(
    ("reason", "seconds", "is_given_up"),
    [("FailedMount", (0, 31), True), ("FailedMount", (0, 1, 0), False), ("DNSConfigForming", (0, 31), False)],
)
def test_only_a_failure_that_keeps_repeating_ends_the_wait(clock, reason, seconds, is_given_up):
    state = state_after(pod(waiting={"reason": "ContainerCreating"}))
    for second in seconds:
        state.note_warning({"reason": reason, "lastTimestamp": f"2026-01-01T00:00:{second:02}Z"})
    clock.now = 300
    assert (state.why_it_wont_start(1800) is not None) == is_given_up


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (pod(False, running={}), "stopped answering"),
        (pod(True, {"deletionTimestamp": "now"}, running={}), "deleted the pod"),
        (pod(False, terminated={"reason": "OOMKilled", "exitCode": 137}), "OOMKilled (exit code 137)"),
        ({"metadata": {}, "status": {"phase": "Failed", "reason": "Evicted", "message": "low"}}, "Evicted: low"),
        ({"metadata": {}, "status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}, "hold its GPUs"),
    ],
)
def test_why_a_running_pod_ended(last, words):
    assert state_after(pod(True, running={})).why_it_ended() is None
    assert words in " ".join(state_after(pod(True, running={}), last).why_it_ended().args)
