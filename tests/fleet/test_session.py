"""Talking to many commands from one thread. The commands run here."""

import resource
import subprocess
import sys

import pytest

from gpuproof.errors import InputError
from gpuproof.fleet import handle as handles
from gpuproof.fleet import session as sessions
from gpuproof.fleet.programs import ProgramEngine


class Here(ProgramEngine):
    needs = ()

    def command(self, host, remote, timeout_s):
        return list(remote)


@pytest.fixture(autouse=True)
def _short_ticks(monkeypatch):
    monkeypatch.setattr(sessions, "TICK_S", 0.002)


def finish(session):
    while not session.has_ended:
        session.wait(1)


def test_every_host_answers_line_by_line_and_ends_with_its_input():
    hosts = [f"gpu{number}" for number in range(40)]
    answers = {host: [] for host in hosts}
    with Here().start(hosts, lambda _: ["cat"], 60) as session:
        for host, handle in session.handles.items():
            handle.write(f"{host}\nhalf a li".encode())
        while not all(answers.values()):
            for handle in session.wait(1):
                answers[handle.host] += handle.read_lines()
    assert answers == {host: [host.encode()] for host in hosts}
    assert {handle.ending.status for handle in session.handles.values()} == {0}


def test_a_host_that_reads_nothing_holds_up_no_other():
    commands = {"deaf": ["sleep", "60"], "sound": ["cat"]}
    line, answers = b"x" * 3_000_000, []
    with pytest.raises(KeyboardInterrupt), Here().start(list(commands), commands.get, 60) as session:
        for handle in session.handles.values():
            handle.write(line + b"\n")
        while not answers:
            answers = [answer for handle in session.wait(1) for answer in handle.read_lines()]
        raise KeyboardInterrupt
    assert answers == [line]


@pytest.mark.parametrize(
    ("script", "timeout_s", "words"),
    [
        ("echo No GPU on gpu1 >&2; exit 3", 60, 'status 3. Its last output: "No GPU on HOST"'),
        ("no-such-program", 60, "isn't on the node's PATH"),
        ("exec sleep 60", 0.01, "ran out of time"),
        ("exec yes", 60, "was cut off"),
        ("exec yes >&2", 60, "was cut off"),
    ],
)
def test_an_ending_is_explained(monkeypatch, script, timeout_s, words):
    monkeypatch.setattr(handles, "STOP_GRACE_S", 0.05)
    monkeypatch.setattr(handles, "MAX_OUTPUT_BYTES", 10_000)
    with Here().start(["gpu1"], lambda _: ["sh", "-c", script], timeout_s) as session:
        finish(session)
    assert words in session.handles["gpu1"].ending.explain("gpu1")


def test_a_host_that_is_stopped_before_its_turn_never_starts(tmp_path):
    with Here().start(["gpu1", "gpu2"], lambda host: ["touch", tmp_path / host], 60) as session:
        session.handles["gpu1"].stop()
        finish(session)
    assert [file.name for file in tmp_path.glob("gpu*")] == ["gpu2"]


def test_the_limit_on_open_files_is_raised_as_far_as_needed():
    code = "import resource; from gpuproof.fleet.ssh import Ssh\n"
    code += "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))\n"
    code += "with Ssh().start([str(n) for n in range(300)], list, 1): print(resource.getrlimit(resource.RLIMIT_NOFILE))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(348, 512)\n"


def test_more_hosts_than_open_files_are_refused_before_any_starts(monkeypatch):
    def refuse(*_):
        raise ValueError

    monkeypatch.setattr(resource, "getrlimit", lambda _: (50, 50))
    monkeypatch.setattr(resource, "setrlimit", refuse)
    with pytest.raises(InputError, match="ulimit -Hn"), Here().start(["a", "b", "c"], lambda _: ["cat"], 60):
        pass
