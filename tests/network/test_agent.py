"""One agent, over its standard streams."""

import json
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from network.local_hosts import GPUPROOF, PYTHON

from gpuproof import __version__

OPEN = {"action": "open", "settings": {"transport": "tcp", "interface": "lo"}}
MEETING = {"rail": 0, "rank": 0, "rank_count": 2}


@contextmanager
def started(command=(*GPUPROOF, "agent")):
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, bufsize=1) as agent:
        try:
            assert json.loads(agent.stdout.readline()) == {"gpuproof_agent": __version__}
            yield agent
        finally:
            agent.kill()


def ask(agent, request):
    print(json.dumps(request), file=agent.stdin)
    return json.loads(agent.stdout.readline())


@pytest.mark.parametrize("how", ["input closes", "signal"])
def test_it_ends_in_the_middle_of_a_round_and_leaves_no_port(how):
    with started() as agent, socket.create_server(("127.0.0.1", 0)) as silent_partner:
        assert ask(agent, OPEN)["node"]["endpoints"][0]["name"] == "lo"
        (rendezvous_id,) = ask(agent, {"action": "offer", "meetings": [MEETING]})["rendezvous_ids"]
        meeting = MEETING | {"next_rendezvous_id": f"127.0.0.1 {silent_partner.getsockname()[1]} 00"}
        print(json.dumps({"action": "connect", "meetings": [meeting]}), file=agent.stdin)
        with silent_partner.accept()[0]:
            if how == "signal":
                agent.send_signal(signal.SIGTERM)
            else:
                agent.stdin.close()

            assert (agent.wait(60), agent.stdout.read(), agent.stderr.read()) == (0, "", "")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(rendezvous_id.split()[1])))


def test_it_ends_when_it_hears_nothing():
    with started([*PYTHON, "-c", "from gpuproof.node.network.agent import serve; serve(None, 0.1)"]) as agent:
        assert agent.wait(60) == 0


def test_a_transport_that_cannot_open_gives_its_reason():
    with started() as agent:
        print(file=agent.stdin)
        reply = ask(agent, {"action": "open", "settings": {"transport": "tcp", "interface": "nonesuch0"}})

        assert "no interface nonesuch0" in reply["problem"]
        assert agent.wait(60) == 0


def test_a_request_that_it_cannot_read_is_refused():
    with started() as agent:
        assert "can't read its request" in ask(agent, "hello?")["problem"]
        assert agent.wait(60) == 0


def test_help_does_not_list_it(cli):
    commands = cli("--help").out.partition("Commands:")[2]
    assert "  network " in commands and "  agent " not in commands
