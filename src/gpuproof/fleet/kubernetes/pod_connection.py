"""One node's command: wait for its pod, exec in it, and find out why it ended."""

import selectors
import time
from collections.abc import Sequence

from gpuproof.fleet.ending import Ending
from gpuproof.fleet.kubernetes.api_server import ApiError
from gpuproof.fleet.kubernetes.exec_stream import ExecStream
from gpuproof.fleet.kubernetes.obstacle import Obstacle
from gpuproof.fleet.kubernetes.pods import Pods

# The pod's status tells why a stream broke, but a moment later.
_STATUS_PATIENCE_S = 5
_BROKEN_STREAM = "The connection to the pod broke."
_REFUSED_EXEC = "Nothing could be started in the pod."


class PodConnection:
    def __init__(self, pods: Pods, node: str, command: Sequence[str], selector: selectors.BaseSelector) -> None:
        self._pods, self._command, self._selector = pods, command, selector
        self._pod = pods.make(node)
        self._stream: ExecStream | None = None
        self._early_input = b""
        self._broke_at: float | None = None
        self._ending: Ending | None = None

    @property
    def has_started(self) -> bool:
        return self._stream is not None

    @property
    def error_bytes(self) -> int:
        return self._stream.errors.total_bytes if self._stream else 0

    def write(self, data: bytes) -> None:
        if self._stream:
            self._stream.write(data)
        else:
            self._early_input += data

    def read(self) -> bytes:
        return self._stream.output.read() if self._stream else b""

    def close_input(self) -> None:
        if self._stream:
            self._stream.close_input()
        else:
            words = self._pod.state.what_holds_it_up or "the pod was still Pending"
            self._end(Obstacle("The pod hadn't started.", words))

    def cut(self) -> None:
        self._end(None)

    def poll(self) -> Ending | None:
        if self._ending is None:
            try:
                if self._stream:
                    self._follow(self._stream)
                else:
                    self._exec_once_running()
            except Obstacle as obstacle:
                self._end(obstacle)
        return self._ending

    def _exec_once_running(self) -> None:
        pod = self._pod
        if not (pod.creation and pod.creation.done()):
            return
        # This raises the obstacle, if the pod couldn't be made.
        pod.creation.result()
        if pod.state.is_running and not pod.state.why_it_ended():
            try:
                self._stream = ExecStream(self._pods.server, pod.path, self._command, self._selector)
            except ApiError as error:
                raise Obstacle(_REFUSED_EXEC, error.message) from error
            self._stream.write(self._early_input)
        elif obstacle := pod.state.why_it_wont_start(self._pods.timeout_s):
            if self._pods.watch_trouble and not pod.state.has_reached_kubelet:
                raise Obstacle("The pod couldn't be watched.", self._pods.watch_trouble)
            raise obstacle

    def _follow(self, stream: ExecStream) -> None:
        stream.advance()
        state = self._pod.state
        if stream.status is not None:
            self._end(None)
            return
        obstacle = state.why_it_ended()
        if stream.is_open and not obstacle:
            return
        if obstacle and not stream.is_open:
            raise obstacle
        # Only one of the two has ended. The pod's status, or the last of the output, may still be on its way.
        self._broke_at = self._broke_at or time.monotonic()
        if time.monotonic() - self._broke_at > _STATUS_PATIENCE_S:
            cause = _BROKEN_STREAM if stream.was_accepted else _REFUSED_EXEC
            raise obstacle or Obstacle(cause, stream.complaint)

    def _end(self, obstacle: Obstacle | None) -> None:
        if self._ending:
            return
        stream = self._stream
        if stream:
            stream.close()
        self._pods.remove(self._pod)
        self._ending = Ending(
            status=stream.status if stream else None,
            errors=stream.last_errors if stream else b"",
            cause=obstacle.cause if obstacle else None,
            # Without the pod's name, a node shares one entry of the report with all that say the same.
            kubernetes_says=obstacle.message.replace(self._pod.name, "POD") if obstacle else "",
        )
