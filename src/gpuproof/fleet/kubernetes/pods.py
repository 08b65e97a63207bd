"""The pods of one run: making, watching and removing them. Requests run in threads, so that no stream waits."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass

from gpuproof.fleet.kubernetes.api_server import ApiError, ApiServer, Json
from gpuproof.fleet.kubernetes.leftovers import remove_leftovers
from gpuproof.fleet.kubernetes.manifest import RUN_LABEL, pod_for
from gpuproof.fleet.kubernetes.nodes import read_ready_node
from gpuproof.fleet.kubernetes.obstacle import Obstacle
from gpuproof.fleet.kubernetes.options import PodOptions
from gpuproof.fleet.kubernetes.pod_state import PodState

_REQUESTS_AT_ONCE = 8
# A pod holds its GPUs until it has gone, and the next run would find them taken.
_REMOVAL_PATIENCE_S = 20


@dataclass
class Pod:
    name: str
    path: str
    state: PodState
    creation: Future[None] | None = None
    """It raises `Obstacle` if there is no pod."""
    may_exist: bool = False
    """From the request to make it, until a refusal or a failed deletion. It then needs to be removed."""
    removal: Future[None] | None = None


class Pods:
    def __init__(self, server: ApiServer, template: Json, options: PodOptions, timeout_s: float) -> None:
        self.server = server
        self.watch_trouble: str | None = None
        """Why the pods' states may be out of date."""
        self.timeout_s = timeout_s
        self._template, self._options = template, options
        self._namespace = f"/api/v1/namespaces/{template['metadata']['namespace']}"
        self._run = secrets.token_hex(4)
        self._pods: dict[str, Pod] = {}
        self._requests = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        self._has_ended = threading.Event()

    def start_watching(self) -> None:
        watches = [
            ("pods", {"labelSelector": f"{RUN_LABEL}={self._run}"}, self._note_pod),
            ("events", {"fieldSelector": "type=Warning,involvedObject.kind=Pod"}, self._note_event),
        ]
        for watch in watches:
            threading.Thread(target=self._watch, args=watch, daemon=True).start()

    def remove_leftovers(self, nodes: Collection[str]) -> None:
        def delete(name: str) -> None:
            self._requests.submit(self._delete, f"{self._namespace}/pods/{name}", {})

        remove_leftovers(self.server, f"{self._namespace}/pods", nodes, delete)

    def make(self, node: str) -> Pod:
        name = f"gpuproof-{self._run}-{len(self._pods) + 1}"
        pod = self._pods[name] = Pod(name, f"{self._namespace}/pods/{name}", PodState())
        pod.creation = self._requests.submit(self._create, pod, node)
        return pod

    def remove(self, pod: Pod) -> None:
        pod.removal = pod.removal or self._requests.submit(self._remove, pod)

    def remove_all(self) -> None:
        """Wait until they have gone, for as long as some do. One that stays still ends by itself."""
        try:
            for pod in self._pods.values():
                self.remove(pod)
            left, give_up_at = len(self._pods), time.monotonic() + _REMOVAL_PATIENCE_S
            while left and time.monotonic() < give_up_at:
                time.sleep(0.05)
                still_left = sum(not _has_gone(pod) for pod in self._pods.values())
                if still_left < left:
                    left, give_up_at = still_left, time.monotonic() + _REMOVAL_PATIENCE_S
        finally:
            self._has_ended.set()
            self._requests.shutdown(wait=False, cancel_futures=True)

    def _create(self, pod: Pod, node_name: str) -> None:
        try:
            node = read_ready_node(self.server, node_name)
            manifest = pod_for(
                node, self._template, self._options, name=pod.name, run=self._run, timeout_s=self.timeout_s
            )
            pod.may_exist = True
            self.server.request("POST", f"{self._namespace}/pods", manifest)
        except ApiError as error:
            # A pod that already exists is ours: the answer to a first try was lost.
            if not error.already_exists:
                if not error.is_transient:
                    pod.may_exist = False
                raise Obstacle("Kubernetes didn't make the pod.", error.message) from error
        pod.state.made_at = time.monotonic()

    def _remove(self, pod: Pod) -> None:
        if pod.creation and not pod.creation.cancel():
            wait([pod.creation])
        if pod.may_exist and not pod.state.is_gone:
            # Kubernetes keeps a deleted pod until its kubelet agrees, which one that is down never does.
            has_kubelet = pod.state.has_reached_kubelet and not pod.state.is_kubelet_silent
            pod.may_exist = self._delete(pod.path, {} if has_kubelet else {"gracePeriodSeconds": 0})

    def _delete(self, path: str, options: Json) -> bool:
        """Whether it was still there, and is now on its way out."""
        with suppress(ApiError):
            self.server.request("DELETE", path, options)
            return True
        return False

    def _watch(self, resource: str, selectors: Mapping[str, str], note: Callable[[str, Json], None]) -> None:
        while not self._has_ended.is_set():
            try:
                for change, subject in self.server.watch(f"{self._namespace}/{resource}", selectors):
                    note(change, subject)
            except ApiError as error:
                self.watch_trouble = error.message
            self._has_ended.wait(1)

    def _note_pod(self, change: str, subject: Json) -> None:
        self.watch_trouble = None
        if pod := self._pods.get(subject["metadata"]["name"]):
            pod.state.note_pod(change, subject)

    def _note_event(self, _change: str, event: Json) -> None:
        if pod := self._pods.get(event["involvedObject"].get("name")):
            pod.state.note_warning(event)


def _has_gone(pod: Pod) -> bool:
    return pod.removal is not None and pod.removal.done() and (pod.state.is_gone or not pod.may_exist)
