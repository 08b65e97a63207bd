import pytest

from gpuproof.api.analyze import load
from gpuproof.api.predict import kv_cache_bytes, predict
from gpuproof.errors import InputError
from gpuproof.units import MIB

ACROSS = ["0:4", "1:5", "2:6", "3:7"]


@pytest.fixture(scope="module")
def swept(examples):
    return load(examples / "host-copy-sweep.csv")


@pytest.mark.parametrize(("copies", "milliseconds"), [(["0:1"], 49), (["0:4"], 69), (["4:0"], 69), (ACROSS, 115)])
def test_the_kv_cache_times_of_the_reference_node(precheck, copies, milliseconds):
    flows = predict(precheck, copies=copies, size="2.62GB").flows
    assert [1000 * flow.seconds for flow in flows] == pytest.approx([milliseconds] * len(copies), rel=0.04)


def test_json_keeps_the_order_asked_and_replays_a_measured_set(cli, precheck):
    copies = [word for copy in ("7:3", "4:0", "6:2", "5:1") for word in ("--copy", copy)]
    answer = cli("predict", precheck, *copies, "--size", "640MiB", "--json").json
    assert answer["basis"] == "measured" and not answer["simulated"]
    assert [(flow["src"], flow["dst"]) for flow in answer["flows"]] == [(7, 3), (4, 0), (6, 2), (5, 1)]
    assert [flow["gb_s"] for flow in answer["flows"]] == pytest.approx([24.95, 21.12, 24.28, 20.6], rel=0.001)
    assert all(flow["seconds"] * flow["gb_s"] * 1e9 == pytest.approx(640 * MIB) for flow in answer["flows"])


def test_the_opposite_direction_is_a_prediction(precheck):
    prediction = predict(precheck, copies=ACROSS, size="640MiB")
    assert prediction.basis == "predicted" and "opposite direction" in prediction.notes[0]


def test_what_the_file_cannot_tell_is_a_range(cli, precheck):
    [first, _] = predict(precheck, copies=[(2, "host"), (3, "host")], size="1GiB").flows
    assert first.range_gb_s == pytest.approx((30.06, 56.58), rel=0.01)
    text = " ".join(cli("predict", precheck, "--copy", "2:host,3:host", "--size", "1GiB").out.split())
    assert text.startswith("The slowest copy takes 19 ms to 35.9 ms (predicted). Plan for 35.9 ms.")
    assert "GPU 2 host 30.1-56.6 19 ms to 35.7 ms" in text and "may share a link: 2:host, 3:host" in text


def test_copies_that_share_an_end_share_its_port_even_in_a_file_of_single_pairs(part_of_precheck):
    flows = predict(part_of_precheck("p2p_read_one_pair_at_a_time"), copies=["0:1", "0:2"], size="1GiB").flows
    assert [flow.gb_s for flow in flows] == pytest.approx([26.6, 26.6], rel=0.01)
    assert flows[0].range_gb_s[1] == pytest.approx(53.3, rel=0.01)


def test_each_class_of_path_borrows_its_own_size_curve(precheck):
    inside, between = (predict(precheck, copies=[copy], size="1MiB").flows[0].gb_s for copy in ("3:2", "5:1"))
    assert (inside, between) == pytest.approx((36.7, 35.9), rel=0.03)


@pytest.mark.parametrize("size_mib", [1, 3, 16, 640])
def test_the_fixed_cost_counts_under_contention_too(reference_file, size_mib):
    flows = predict(reference_file, copies=ACROSS, size=size_mib * MIB).flows
    assert [flow.seconds for flow in flows] == pytest.approx([9.5e-6 + size_mib * MIB / 22.75e9] * 4, rel=0.025)


def test_a_sweep_is_replayed_at_its_sizes_and_interpolated_between(swept):
    at_64, at_96 = (predict(swept, copies=["host:0"], size=size) for size in ("64MiB", "96MiB"))
    assert (at_64.basis, at_64.flows[0].seconds) == ("measured", pytest.approx(0.00243833589553833))
    assert (at_96.basis, at_96.flows[0].seconds) == ("predicted", pytest.approx((0.002438336 + 0.0046632) / 2))


