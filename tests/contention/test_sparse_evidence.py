"""What `place` and `predict` make of a few figures, as other tools give them."""

import pytest

from gpuproof.api.place import place
from gpuproof.api.predict import predict
from gpuproof.errors import InputError
from gpuproof.record.inventory import Gpu
from gpuproof.record.record import Record
from gpuproof.record.transfers import Flow, Transfer
from gpuproof.units import MIB

INWARD, OUTWARD = [("host", 0), ("host", 1)], [(0, "host"), (1, "host")]


def alone(src, dst, gb_s, **keys):
    return together([(src, dst)], [gb_s], **keys)


def together(paths, rates_gb_s, **keys):
    flows = [Flow(src=src, dst=dst, gb_s=gb_s) for (src, dst), gb_s in zip(paths, rates_gb_s, strict=True)]
    return Transfer(flows=flows, **keys)


def two_way(total_gb_s, **keys):
    return together([(0, 1), (1, 0)], [None, None], total_gb_s=total_gb_s, **keys)


def host_copies(gb_s):
    return [alone(*path, gb_s) for path in INWARD + OUTWARD]


def node(transfers):
    gpus = {gpu for transfer in transfers for flow in transfer.flows for gpu in flow.gpus}
    return Record(gpus=[Gpu(index=gpu) for gpu in sorted(gpus)], transfers=transfers)


def answer(transfers, *copies, size="1GiB"):
    prediction = predict(node(transfers), copies=copies, size=size)
    return prediction.basis, [round(flow.gb_s, 1) for flow in prediction.flows]


def ranges(transfers, *copies):
    flows = predict(node(transfers), copies=copies, size="1GiB").flows
    return [tuple(round(gb_s, 1) for gb_s in flow.range_gb_s) for flow in flows]


def test_a_single_figure_is_never_the_best_case_of_a_range():
    assert answer(host_copies(25), *INWARD) == ("predicted", [12.5, 12.5])
    placement = place(node(host_copies(25)), job="offload", count=2)
    assert (placement.gb_s, placement.range_gb_s) == (12.5, pytest.approx((12.5, 25)))


def test_the_sum_of_a_pairs_two_ways_is_a_measurement_of_both():
    assert answer([alone(0, 1, 25), alone(1, 0, 25), two_way(38)], "0:1", "1:0") == ("measured", [19, 19])
    with pytest.raises(InputError, match="no rate for 0:1"):
        answer([two_way(38)], "0:1")


@pytest.mark.parametrize("totals_gb_s", [(38, 10), (10, 38)])
def test_the_order_of_repeated_runs_does_not_matter(totals_gb_s):
    transfers = [alone(0, 1, 25), alone(1, 0, 25), *map(two_way, totals_gb_s)]
    assert answer(transfers, "0:1", "1:0") == ("measured", [19, 19])


def test_no_link_is_narrower_than_a_copy_that_crossed_it_alone():
    staged = [alone(0, 1, 6, method="staged"), alone(1, 0, 6, method="staged"), two_way(6, method="staged")]
    assert ranges([*host_copies(12), *staged], "host:0", "host:1") == [(6, 12)] * 2


def test_a_rate_counts_as_measured_only_at_the_size_that_gave_it():
    transfers = [alone("host", 0, 23, size_bytes=32 * MIB), alone("host", 0, 25, size_bytes=512 * MIB)]
    for runs in (transfers, transfers[::-1]):
        assert answer(runs, "host:0", size="512MiB") == ("measured", [25])
        assert answer(runs, "host:0", size="32MiB")[0] == "predicted"


@pytest.mark.parametrize("keys", [{"method": "kernel"}, {"pinned": False}, {"size_bytes": MIB}], ids=str)
def test_copies_unlike_a_jobs_say_nothing_of_sharing(keys):
    assert ranges([*host_copies(25), together(INWARD, [15, 15], **keys)], *INWARD) == [(12.5, 25)] * 2


def test_rounds_that_time_one_flow_each_are_joined_within_a_run():
    rounds = [together(INWARD, rates) for rates in ([14, None], [None, 20], [20, None], [None, 13])]
    assert answer([*host_copies(25), *rounds], *INWARD) == ("measured", [14, 20])


def test_nvlink_copies_are_not_assumed_to_share_the_hosts_port():
    transfers = [*host_copies(25), alone(0, 1, 270), alone(1, 0, 270), alone(0, 2, 270)]
    assert ranges(transfers, "0:1", "0:host") == [(135, 270), (12.5, 25)]


def test_a_rate_is_scaled_to_another_size_by_its_fixed_cost():
    sweep = [
        alone("host", 0, size / (100e-6 + size / 25e9) / 1e9, size_bytes=size, purpose="sweep")
        for size in (MIB, 32 * MIB)
    ]
    transfers = [*sweep, together(INWARD, [32 * MIB / (100e-6 + 32 * MIB / 20e9) / 1e9] * 2, size_bytes=32 * MIB)]
    assert answer(transfers, *INWARD, size="16GiB") == ("predicted", [20, 20])


def test_a_peer_link_is_mirrored_only_where_nothing_faster_went_the_other_way():
    low, high = (0, 1, 2), (3, 4, 5)
    pairs = [alone(a, b, 50 if (a in low) == (b in low) else 38) for a in range(6) for b in range(6) if a != b]
    up = together(list(zip(low, high, strict=True)), [20] * 3)
    down = together(list(zip(high, low, strict=True)), [38] * 3)
    assert answer([*pairs, up], "3:1", "4:0")[1] == [30, 30]
    assert ranges([*pairs, up, down], "3:1", "4:0") == [(19, 38)] * 2


def test_a_faulty_path_says_nothing_of_its_reverse():
    pairs = [
        alone(a, b, 10 if (a, b) == (0, 1) else 50) for a in range(4) for b in range(4) if a != b and (a, b) != (1, 0)
    ]
    assert answer(pairs, "1:0") == ("predicted", [50])


def test_offload_is_measured_only_if_both_directions_were():
    transfers = [*host_copies(25), together(INWARD, [25, 25])]
    assert place(node(transfers), job="offload", count=2).basis == "predicted"
    assert place(node([*transfers, together(OUTWARD, [25, 25])]), job="offload", count=2).basis == "measured"


def test_copies_that_may_have_been_small_are_no_measurement_of_large_ones():
    record = node([alone(0, 1, 20, may_be_small=True), alone(1, 0, 20, may_be_small=True)])
    for given in (predict(record, copies=["0:1"], size="1GiB"), place(record, job="pairs", count=1)):
        assert given.basis == "predicted" and "small buffer" in given.notes[0]


def test_pairs_send_in_their_faster_direction():
    pairs = [alone(a, b, 50 if a > b else 42) for a in range(6) for b in range(6) if a != b]
    assert all(src > dst for src, dst in place(node(pairs), job="pairs", count=3).pairs)
