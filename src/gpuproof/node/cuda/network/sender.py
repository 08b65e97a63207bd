"""The agent's side of one endpoint: its worker, which is replaced after any failure, and its current meeting."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from gpuproof.catalog.safeguards import HANG_AFTER_S
from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.child import Child
from gpuproof.node.cuda.network.site_settings import worker_environment
from gpuproof.node.cuda.network.worker_log import WorkerLog
from gpuproof.node.cuda.network.worker_reply import WorkerReply, failure_of
from gpuproof.node.protocol import NodeFault
from gpuproof.record.inventory import Gpu
from gpuproof.record.meetings import Meeting, Outcome
from gpuproof.record.ports import Port

KILL_WAIT_S = 1.0
_WORKER = "gpuproof.node.cuda.network.worker:NetworkWorker"
# Only rank 0 has an id to offer. The other ranks offer this if they will come, and nothing if they won't.
_READY = "ready"


class Sender:
    """Each step has a `begin` and an `end`, so that one thread has all of a node's senders work at once.

    NCCL's calls wait for a dead peer for ever, and ncclCommAbort can hang too. Ending the process always frees the
    GPU, the port and NCCL's listeners.
    """

    def __init__(self, rail: int, gpu: Gpu, ports: Sequence[Port], site: Mapping[str, str]) -> None:
        self.rail, self.gpu, self.ports = rail, gpu, ports
        self.log = WorkerLog()
        self.sent_bytes = 0
        self._environment = worker_environment(site, gpu.uuid or "", ports) | {"NCCL_DEBUG_FILE": self.log.path}
        self._child: Child | None = None
        self._is_starting = False
        self._is_in_meeting = False
        self._reply = WorkerReply(Outcome(rail=rail))

    @property
    def outcome(self) -> Outcome:
        return self._reply.outcome

    def begin_start(self) -> None:
        self.stop()
        self._child = Child(_WORKER, self._environment, HANG_AFTER_S)
        self._child.send("start", self.gpu.index)
        self._is_starting = True

    def end_start(self, until_s: float) -> None:
        if self._is_starting:
            self._receive(until_s, "start")
            self._is_starting = False

    def begin_offer(self, meeting: Meeting) -> None:
        self._reply = WorkerReply(Outcome(rail=self.rail))
        # A round may have been given up, with this worker still waiting in it.
        if self._child is None or self._is_in_meeting:
            try:
                self.begin_start()
            except UnavailableError as error:
                self._fail(error)
        if meeting.rank == 0:
            self._send("offer")

    def end_offer(self, meeting: Meeting, until_s: float) -> str:
        if self.outcome.failure:
            return ""
        try:
            self.end_start(until_s)
            self._is_in_meeting = True
            return str(self._receive(until_s, "listen")) if meeting.rank == 0 else _READY
        except UnavailableError as error:
            self._fail(error)
            return ""

    def begin_connect(self, meeting: Meeting) -> None:
        if self.outcome.failure:
            return
        if meeting.first_rendezvous_id and meeting.next_rendezvous_id:
            self._send("connect", meeting)
        else:
            self._fail(UnavailableError("Another node of the meeting couldn't start NCCL."))

    def begin_run(self) -> None:
        self._send("run")

    def take_reply(self, until_s: float, activity: str) -> None:
        """The end of `connect`, and of `run`."""
        if self.outcome.failure:
            return
        try:
            reply: WorkerReply = self._receive(until_s, activity)
        except UnavailableError as error:
            self._fail(error)
            return
        self.sent_bytes += reply.sent_bytes - self._reply.sent_bytes
        self._reply = reply
        if reply.outcome.failure:
            self.stop()

    def begin_leave(self) -> None:
        self._send("leave")

    def end_leave(self, until_s: float) -> None:
        """The outcome stands either way. A worker that couldn't leave is replaced at the next offer."""
        with suppress(UnavailableError):
            self._receive(until_s, "leave")
            self._is_in_meeting = False

    def stop(self, wait_s: float = KILL_WAIT_S) -> None:
        if self._child:
            self._child.kill(wait_s)
            self.log.read()
        self._child, self._is_starting, self._is_in_meeting = None, False, False

    def _fail(self, error: UnavailableError) -> None:
        outcome = failure_of(self.rail, error)
        outcome.wrong_bytes = self.outcome.wrong_bytes
        self._reply = WorkerReply(outcome, self._reply.sent_bytes)
        self.stop()

    def _send(self, method: str, *arguments: object) -> None:
        if self._child:
            self._child.send(method, *arguments)

    def _receive(self, until_s: float, activity: str) -> Any:
        if self._child is None:
            raise UnavailableError(f"The process for GPU {self.gpu.index} has ended.")
        try:
            return self._child.receive(until_s)
        except TimeoutError:
            detail = f"NCCL on GPU {self.gpu.index} didn't {activity} by the deadline."
            raise NodeFault("hang", [self.gpu.index], detail) from None