@pytest.mark.parametrize(("size", "seconds", "note"), [("1B", 18.9e-6, "extrapolated"), ("1TiB", 37.9, "far outside")])
def test_a_size_far_outside_the_sweep_says_so(swept, size, seconds, note):
    prediction = predict(swept, copies=["host:0"], size=size)
    assert prediction.basis == "predicted" and note in prediction.notes[0]
    assert prediction.flows[0].seconds == pytest.approx(seconds, rel=0.01)


def test_a_small_copy_from_a_file_without_sizes_is_not_called_measured(part_of_precheck):
    prediction = predict(part_of_precheck("p2p_read_one_pair_at_a_time"), copies=["0:1"], size="64KiB")
    assert prediction.basis == "predicted" and "assumed from other machines" in prediction.notes[0]


def test_pageable_memory_has_its_own_curve(cli, swept):
    assert cli("sweep", "--simulate", "t4-2gpu", "-o", "sweep.csv").status == 0
    pinned, pageable = (predict("sweep.csv", copies=["host:0"], size="100MiB", pageable=p) for p in (False, True))
    assert pageable.flows[0].gb_s < 0.9 * pinned.flows[0].gb_s and pageable.simulated
    with pytest.raises(InputError, match="no pageable copies"):
        predict(swept, copies=["host:0"], size="1GiB", pageable=True)


def test_a_kv_cache_is_sized_from_its_shape(cli, precheck):
    shape = ("--layers", 80, "--kv-heads", 8, "--head-size", 128, "--tokens", 8000)
    assert cli("predict", precheck, "--copy", "0:1", *shape, "--json").json["size_bytes"] == 2_621_440_000
    assert kv_cache_bytes(layers=80, kv_heads=8, head_size=128, tokens=8000, dtype="FP8") == 1_310_720_000


@pytest.mark.parametrize("copy", ["HOST:3", " host : 3 ", "cpu:gpu3", ("Host", "3")])
def test_ends_as_people_type_them(precheck, copy):
    [flow] = predict(precheck, copies=[copy], size="1GiB").flows
    assert (flow.src, flow.dst) == ("host", 3)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--copy 0:8 --size 1GB", "no GPU 8"),
        ("--copy 2:2 --size 1GB", "same two ends"),
        ("--copy host:host --size 1GB", "same two ends"),
        ("--copy 0-1 --size 1GB", "SRC:DST"),
        ("--copy 0:1 --size 0MiB", "not a size"),
        ("--copy 0:1 --size lots", "not a size"),
        ("--copy 0:1 --size 999999999TiB", "makes no sense"),
        ("--copy 0:1", "either --size"),
        ("--copy 0:1 --size 1GB --layers 80", "either --size"),
        ("--copy 0:1 --layers 0 --kv-heads 8 --head-size 128 --tokens 1", "1 or more"),
        ("--copy 0:1 --layers 1 --kv-heads 8 --head-size 128 --tokens 1 --dtype fp5", "not a known data type"),
        ("--copy 0:1 --size 1GB --pageable", "to or from the host"),
    ],
)
def test_impossible_requests_say_why(cli, precheck, arguments, reason):
    outcome = cli("predict", precheck, *arguments.split(), "--json")
    assert (outcome.status, outcome.out) == (2, "") and reason in outcome.err


def test_a_kind_of_path_that_the_file_lacks_is_refused(part_of_precheck):
    with pytest.raises(InputError, match="no rate for host:0"):
        predict(part_of_precheck("p2p_read_one_pair_at_a_time"), copies=["host:0"], size="1GiB")


@pytest.mark.parametrize("seed", range(4))
def test_the_fixed_cost_of_a_small_copy_survives_noise(checked, seed):
    node = checked(2, noise=0.03, seed=seed, copy_overhead_us=6.0)
    for copy, gb_s in (("host:0", 57), ("1:host", 56), ("0:1", 52), ("1:0", 52)):
        [flow] = predict(node, copies=[copy], size=65536).flows
        assert flow.seconds == pytest.approx(6e-6 + 65536 / gb_s / 1e9, rel=0.04)


