"""The `nccl` transport, between stand-in machines."""

import itertools
import json
import os
import shlex
from contextlib import ExitStack, closing

import pytest
from network.local_hosts import GPUPROOF, LocalHosts
from standin.world import is_alive
from transport_rounds import meet, run_round

from gpuproof.errors import InputError, UnavailableError
from gpuproof.node.cuda.host import ROOT_VARIABLE
from gpuproof.node.cuda.network import open_nccl_transport, sender, transport
from gpuproof.node.cuda.ports import read_ports
from gpuproof.node.simulated.machine import Machine
from gpuproof.node.simulated.spec import load_spec
from gpuproof.record.meetings import Meeting

SOUND_GB_S = pytest.approx(48, rel=0.02)


@pytest.fixture
def next_machine(machine, monkeypatch):
    """A stand-in with GPUs of its own. By default it has two, with a 400G port each."""
    seeds = itertools.count(1)
    for name in [name for name in os.environ if name.startswith("NCCL_")]:
        monkeypatch.delenv(name)

    def make(node=None, **settings):
        return machine({"rails": 2, "port_gbit_s": 400, "seed": next(seeds), **(node or {})}, **settings)

    return make


@pytest.fixture
def agent(next_machine, monkeypatch):
    """A transport on a new stand-in, which is its `standin`. To save time, only its workers are other processes."""
    monkeypatch.setattr(transport, "read_ports_in_child", read_ports)
    with ExitStack() as transports:

        def make(node=None, chosen=None, **settings):
            standin = next_machine(node, **settings)
            inventory = Machine(load_spec(standin.settings.node)).inventory()
            opened = transports.enter_context(closing(transport.NcclTransport(inventory, chosen)))
            opened.standin = standin
            opened.start()
            return opened

        yield make


def look(agent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(ROOT_VARIABLE, agent.standin.variables[ROOT_VARIABLE])
        return agent.look()


def test_a_pair_runs_on_all_rails_and_a_slow_port_slows_only_its_own(agent):
    first, second = agent(), agent(port_trouble={"mlx5_1": "slow"})
    before = look(first)
    assert [(each.name, each.rail, each.gpu, each.gbit_s) for each in before.endpoints] == [
        ("mlx5_0", 0, 0, 400),
        ("mlx5_1", 1, 1, 400),
    ]
    for outcomes in run_round([first, second], rails=[0, 1]):
        assert [(each.rail, each.gb_s, each.wrong_bytes, each.failure) for each in outcomes] == [
            (0, SOUND_GB_S, 0, None),
            (1, pytest.approx(24, rel=0.02), 0, None),
        ]
    after = look(first)
    assert before.identity == after.identity != look(second).identity
    assert all(port.elapsed_s for port in after.ports)
    for endpoint, gb_s in zip(after.endpoints, (48, 24), strict=True):
        assert (endpoint.nccl_network, endpoint.uses_gpudirect) == ("IB", True)
        assert 1e9 * gb_s < endpoint.sent_bytes < 1.5e9 * gb_s
        assert endpoint.counted_bytes == pytest.approx(endpoint.sent_bytes, rel=0.001)
    first.close()
    assert not any(map(is_alive, first.standin.processes()))


def test_corruption_shows_at_the_receiver_and_in_every_rank_of_an_all_reduce(agent):
    one_rail = {"gpus": 1, "rails": 1}
    agents = [agent(one_rail), agent(one_rail, port_trouble={"mlx5_0": "corrupt"}), agent(one_rail)]
    (received,), (sent,) = run_round(agents[:2], rails=[0])
    assert received.wrong_bytes > 0 == sent.wrong_bytes
    for (outcome,) in run_round(agents, rails=[0], is_all_reduce=True):
        assert outcome.gb_s == SOUND_GB_S and outcome.wrong_bytes > 0
    for (outcome,) in run_round(agents[::2], rails=[0], is_all_reduce=True):
        assert (outcome.gb_s, outcome.wrong_bytes) == (SOUND_GB_S, 0)


@pytest.mark.parametrize("trouble", ["hung", "dead"])
def test_a_failed_meeting_costs_no_other_and_no_later_round(agent, monkeypatch, trouble):
    monkeypatch.setattr(sender, "HANG_AFTER_S", 2)
    first, bad, third = agent(), agent(port_trouble={"mlx5_0": trouble}), agent(chosen=[0])
    (failed, sound), (failed_too, sound_too) = run_round([first, bad], rails=[0, 1])
    assert sound.gb_s == sound_too.gb_s == SOUND_GB_S
    assert (failed.gb_s, failed.wrong_bytes, failed_too.gb_s) == (None, None, None)
    if trouble == "hung":
        # Whichever rank gives up first may be a lost peer to the other.
        assert "hang" in (failed.failure, failed_too.failure)
    else:
        assert failed.failure == failed_too.failure == "error" and "status=12" in failed.detail
    assert [outcomes[0].gb_s for outcomes in run_round([first, third], rails=[0])] == [SOUND_GB_S] * 2


def test_a_peer_that_never_comes_costs_one_deadline_and_a_round_may_be_given_up(agent, monkeypatch):
    first, second = agent(chosen=[0]), agent(chosen=[0])
    meetings = meet([first, second], rails=[0])
    with monkeypatch.context() as patch:
        patch.setattr(transport, "CONNECT_WITHIN_S", 0.3)
        first.connect(meetings[0])
    (outcome,) = first.run()
    assert (outcome.failure, outcome.detail) == ("hang", "NCCL on GPU 0 didn't connect by the deadline.")
    assert [outcomes[0].gb_s for outcomes in run_round([first, second], rails=[0])] == [SOUND_GB_S] * 2
    assert first.offer([Meeting(rail=0, rank=1, rank_count=2)]) != [""]
    first.connect([Meeting(rail=0, rank=1, rank_count=2)])
    assert first.run()[0].detail == "Another node of the meeting couldn't start NCCL."


def test_slower_ways_are_read_from_the_log_even_if_the_meeting_fails(agent):
    staged, on_sockets = agent(chosen=[0], has_gpudirect=False), agent(chosen=[0], nccl_uses_sockets=True)
    without_ports = agent({"rails": 0})
    assert [outcomes[0].failure for outcomes in run_round([staged, on_sockets], rails=[0])] == ["error"] * 2
    assert look(on_sockets).endpoints[0].nccl_network == "Socket"
    assert run_round([without_ports, on_sockets], rails=[0])[0][0].gb_s == pytest.approx(2, rel=0.02)
    (endpoint,) = look(without_ports).endpoints
    assert (endpoint.name, endpoint.gbit_s, endpoint.nccl_network) == ("sockets", None, "Socket")
    assert (endpoint.uses_gpudirect, endpoint.counted_bytes) == (None, None)
    run_round([staged, agent(chosen=[0])], rails=[0])
    (endpoint,) = look(staged).endpoints
    assert (endpoint.nccl_network, endpoint.uses_gpudirect) == ("IB", False)


@pytest.mark.parametrize(
    ("function", "number"), [("ncclGetUniqueId", 2), ("ncclCommInitRank", 2), ("ncclCommGetAsyncError", 1)]
)
def test_a_failed_call_is_named(agent, function, number):
    trouble = {"mlx5_0": "hung"} if function == "ncclCommGetAsyncError" else {}
    failing = agent(chosen=[0], mishap=(function, number, "error"), port_trouble=trouble)
    (meeting,) = meet([failing], rails=[0])[0]
    failing.connect([meeting])
    (outcome,) = failing.run()
    assert outcome.failure == "error" and function in outcome.detail


def test_gpus_that_are_busy_hidden_not_chosen_or_without_a_port_leave_the_others_on_their_rails(
    next_machine, monkeypatch
):
    faults = {"fault": [{"kind": "port-down", "gpus": [3]}], "card": [{"gpus": [2], "busy": True}]}
    next_machine({"gpus": 8, "rails": 8, **faults})
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,3,4,5")
    with closing(open_nccl_transport([2, 3, 4])) as opened:
        seen = opened.look()
    assert [(each.name, each.rail, each.gpu) for each in seen.endpoints] == [("mlx5_4", 4, 4)]
    assert (seen.busy_gpus, seen.gpus_not_chosen, len(seen.ports)) == ([2], [1, 5], 8)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"absent": ["cuda"]}, "libcuda.so.1 can't be loaded"), ({"prohibited": [1]}, "with --gpus")],
)
def test_a_node_whose_gpus_cant_be_opened_says_why(next_machine, settings, words):
    next_machine(**settings)
    with pytest.raises(UnavailableError, match=words):
        open_nccl_transport(None)


