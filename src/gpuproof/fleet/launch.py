"""Run a command that reads no input on many hosts, and hand over all that each one printed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gpuproof.fleet.ending import MAX_OUTPUT_BYTES, Ending
from gpuproof.fleet.session import TICK_S, Engine, Session
from gpuproof.fleet.stopping import stoppable


@dataclass(frozen=True)
class HostReply:
    """All that one host printed, and how its command ended."""

    host: str
    output: bytes
    ending: Ending


def run_all(
    engine: Engine,
    commands: Mapping[str, Sequence[str]],
    on_reply: Callable[[HostReply], None],
    *,
    parallel: int,
    timeout_s: float,
) -> None:
    """Hand over each host's reply as it arrives.

    Ctrl-C starts no more hosts, stops the running ones and waits for their replies before it is raised again.
    """
    with (
        TemporaryDirectory(prefix="gpuproof-fleet-") as folder,
        engine.start(list(commands), lambda host: stoppable(commands[host]), timeout_s, parallel=parallel) as session,
    ):
        for handle in session.handles.values():
            # The line that `stoppable` waits for before it watches the input.
            handle.write(b"\n")
        replies = _Replies(session, Path(folder), on_reply)
        try:
            replies.gather()
        except KeyboardInterrupt:
            session.stop("interrupt")
            replies.gather()
            raise


class _Replies:
    """Output waits in files, so that hundreds of large replies take no memory."""

    def __init__(self, session: Session, folder: Path, on_reply: Callable[[HostReply], None]) -> None:
        self._session = session
        self._folder = folder
        self._on_reply = on_reply
        self._hosts_with_news: list[str] = []

    def gather(self) -> None:
        while self._hosts_with_news or not self._session.has_ended:
            if not self._hosts_with_news:
                self._hosts_with_news = [handle.host for handle in self._session.wait(TICK_S)]
                continue
            # In this order, a reply that Ctrl-C cuts into is handed over again.
            self._take_news(self._hosts_with_news[0])
            del self._hosts_with_news[0]

    def _take_news(self, host: str) -> None:
        handle = self._session.handles[host]
        file = self._folder / f"{host}.out"
        with file.open("ab") as stream:
            stream.write(handle.read())
            if stream.tell() > MAX_OUTPUT_BYTES:
                handle.stop("flood")
        if handle.ending:
            self._on_reply(HostReply(host, file.read_bytes(), handle.ending))
            file.unlink()