@pytest.mark.parametrize(("size", "is_odd"), [("640MiB", False), ("2.62GB", False), ("500GB", True)])
def test_everyday_sizes_need_no_caveat(reference_file, size, is_odd):
    notes = " ".join(predict(reference_file, copies=["0:1"], size=size).notes)
    assert ("far outside" in notes) == ("doesn't fit in the memory of GPUs 0, 1" in notes) == is_odd


def test_a_path_that_hung_is_refused_for_that_reason(checked):
    node = checked(4, fault=[{"kind": "hung-peer-copy", "gpus": [1]}])
    with pytest.raises(InputError, match=r"no rate for 0:1\. Don't rely on GPU 1"):
        predict(node, copies=["0:1"], size="1GiB")
    assert predict(node, copies=["host:1"], size="1GiB").notes[0].startswith("Don't rely on GPU 1")
    assert "rely" not in " ".join(predict(node, copies=["0:2"], size="1GiB").notes)


def test_the_top_of_a_range_leaves_out_links_that_are_not_pinned_down(precheck):
    flows = predict(precheck, copies=[f"{gpu}:host" for gpu in range(4, 8)], size="1GiB").flows
    assert (flows[0].gb_s, flows[0].range_gb_s[1]) == pytest.approx((48.9, 56.6), rel=0.01)


def test_paths_that_stayed_out_of_the_search_get_a_range(checked):
    node = checked(4, fault=[{"kind": "corrupt-peer-copy", "gpus": [1]}])
    assert predict(node, copies=["0:1", "2:3"], size="1GiB").flows[0].range_gb_s
    assert not predict(node, copies=["0:host", "2:3"], size="1GiB").flows[0].range_gb_s


def test_a_measurement_that_contradicts_the_model_wins(reference_file):
    record = load(reference_file)
    record.sharing.links = [link for link in record.sharing.links if link.carries != "peer"]
    flows = predict(record, copies=["4:0", "5:1", "6:2", "7:3"], size="1GiB").flows
    assert [flow.gb_s for flow in flows] == pytest.approx([22.75] * 4, rel=0.02)


def test_a_small_staged_copy_pays_for_its_stop(checked):
    node = checked(2, peer_access=False)
    small, large = (predict(node, copies=["0:1", "1:0"], size=size).flows[0].gb_s for size in ("4MiB", "1GiB"))
    assert small < 0.6 * large


@pytest.mark.parametrize("copies", [["0:1"], ["0:1", "0:2"]])
def test_a_staged_copy_pays_the_fixed_cost_of_each_piece_at_every_size(checked, copies):
    node = checked(3, peer_access=False, copy_overhead_us=30)
    host_gb_s = predict(node, copies=["0:host"], size="16GiB").flows[0].gb_s
    for size_mib, pieces in [(8, 1), (32, 4), (128, 16), (1024, 16)]:
        moving_s = size_mib * 2**20 / host_gb_s / 1e9 * max(len(copies), 1 + 1 / pieces)
        seconds = predict(node, copies=copies, size=f"{size_mib}MiB").flows[0].seconds
        assert seconds == pytest.approx(moving_s + (pieces + 1) * 30e-6, rel=0.025)


def test_redact_changes_no_figure_and_covers_errors(cli, reference_file):
    arguments = ("--copy", "0:4", "--size", "1GiB", "--json")
    assert (
        cli("predict", reference_file, *arguments, "--redact").json == cli("predict", reference_file, *arguments).json
    )
    outcome = cli("predict", "/home/alice/node.json", *arguments, "--redact")
    assert outcome.status == 2 and "alice" not in outcome.err


def test_from_single_pairs_the_range_leads_and_holds_what_was_really_measured(cli, precheck, part_of_precheck):
    copies, file = ["4:0", "5:1", "6:2", "7:3"], part_of_precheck("p2p_read_one_pair_at_a_time")
    guessed, measured = (predict(source, copies=copies, size="1GiB").flows for source in (file, precheck))
    assert guessed[1].range_gb_s[1] / measured[1].gb_s == pytest.approx(1.81, abs=0.01)
    assert all(flow.seconds == flow.range_s[1] for flow in guessed)
    assert all(g.range_s[0] < m.seconds < g.range_s[1] for g, m in zip(guessed, measured, strict=True))
    assert "Plan for" in cli("predict", file, "--copy", ",".join(copies), "--size", "1GiB").out.splitlines()[0]
