"""What one line of a job's log tells. The forms are those of PyTorch 1.13 to 2.9, NCCL 2 and aws-ofi-nccl."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from gpuproof.nccl_log import CHANNEL_LINE, NETWORK_LINE
from gpuproof.readers.jobs.senders import Sender, sender_of

_WARN = "nccl warn "
_CUDA_ERROR = r"\b(?:cuda|hip)(?: runtime| driver)? (?:error|failure)"
# A metric such as `val_error: 0.31` is none.
_EXCEPTION = r"(?:^|(?<=[:\])|] ))(?:\w{1,60}\.){0,8}+_?[a-z][a-z\d]{0,60}(?:error|exception)(?:: (?!\d+\.\d)|:?\s*$)"
# The first that fits counts. A kind is an event's, a rank report's, or one that the reader puts together with others.
_FORMS: tuple[tuple[str, str], ...] = (
    # NCCL's account of how it set itself up. Its other INFO lines tell nothing, whatever words they hold.
    ("joined", r"nccl info .{0,60}?comm \w+ rank (?P<rank>\d{1,6}) nranks (?P<world_size>[1-9]\d{0,5}) "
               r"(?:nnodes (?P<nodes>\d{1,6})|cudadev )"),
    ("network", NETWORK_LINE),
    ("channel", CHANNEL_LINE),
    ("direct-disabled", r"nccl info net/(?P<network>[\w ]{1,40}?) ?: gpu direct rdma disabled for hca"),
    ("no-device", r"nccl info net/ib ?: no device found"),
    ("routine", r"nccl info |nccl work update periodically"),
    ("unusable-device", _WARN + r"(?:net/ib ?: unable to (?:open|query) device|call to ibv_open_device failed)"),
    # The hardware, or the services that it needs.
    ("cuda-ecc", r"uncorrectable ecc error encountered|cuda_?error_?ecc_?uncorrectable"),
    ("cuda-nvlink", r"uncorrectable nvlink error detected|cuda_?error_?nvlink_?uncorrectable"),
    ("cuda-not-ready", r"(?:cuda|error|failure).{0,200}system not yet initialized|cuda_?error_?system_?not_?ready"),
    ("job-lost-gpu", rf"(?:nvmlerror\w*:|{_WARN}nvml\w+\(\) failed:|runtimeerror:.{{0,100}}) gpu is lost"),
    ("hip-exception", r"hw exception by gpu"),
    ("nvls-failed", rf"nvls\.cc:\d+ {_WARN}cuda failure(?!.{{0,20}}out of memory)"
                    rf"|{_WARN}failed to bind nvlink sharp(?!.{{0,100}}out of memory)"),
    ("nccl-port-down", _WARN + r"net/ib ?: (?:(?P<port>\w{1,40}):\d+ )?got [\w -]{0,30}event ?: port error"),
    ("nccl-port-fatal", _WARN + r"net/ib ?: (?P<port>\w{1,40}):\d+ async fatal event:"),
    ("routine", _WARN + r"net/ib ?: .{0,80}event ?: (?:port active|client rereg|gid table|lid change|sm change)"),
    # The network.
    ("flushed", _WARN + r"net/ib\S* ?: got completion .{0,100}?with (?:error|status)[ =](?:\w+\()?5\b"),
    ("transfer-failed", _WARN + r"net/ib\S* ?: (?:got completion .{0,100}?with (?:error|status)[ =](?:\w+\()?\d"
                        r"|.{0,60}async fatal event on)"),
    ("transfer-failed", _WARN + r"(?:net/ofi .{0,60}completed with error"
                        r"|(?:call to ibv_modify_qp|socket|net ?:|call to (?:connect|recv)|connect to).{0,200}"
                        r"(?:timed out|no route to host|network is unreachable))"),
    # PyTorch's watchdog.
    ("timed-out", r"(?:watchdog )?caught collective operation timeout(?:: work\w+\((?:seqnum=(?P<sequence>\d{1,18}), )?"
                  r"optype=(?P<operation>\w{1,40})(?:, numelin=(?P<elements>\d{1,18}))?"
                  r"(?:.{0,200}?timeout\(ms\)=(?P<waited_ms>\d{1,12})\))?)?"),
    ("progress", r"(?:(?:timeout at nccl|detected by watchdog at) work(?: sequence id)?: (?P<sequence>\d{1,18})"
                 r".{0,20}?)?last enqueued (?:nccl )?work: (?P<last_enqueued>-?\d{1,20}), "
                 r"last completed (?:nccl )?work: (?P<last_completed>-?\d{1,20})"),
    ("stuck", r"watchdog got stuck for (?P<waited_s>\d{1,9}) ?seconds"),
    ("mismatch", r"detected mismatch between collectives on ranks"),
    # What a rank says when another has gone.
    ("lost-peer", rf"(?:error|exception|{_WARN}).{{0,300}}(?:connection (?:closed|reset) by (?:remote )?peer"
                  r"|remote process exit|communicator was aborted|failed to recv, got 0 bytes|broken pipe)"
                  rf"|ncclremoteerror:|{_WARN}.{{0,200}}(?:connection refused|software caused connection abort)"),
    # The launchers.
    ("root-cause", r"root cause \(first observed failure\)"),
    ("ended", r"failed \(exitcode: (?P<status>-?\d{1,3})\) local_rank"),
    ("ended", r"process \d+ terminated with signal (?P<signal>sig[a-z]{2,6})"),
    ("ended", r"signalexception: process \d+ got signal"),
    ("stopped", r"detected \d+ oom.kill event|\*\*\* (?:job|step) \S+ on \S+ cancelled at \S+ due to "),
    ("aftermath", r"childfailederror|processraisedexception|calledprocesserror: .{0,300}(?:torchrun|launch|train)"),
    # A GPU that falls off the bus gives these, and so may a faulty kernel or a container without its GPUs.
    ("cuda-failed", rf"{_CUDA_ERROR}.{{0,30}}(?:unspecified launch failure|unknown error|launch timed out"
                    r"|busy or unavailable|no cuda-capable device|peer gpu memory over nvlink)"),
    # The program.
    ("raised", rf"(?:cuda|hip) out of memory|{_CUDA_ERROR}:? (?:\d+ )?['(a-z]|memory access fault by gpu"),
    ("nccl-error", r"\bnccl error(?: in)?:|\bnccl(?:system|internal|unhandledcuda)error:"),
    ("traceback", r"traceback \(most recent call last\)"),
    ("exception", _EXCEPTION),
)  # fmt: skip
_PATTERNS = [(kind, re.compile(form, re.IGNORECASE | re.ASCII)) for kind, form in _FORMS]
# Advice that PyTorch adds to an error, and the failures that nccl-tests reports as its own.
_NOT_A_NOTICE = re.compile(r"\btest (?:nccl|cuda|hip) failure |search for `cudaerror|\bgrep ", re.IGNORECASE)
# Some programs print a whole configuration or sample on one line. Messages come last, after any progress bar.
_LAST_CHARACTERS = 4000


class Notice(NamedTuple):
    kind: str
    fields: dict[str, str]
    sender: Sender
    line: str
    start: int
    """Where in the line its message starts."""

    @property
    def gist(self) -> Hashable:
        """Lines that agree in this tell the same."""
        return self.kind, tuple(self.fields.items()), self.sender


def notice_in(printed: str) -> Notice | None:
    line = printed[-_LAST_CHARACTERS:]
    for kind, pattern in _PATTERNS:
        if found := pattern.search(line):
            if _NOT_A_NOTICE.search(line):
                return None
            fields = {name: value for name, value in found.groupdict().items() if value}
            return Notice(kind, fields, sender_of(line, found.start()), line, found.start())
    return None
