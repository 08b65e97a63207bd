"""Asking many agents at once, each under a deadline. An agent that fails in any way drops out, with the reason."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from time import monotonic

from pydantic import ValidationError

from gpuproof.fleet.handle import Handle
from gpuproof.fleet.session import Session
from gpuproof.record.agent_messages import SILENCE_S, Reply, Request, line_of
from gpuproof.text import printable
from gpuproof.version import __version__

# Login scripts may print before it, even on the same line.
_REPLY_LINE = re.compile(rb'\{"gpuproof_agent":"([^"]{0,100})".*')
_SAME_VERSION = f"Install gpuproof {__version__} there, or name it with --command."
_TICK_S = 0.25


class OutOfTime(Exception):
    """The whole run has used up its time."""


@dataclass(frozen=True)
class Dropout:
    problem: str
    stopped_answering: bool = False


class AgentCalls:
    def __init__(self, session: Session, timeout_s: float, on_dropout: Callable[[str, Dropout], None]) -> None:
        self._session = session
        self._on_dropout = on_dropout
        self._ends_at = monotonic() + timeout_s
        self._last_heartbeat_at = monotonic()
        self._greeted: set[str] = set()
        self._dropped: set[str] = set()
        self._awaited: set[str] = set()
        self._replies: dict[str, Reply] = {}
        self._other_output: dict[str, bytes] = {}

    def is_alive(self, host: str) -> bool:
        return host not in self._dropped

    def await_greetings(self, patience_s: float, on_progress: Callable[[int], None]) -> None:
        """Hosts start one after another, so each has its own deadline. `on_progress` is told how many are settled."""
        handles = self._session.handles
        self._awaited = set(handles)
        late = f"gpuproof didn't start within {patience_s:.0f} s. Try to log in; raise --timeout if that is only slow."
        try:
            while self._awaited:
                self._take_news()
                for host in [host for host in self._awaited if handles[host].running_for_s > patience_s]:
                    self.drop(host, late)
                on_progress(len(handles) - len(self._awaited))
        finally:
            # After Ctrl-C or a time-out. Left without a problem, these would count as nodes that respond.
            for host in list(self._awaited):
                self.drop(host, "The test was stopped before the node had answered.")

    def ask(self, requests: Mapping[str, Request], deadline_s: float) -> dict[str, Reply]:
        """The replies of those that are still alive afterwards."""
        # They are made beforehand, so that a round's start reaches all nodes together.
        lines = {host: line_of(request) for host, request in requests.items() if self.is_alive(host)}
        self._awaited, self._replies = set(lines), {}
        for host, line in lines.items():
            self._session.handles[host].write(line)
        deadline = monotonic() + deadline_s
        silent = f"The node stopped answering for {deadline_s:.0f} s. Log in, and look at its load and `dmesg`."
        while self._awaited:
            # Read once more after the deadline, in case it was this process that was held up.
            is_late = monotonic() > deadline
            self._take_news()
            if is_late:
                for host in list(self._awaited):
                    self.drop(host, silent, stopped_answering=True)
        return {host: reply for host, reply in self._replies.items() if self.is_alive(host)}

    def ask_each(self, hosts: Iterable[str], request: Request, deadline_s: float) -> dict[str, Reply]:
        return self.ask(dict.fromkeys(hosts, request), deadline_s)

    def drop(self, host: str, problem: str, *, stopped_answering: bool = False) -> None:
        if self.is_alive(host):
            self._dropped.add(host)
            self._awaited.discard(host)
            self._session.handles[host].stop()
            self._on_dropout(host, Dropout(problem, stopped_answering))

    def _take_news(self) -> None:
        if monotonic() > self._ends_at:
            raise OutOfTime
        self._send_heartbeat_if_due()
        for handle in self._session.wait(_TICK_S):
            for line in handle.read_lines():
                self._take_line(handle.host, line)
            if handle.ending:
                self.drop(handle.host, self._explain_ending(handle))

    def _send_heartbeat_if_due(self) -> None:
        """An agent that hears nothing ends, and one may wait long for the others to start."""
        if monotonic() > self._last_heartbeat_at + SILENCE_S / 10:
            self._last_heartbeat_at = monotonic()
            for host in self._greeted:
                self._session.handles[host].write(b"\n")

    def _take_line(self, host: str, line: bytes) -> None:
        match = _REPLY_LINE.search(line)
        if match is None:
            self._other_output[host] = line
            return
        if (version := printable(match[1].decode(errors="replace"))) != __version__:
            self.drop(host, f"The node has gpuproof {version}, which can't work with this one. {_SAME_VERSION}")
            return
        try:
            reply = Reply.model_validate_json(match[0])
        except ValidationError:
            self.drop(host, f"The node's reply can't be read. {_SAME_VERSION}")
            return
        self._greeted.add(host)
        self._other_output.pop(host, None)
        if reply.problem:
            self.drop(host, reply.problem)
        elif host in self._awaited:
            self._awaited.remove(host)
            self._replies[host] = reply

    def _explain_ending(self, handle: Handle) -> str:
        assert handle.ending
        if handle.host in self._greeted:
            otherwise = "The node's agent ended during the test. Look at the node's `dmesg`."
        elif b"No such command 'agent'" in handle.ending.errors:
            return f"The node's gpuproof is too old to test the network. {_SAME_VERSION}"
        else:
            otherwise = "The node's agent never answered. Check --command, login scripts, and that ssh passes on input."
        # The agent's own lines are never quoted, since they hold the secrets that admit a partner.
        return handle.ending.explain(handle.host, otherwise=otherwise, output=self._other_output.get(handle.host, b""))
