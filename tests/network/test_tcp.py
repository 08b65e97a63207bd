"""The tcp transport, between two ends in this process, over loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from threading import Barrier

import pytest
from network.quick_agent import QUICK

from gpuproof.errors import UnavailableError
from gpuproof.node.network.tcp import TcpTransport
from gpuproof.node.network.tcp_meeting import STREAMS
from gpuproof.record.meetings import Meeting

MEETING = Meeting(rail=0, rank=0, rank_count=2)
IMPATIENT = replace(QUICK, patience_s=0.3)


@pytest.fixture
def ends():
    with closing(TcpTransport("lo", QUICK)) as first, closing(TcpTransport("lo", QUICK)) as second:
        yield first, second


def offer(ends):
    return [end.offer([MEETING])[0] for end in ends]


def connect(ends, rendezvous_ids):
    with ThreadPoolExecutor() as threads:
        meetings = [
            [MEETING.model_copy(update={"next_rendezvous_id": rendezvous_id})]
            for rendezvous_id in reversed(rendezvous_ids)
        ]
        list(threads.map(TcpTransport.connect, ends, meetings))


def run(ends):
    with ThreadPoolExecutor() as threads:
        return [outcome for (outcome,) in threads.map(TcpTransport.run, ends)]


def address_in(rendezvous_id):
    address, port, _ = rendezvous_id.split()
    return address, int(port)


def is_listening(rendezvous_id):
    try:
        socket.create_connection(address_in(rendezvous_id)).close()
    except ConnectionRefusedError:
        return False
    return True


def is_sound(outcome):
    return outcome.failure is None and outcome.gb_s > 0 and outcome.wrong_bytes == 0


def test_each_round_carries_verified_bytes_both_ways_with_new_tokens(ends):
    tokens = set()
    for _ in range(2):
        rendezvous_ids = offer(ends)
        tokens |= {rendezvous_id.split()[2] for rendezvous_id in rendezvous_ids}
        connect(ends, rendezvous_ids)
        assert all(map(is_sound, run(ends)))
    assert len(tokens) == 4


def test_the_endpoint_is_the_interface_and_its_counter_covers_what_was_sent(ends):
    connect(ends, offer(ends))
    run(ends)

    (endpoint,) = ends[0].look().endpoints

    assert (endpoint.name, endpoint.rail, endpoint.gbit_s) == ("lo", 0, None)
    assert endpoint.counted_bytes >= endpoint.sent_bytes > 0


def test_two_ends_on_one_network_stack_have_one_identity(ends):
    first, second = (end.look().identity for end in ends)
    assert first is not None and first == second


def test_it_listens_only_on_its_interface_and_only_until_it_has_met(ends):
    rendezvous_ids = offer(ends)
    address, port = address_in(rendezvous_ids[0])
    assert address == "127.0.0.1"
    with socket.socket() as beside:
        # It couldn't, if the port were bound to every address.
        beside.bind(("127.0.0.2", port))

    connect(ends, rendezvous_ids)

    assert not any(map(is_listening, rendezvous_ids))


@pytest.mark.parametrize("leave", [TcpTransport.close, lambda end: end.connect([])])
def test_an_offer_that_is_not_taken_up_leaves_no_port(ends, leave):
    rendezvous_id, _ = offer(ends)
    assert is_listening(rendezvous_id)

    leave(ends[0])

    assert not is_listening(rendezvous_id)
    assert ends[0].run() == []


def test_strangers_get_nothing_and_spoil_nothing(ends):
    rendezvous_ids = offer(ends)
    token = bytes.fromhex(rendezvous_ids[0].split()[2])
    sayings = [b"GET / HTTP/1.1\r\n\r\n" * 100, token[:-1], token[:-1] + bytes([token[-1] ^ 1]), *[b""] * 150]
    with ExitStack() as stack:
        strangers = [stack.enter_context(socket.create_connection(address_in(rendezvous_ids[0]), 10)) for _ in sayings]
        for stranger, saying in zip(strangers, sayings, strict=True):
            stranger.sendall(saying)
        socket.create_connection(address_in(rendezvous_ids[0])).close()

        connect(ends, rendezvous_ids)

        assert all(map(is_sound, run(ends)))
        for stranger in strangers:
            with suppress(ConnectionResetError):
                assert stranger.recv(1) == b""


def test_bytes_that_change_on_the_way_are_counted(ends):
    rendezvous_ids = offer(ends)
    all_changed = Barrier(STREAMS + 1, timeout=60)

    def relay(listener):
        """Three bytes change in each stream, just after the token."""
        with listener.accept()[0] as source, socket.create_connection(address_in(rendezvous_ids[1])) as sink:
            sink.sendall(source.recv(16, socket.MSG_WAITALL))
            sink.sendall(bytes(byte ^ 0x10 for byte in source.recv(3, socket.MSG_WAITALL)))
            all_changed.wait()
            with suppress(ConnectionError):
                while data := source.recv(65536):
                    sink.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(STREAMS + 1) as threads:
        for _ in range(STREAMS):
            threads.submit(relay, listener)
        connect(ends, [rendezvous_ids[0], f"127.0.0.1 {listener.getsockname()[1]} {rendezvous_ids[1].split()[2]}"])
        sending = threads.submit(ends[0].run)
        all_changed.wait()
        received = ends[1].run()

    assert [outcome.wrong_bytes for outcome in sending.result() + received] == [0, 3 * STREAMS]


def test_a_refused_connection_fails_only_its_own_round(ends):
    rendezvous_ids = offer(ends)
    ends[1].close()
    ends[0].connect([MEETING.model_copy(update={"next_rendezvous_id": rendezvous_ids[1]})])

    (outcome,) = ends[0].run()

    assert (outcome.failure, outcome.gb_s) == ("error", None)
    assert "Connection refused" in outcome.detail
    connect(ends, offer(ends))
    assert all(map(is_sound, run(ends)))


def test_a_partner_that_never_calls_is_an_error(ends):
    with closing(TcpTransport("lo", IMPATIENT)) as end:
        end.offer([MEETING])
        end.connect([MEETING.model_copy(update={"next_rendezvous_id": offer(ends)[1]})])
        (outcome,) = end.run()

    assert (outcome.failure, outcome.gb_s) == ("error", None)
    assert "timed out" in outcome.detail


@pytest.mark.parametrize(("has_left", "failure"), [(False, "hang"), (True, "error")])
def test_a_partner_that_sends_nothing_gives_no_rate(ends, has_left, failure):
    with closing(TcpTransport("lo", QUICK)) as end:
        connect([end, ends[1]], offer([end, ends[1]]))
        end._timing = IMPATIENT
        if has_left:
            ends[1].close()
        (outcome,) = end.run()

    assert (outcome.failure, outcome.gb_s) == (failure, None)


def test_an_unknown_interface_is_refused():
    with pytest.raises(UnavailableError, match=r"no interface nonesuch0\. Name another with --interface"):
        TcpTransport("nonesuch0")
