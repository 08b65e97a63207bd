"""Rounds among real agents, some of which fail."""

import time
from contextlib import contextmanager

import pytest
from network.local_hosts import GREET, LocalHosts

from gpuproof import __version__
from gpuproof.fleet import agent_calls, agents
from gpuproof.fleet.ssh import Ssh
from gpuproof.record.agent_messages import AgentSettings
from gpuproof.record.meetings import Outcome
from gpuproof.record.network import Pair

SETTINGS = AgentSettings(transport="tcp", interface="lo")
PAIRS = [Pair(0, "a", "b"), Pair(0, "c", "d")]


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    hosts = LocalHosts(tmp_path, monkeypatch)
    yield hosts
    assert hosts.running() == []


@contextmanager
def cluster_of(names, timeout_s=600):
    with agents.start_agents(Ssh(), names, ["gpuproof"], timeout_s) as cluster:
        cluster.start(SETTINGS, lambda settled: None)
        yield cluster


def paths_of(flows):
    assert all(flow.gb_s > 0 and flow.wrong_bytes == 0 for flow in flows)
    return [flow.src_node + flow.dst_node for flow in flows]


def problems_of(cluster):
    return {node.name: node.problem for node in cluster.nodes if node.problem}


def test_pairs_and_a_ring_run_whatever_login_scripts_print(hosts):
    hosts.add("a", "b")
    hosts.add("c", before=r"""printf 'Welcome!\n{"motd": 1}\n\377no end of line'""")
    with cluster_of("abc") as cluster:
        flows = cluster.run_pairs([Pair(0, "c", "a")])
        (ring,) = cluster.run_all_reduce(["b", "c", "a"], [0])
        cluster.look_again()

    assert paths_of(flows) == ["ca", "ac"]
    assert {(flow.src_port, flow.dst_port) for flow in flows} == {("lo", "lo")}
    assert ring.bus_gb_s > 0 and (ring.wrong_bytes, ring.failure) == (0, None)
    assert [node.name for node in cluster.nodes if node.endpoints[0].sent_bytes] == ["a", "b", "c"]
    assert problems_of(cluster) == {}


def test_nodes_that_never_take_part_each_say_why(hosts):
    hosts.add("missing", before="exit 127")
    hosts.add("old", before="""echo "Error: No such command 'agent'." >&2; exit 2""")
    hosts.add("newer", before="""echo '{"gpuproof_agent":"99.0","novelty":1}'; exec cat""")
    hosts.add("garbled", before=f"""echo '{{"gpuproof_agent":"{__version__}","nod'; exec cat""")
    hosts.add("echo", before="echo Your password has expired; exit 0")
    with cluster_of(["missing", "old", "newer", "garbled", "echo", "unreachable"]) as cluster:
        problems = problems_of(cluster)

    assert "isn't on the node's PATH" in problems["missing"]
    assert "too old" in problems["old"]
    assert "has gpuproof 99.0" in problems["newer"] and f"Install gpuproof {__version__}" in problems["newer"]
    assert "can't be read" in problems["garbled"]
    assert "never answered" in problems["echo"] and "Your password has expired" in problems["echo"]
    assert "unreachable" in problems["unreachable"]
    assert not any(node.stopped_answering or node.endpoints for node in cluster.nodes)


def test_a_login_that_hangs_costs_a_part_of_the_time(hosts):
    hosts.add("a", before="exec cat")
    with cluster_of("a", timeout_s=2) as cluster:
        (node,) = cluster.nodes

    assert "didn't start within 1 s" in node.problem and not node.stopped_answering


@pytest.mark.parametrize("call", ["offer", "run"])
def test_a_node_that_dies_costs_only_its_own_flows(hosts, call):
    hosts.add("a", "b", "c")
    hosts.add("d", mishap=f"{call}:KILL:1")
    with cluster_of("abcd") as cluster:
        assert paths_of(cluster.run_pairs(PAIRS)) == ["ab", "ba"]
        assert cluster.run_all_reduce("abcd", [0]) == []
        assert paths_of(cluster.run_pairs([Pair(0, "a", "c"), Pair(0, "b", "d")])) == ["ac", "ca"]
        cluster.look_again()

    assert list(problems_of(cluster)) == ["d"]
    assert "ended during the test" in cluster.nodes[3].problem
    assert "127.0.0.1" not in cluster.nodes[3].problem
    assert not cluster.nodes[3].stopped_answering


def test_a_node_that_hangs_has_stopped_answering_and_the_others_finish(hosts, monkeypatch):
    monkeypatch.setenv("PATIENCE_S", "2")
    monkeypatch.setattr(agents, "_MARGIN_S", 1)
    hosts.add("a", "b", "c")
    hosts.add("d", mishap="offer:HANG:1")
    with cluster_of("abcd") as cluster:
        assert paths_of(cluster.run_pairs(PAIRS)) == ["ab", "ba"]
        assert paths_of(cluster.run_pairs([Pair(0, "a", "c")])) == ["ac", "ca"]

    assert [node.stopped_answering for node in cluster.nodes] == [False, False, False, True]
    assert list(problems_of(cluster)) == ["d"]


def test_the_end_of_the_runs_time_blames_no_node(hosts, monkeypatch):
    def pass_the_time(settled):
        if settled:
            monkeypatch.setattr(agent_calls, "monotonic", lambda: time.monotonic() + 601)

    hosts.add("a", before=f"{GREET}; exec cat >/dev/null")
    with agents.start_agents(Ssh(), "a", ["gpuproof"], 600) as cluster, pytest.raises(agent_calls.OutOfTime):
        cluster.start(SETTINGS, pass_the_time)

    assert problems_of(cluster) == {}


def test_a_node_that_had_not_answered_by_ctrl_c_does_not_count_as_responding(hosts):
    def interrupt(settled):
        if settled:
            raise KeyboardInterrupt

    hosts.add("early", before=f"{GREET}; exec cat >/dev/null")
    hosts.add("late", before="exec cat >/dev/null")
    with agents.start_agents(Ssh(), ["early", "late"], ["gpuproof"], 600) as cluster, pytest.raises(KeyboardInterrupt):
        cluster.start(SETTINGS, interrupt)

    assert problems_of(cluster) == {"late": "The test was stopped before the node had answered."}


def test_an_agent_that_waits_for_the_others_hears_that_the_run_is_alive(hosts, monkeypatch, tmp_path):
    monkeypatch.setattr(agent_calls, "SILENCE_S", 0.1)
    heard = tmp_path / "heard"
    hosts.add("early", before=f'{GREET}; read -r line; echo "[$line]" >{heard}; exit')
    hosts.add("late", before=f"until [ -e {heard} ]; do sleep 0.02; done; exit")

    with cluster_of(["early", "late"]):
        assert heard.read_text() == "[]\n"


def test_a_ring_is_as_good_as_its_worst_rank():
    fast, slow = Outcome(rail=0, gb_s=9, wrong_bytes=1), Outcome(rail=0, gb_s=2, wrong_bytes=4)
    hung, broken = Outcome(rail=0, failure="hang"), Outcome(rail=0, failure="error", detail="Reset.")

    assert agents._all_reduce_result(0, [fast, slow]).model_dump(exclude_none=True) == {
        "rail": 0,
        "bus_gb_s": 2,
        "wrong_bytes": 5,
    }
    failed = agents._all_reduce_result(0, [fast, hung, broken])
    assert (failed.bus_gb_s, failed.failure, failed.detail, failed.wrong_bytes) == (None, "error", "Reset.", 1)
    assert agents._all_reduce_result(0, [fast, Outcome(rail=0)]).bus_gb_s is None
