"""Which pods of other runs are waited for, and which are deleted."""

from types import SimpleNamespace

import pytest

from gpuproof.fleet.kubernetes import leftovers, pod_state

PULLING, NO_IMAGE = {"waiting": {"reason": "ContainerCreating"}}, {"waiting": {"reason": "ImagePullBackOff"}}


@pytest.mark.parametrize(
    ("node", "phase", "state", "is_deleted", "waits_s"),
    [
        ("gpu1", "Succeeded", {}, True, 0),
        ("gpu1", "Failed", {}, True, 0),
        ("gpu1", "Pending", NO_IMAGE, True, 28),
        ("gpu1", "Pending", PULLING, False, 40),
        ("gpu1", "Running", {"running": {}}, False, 40),
        ("other", "Succeeded", {}, False, 0),
        ("other", "Pending", NO_IMAGE, False, 0),
    ],
)
def test_only_a_pod_that_no_live_run_can_need_is_deleted(monkeypatch, node, phase, state, is_deleted, waits_s):
    pauses, deleted = [], []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(leftovers, "time", clock)
    monkeypatch.setattr(pod_state, "time", clock)
    pod = {
        "metadata": {"name": "pod", "annotations": {"gpuproof/node": node}},
        "status": {"phase": phase, "containerStatuses": [{"name": "gpuproof", "state": state}]},
    }
    server = SimpleNamespace(list_objects=lambda *_: [] if deleted else [pod])

    leftovers.remove_leftovers(server, "pods", {"gpu1"}, deleted.append)

    assert (deleted, sum(pauses)) == (["pod"] * is_deleted, waits_s)
