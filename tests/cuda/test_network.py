"""The `nccl` transport, between stand-in machines."""

import itertools
import os
from contextlib import ExitStack, closing

import pytest
from standin.world import is_alive
from transport_rounds import meet, run_round

from gpuproof.errors import InputError, UnavailableError
from gpuproof.node.cuda.network import open_nccl_transport, sender, transport
from gpuproof.record.meetings import Meeting

SOUND_GB_S = pytest.approx(48, rel=0.02)


@pytest.fixture
def agent(machine, monkeypatch):
    """A transport on a stand-in of its own, which is its `standin`. By default it has two GPUs with a port each."""
    seeds = itertools.count(1)
    for name in [name for name in os.environ if name.startswith("NCCL_")]:
        monkeypatch.delenv(name)
    with ExitStack() as transports:

        def make(node=None, chosen=None, **settings):
            standin = machine({"rails": 2, "port_gbit_s": 400, "seed": next(seeds), **(node or {})}, **settings)
            opened = transports.enter_context(closing(open_nccl_transport(chosen)))
            opened.standin = standin
            return opened

        yield make


def look(agent):
    """The ports are read in a new process, which must find this agent's machine."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in agent.standin.variables.items():
            patch.setenv(name, value)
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
    # Whichever of two hung ranks gives up first is a lost peer to the other.
    assert {failed.failure, failed_too.failure} == {"error"} or trouble == "hung"
    assert "hang" in (failed.failure, failed_too.failure) or "status=12" in failed.detail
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


def test_gpus_that_are_busy_hidden_not_chosen_or_without_a_port_keep_the_others_on_their_rails(agent, monkeypatch):
    node = {"gpus": 8, "rails": 8, "fault": [{"kind": "port-down", "gpus": [3]}], "card": [{"gpus": [2], "busy": True}]}
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,3,4,5")
    seen = agent(node, chosen=[2, 3, 4]).look()
    assert [(each.name, each.rail, each.gpu) for each in seen.endpoints] == [("mlx5_4", 4, 4)]
    assert (seen.busy_gpus, seen.gpus_not_chosen, len(seen.ports)) == ([2], [1, 5], 8)


@pytest.mark.parametrize(
    ("node", "settings", "words"),
    [
        ({}, {"absent": ["nccl"]}, "NCCL is not installed"),
        ({}, {"absent": ["cuda", "nvml"]}, "driver"),
        ({}, {"mig": [1]}, "MIG mode, which is on for GPU 1"),
        ({}, {"prohibited": [1]}, "name them with --gpus"),
        ({}, {"statuses": {"ncclCommInitRank": 1}}, "ncclCommInitRank on GPU 0 failed"),
        ({"card": [{"gpus": [0, 1], "busy": True}]}, {}, "Other work is using GPUs 0"),
    ],
)
def test_a_node_that_cant_take_part_says_why(agent, node, settings, words):
    with pytest.raises(UnavailableError, match=words):
        agent(node, **settings)


def test_a_gpu_that_isnt_there_is_a_mistake_in_the_options(agent):
    with pytest.raises(InputError, match="--gpus: GPU 5 can't be found"):
        agent(chosen=[5])