@pytest.mark.parametrize(
    ("node", "settings", "words"),
    [
        ({}, {"absent": ["nccl"]}, "NCCL is not installed"),
        ({}, {"statuses": {"ncclCommInitRank": 1}}, "ncclCommInitRank on GPU 0 failed"),
        ({"mig": True}, {}, "MIG mode, which is on for GPU 0"),
        ({"busy": True}, {}, "Other work is using GPU 0"),
    ],
)
def test_a_node_that_cant_run_nccl_says_why(agent, node, settings, words):
    with pytest.raises(UnavailableError, match=words):
        agent(node, chosen=[0], **settings)


def test_a_gpu_that_isnt_there_is_a_mistake_in_the_options(agent):
    with pytest.raises(InputError, match="--gpus: GPU 5 can't be found"):
        agent(chosen=[5])


def test_the_command_names_the_slow_port(cli, next_machine, monkeypatch, tmp_path):
    hosts = LocalHosts(tmp_path, monkeypatch)
    for host in ("a", "b", "c", "d"):
        standin = next_machine({"gpus": 1, "rails": 1}, port_trouble={"mlx5_0": "slow"} if host == "c" else {})
        variables = [f"{name}={value}" for name, value in standin.variables.items()]
        # The real agent, in place of the one that knows only tcp.
        hosts.add(host, before=shlex.join(["exec", "env", *variables, *GPUPROOF, "agent"]))

    outcome = cli("network", "--ssh", "a,b,c,d", "--interface", "lo", "--json", "-o", "run.json")

    assert (outcome.status, outcome.json["not_checked"]) == (1, [])
    assert [finding["parts"] for finding in outcome.json["findings"]] == [["c/mlx5_0"]]
    network = json.loads((tmp_path / "run.json").read_text())["network"]
    assert sorted(network["all_reduce_nodes"]) == ["a", "b", "d"]
    assert network["all_reduce"] == [{"rail": 0, "bus_gb_s": SOUND_GB_S, "wrong_bytes": 0}]
    assert hosts.running() == []
