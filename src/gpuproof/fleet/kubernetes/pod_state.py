"""What is known of a pod, and whether that is reason to give up on it."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

from gpuproof.fleet.kubernetes.api_server import Json
from gpuproof.fleet.kubernetes.manifest import CONTAINER
from gpuproof.fleet.kubernetes.obstacle import Obstacle, condition_of, reason_in

# The kubelet tries a failed pull, mount or sandbox again within this time, and a busy registry often serves it then.
RETRY_PATIENCE_S = 20
# A kubelet takes its pod in a second or two, but a node that has died still counts as ready for 50 s.
KUBELET_PATIENCE_S = 40
_LEAST_START_PATIENCE_S = 60
_NORMAL_WAITING_REASONS = ("ContainerCreating", "PodInitializing")
# Other warnings, such as DNSConfigForming, repeat while a pod starts well.
_BLOCKING_WARNINGS = ("Failed", "NetworkNotReady")
_NO_ROOM_REASONS = ("OutOf", "UnexpectedAdmissionError")


@dataclass(frozen=True)
class _Stuck:
    since: float
    obstacle: Obstacle


@dataclass
class PodState:
    """The threads that watch the cluster write it, one whole field at a time."""

    made_at: float = field(default_factory=time.monotonic)
    has_reached_kubelet: bool = False
    is_running: bool = False
    is_kubelet_silent: bool = False
    is_gone: bool = False
    _end: Obstacle | None = None
    _was_ready: bool = False
    _stuck: _Stuck | None = None
    _first_warning_at: datetime | None = None
    _last_warning: str = ""

    def note_pod(self, change: str, pod: Json) -> None:
        status = pod.get("status", {})
        containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
        self.has_reached_kubelet = bool(containers or status.get("startTime"))
        self._note_waiting(containers)
        is_ready = condition_of(status, "Ready").get("status") == "True"
        # When a kubelet falls silent, the control plane marks its pods as not ready, and changes nothing else.
        looks_sound = bool(containers) and all(each.get("ready") for each in containers)
        self.is_kubelet_silent = self._was_ready and looks_sound and not is_ready
        self._was_ready |= is_ready
        self._end = self._end or _end_of(pod, containers, is_deleted=change == "DELETED")
        self.is_running = any(each["name"] == CONTAINER and "running" in each.get("state", {}) for each in containers)
        self.is_gone = change == "DELETED"

    def note_warning(self, event: Json) -> None:
        """A volume or a sandbox that can't be set up shows only in events."""
        if not (event.get("reason", "").startswith(_BLOCKING_WARNINGS) and event.get("lastTimestamp")):
            return
        self._last_warning = reason_in(event)
        given_at = datetime.fromisoformat(event["lastTimestamp"])
        self._first_warning_at = min(given_at, self._first_warning_at or given_at)
        if (given_at - self._first_warning_at).total_seconds() >= RETRY_PATIENCE_S and self._stuck is None:
            # By the cluster's own clock the retries have had their time, so no more is given by ours.
            self._stuck = _Stuck(-inf, Obstacle("The pod can't be set up.", self._last_warning))

    def why_it_ended(self) -> Obstacle | None:
        if self.is_kubelet_silent:
            return Obstacle("The node stopped answering Kubernetes, and may have died.")
        return self._end

    @property
    def what_holds_it_up(self) -> str:
        return self._stuck.obstacle.message if self._stuck else self._last_warning

    def has_been_stuck_for(self, seconds: float) -> bool:
        return self._stuck is not None and not self.is_running and time.monotonic() - self._stuck.since >= seconds

    def why_it_wont_start(self, timeout_s: float) -> Obstacle | None:
        if self._end:
            return self._end
        if self._stuck and self.has_been_stuck_for(RETRY_PATIENCE_S):
            return self._stuck.obstacle
        if not self.has_reached_kubelet and time.monotonic() - self.made_at >= KUBELET_PATIENCE_S:
            return Obstacle(f"The node's kubelet didn't take the pod in {KUBELET_PATIENCE_S} s, and may be down.")
        # In a test of the network, all other nodes wait for this one.
        if time.monotonic() - self.made_at >= max(timeout_s / 2, _LEAST_START_PATIENCE_S):
            cause = "The pod hadn't started after half of --timeout. Raise that if the image is slow to pull."
            return Obstacle(cause, self.what_holds_it_up)
        return None

    def _note_waiting(self, containers: list[Json]) -> None:
        for container in containers:
            waiting = container.get("state", {}).get("waiting", {})
            if waiting.get("reason") in (None, *_NORMAL_WAITING_REASONS):
                continue
            is_image = "Image" in waiting["reason"] or "Registry" in waiting["reason"]
            cause = "The node can't pull the image." if is_image else "The pod can't be set up."
            # The first message stays, since it has the cause and later ones may only speak of backing off.
            if self._stuck is None:
                self._stuck = _Stuck(time.monotonic(), Obstacle(cause, reason_in(waiting)))


def _end_of(pod: Json, containers: list[Json], *, is_deleted: bool) -> Obstacle | None:
    status = pod.get("status", {})
    disruption = reason_in(condition_of(status, "DisruptionTarget"))
    if is_deleted or "deletionTimestamp" in pod["metadata"]:
        return Obstacle("Someone else deleted the pod.", disruption)
    if status.get("reason", "").startswith(_NO_ROOM_REASONS):
        return Obstacle("The node has no room for the pod: other pods may hold its GPUs.", reason_in(status))
    if status.get("phase") == "Failed" and reason_in(status):
        return Obstacle("The node refused or ended the pod.", reason_in(status))
    for container in containers:
        ended = container.get("state", {}).get("terminated")
        if ended and (container["name"] == CONTAINER or status.get("phase") == "Failed"):
            words = f"{reason_in(ended)} (exit code {ended.get('exitCode')})"
            return Obstacle("The pod's container ended early.", disruption or words)
    return None
