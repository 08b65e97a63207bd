"""A node's side of a network test: it does what its standard input asks, and ends when that closes."""

import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import NoReturn

from pydantic import ValidationError

from gpuproof.errors import GpuproofError, InputError, UnavailableError
from gpuproof.node.network.protocol import Transport
from gpuproof.record.agent_messages import SILENCE_S, AgentSettings, Reply, Request, line_of
from gpuproof.units import KIB
from gpuproof.version import __version__

_INPUT, _OUTPUT = 0, 1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# For the transport to free what it holds. The engine cuts the connection soon after.
_GRACE_S = 8.0


def serve(open_transport: Callable[[AgentSettings], Transport], silence_s: float = SILENCE_S) -> None:
    """The transport works in the main thread, where a signal can cut a round short. Another thread listens."""
    lines: SimpleQueue[bytes] = SimpleQueue()
    with suppress(KeyboardInterrupt, ConnectionError):
        for number in _STOP_SIGNALS:
            signal.signal(number, _interrupt_once)
        try:
            _send(Reply(gpuproof_agent=__version__))
            threading.Thread(target=_listen, args=(lines, silence_s), daemon=True).start()
            _answer_requests(lines, open_transport)
        except GpuproofError as error:
            _send(Reply(gpuproof_agent=__version__, problem=str(error)))
        finally:
            _ignore_stop_signals()


def _answer_requests(lines: SimpleQueue[bytes], open_transport: Callable[[AgentSettings], Transport]) -> NoReturn:
    request = _parse(lines.get())
    if request.settings is None:
        raise InputError("The agent was asked to work before it had its settings. Only `gpuproof network` starts it.")
    with closing(open_transport(request.settings)) as transport:
        while True:
            _send(_carry_out(request, transport))
            request = _parse(lines.get())


def _carry_out(request: Request, transport: Transport) -> Reply:
    reply = Reply(gpuproof_agent=__version__)
    match request.action:
        case "open" | "look":
            reply.node = transport.look()
            reply.connect_deadline_s, reply.run_deadline_s = transport.connect_deadline_s, transport.run_deadline_s
        case "offer":
            reply.rendezvous_ids = transport.offer(request.meetings)
        case "connect":
            transport.connect(request.meetings)
        case "run":
            reply.outcomes = transport.run()
    return reply


def _parse(line: bytes) -> Request:
    try:
        return Request.model_validate_json(line)
    except ValidationError:
        raise InputError("The agent can't read its request. Install the same gpuproof on every machine.") from None


def _send(reply: Reply) -> None:
    unsent = line_of(reply)
    while unsent:
        unsent = unsent[os.write(_OUTPUT, unsent) :]


def _listen(lines: SimpleQueue[bytes], silence_s: float) -> None:
    """Not through `sys.stdin`, whose lock this thread would still hold when Python shuts down."""
    unfinished = b""
    with suppress(OSError):
        while select.select([_INPUT], [], [], silence_s)[0] and (data := os.read(_INPUT, 64 * KIB)):
            *whole_lines, unfinished = (unfinished + data).split(b"\n")
            for line in filter(bytes.strip, whole_lines):
                lines.put(line)
    # The input has closed or fallen silent. If the main thread is stuck and can't clean up, the process ends anyway.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_GRACE_S)
    os._exit(UnavailableError.exit_status)


def _interrupt_once(*_: object) -> NoReturn:
    """An engine both closes the input and sends a signal, and the second mustn't cut the cleaning up short."""
    _ignore_stop_signals()
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        # With SIG_IGN, Python would complain of a signal that is already on its way.
        signal.signal(number, lambda *_: None)
