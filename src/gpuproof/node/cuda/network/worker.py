"""One endpoint's CUDA and NCCL calls. It lives in a child process that sees one GPU, and ends after any failure."""

from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.devices import Devices
from gpuproof.node.cuda.driver import start_cuda
from gpuproof.node.cuda.libraries import Nccl
from gpuproof.node.cuda.network.ring import Ring
from gpuproof.node.cuda.network.worker_reply import WorkerReply, failure_of
from gpuproof.record.meetings import Meeting, Outcome

_ADVICE = "Check the port, and NCCL's settings on both nodes."


class NetworkWorker:
    _ring: Ring

    def start(self, gpu: int) -> None:
        start_cuda()
        self._nccl = Nccl(_ADVICE)
        devices = Devices({gpu: 0}, lambda: None)
        devices.open([gpu])
        self._stream = devices.stream(gpu)
        # A communicator of one shows that NCCL works here before a peer can be blamed. It is never destroyed, since
        # NCCL would unload the network's plug-in with its last communicator, and load it again in every round.
        self._nccl.join(devices[gpu], self._nccl.new_unique_id(), 0, 1)

    def offer(self) -> str:
        return bytes(self._nccl.new_unique_id()).hex()

    def connect(self, meeting: Meeting) -> WorkerReply:
        self._rail, self._ring = meeting.rail, Ring(self._nccl, self._stream, meeting)
        try:
            self._ring.join()
            self._ring.warm_up()
        except UnavailableError as error:
            return self._reply(failure_of(self._rail, error))
        return self._reply(Outcome(rail=self._rail))

    def run(self) -> WorkerReply:
        try:
            return self._reply(Outcome(rail=self._rail, gb_s=self._ring.measure_gb_s()))
        except UnavailableError as error:
            return self._reply(failure_of(self._rail, error))

    def leave(self) -> None:
        self._ring.leave()

    def _reply(self, outcome: Outcome) -> WorkerReply:
        """Wrong bytes count even if the meeting failed later. Only a whole one can say that there were none."""
        if self._ring.wrong_bytes or outcome.gb_s is not None:
            outcome.wrong_bytes = self._ring.wrong_bytes
        return WorkerReply(outcome, self._ring.sent_bytes)
