import json

import pytest

from gpuproof.errors import InputError
from gpuproof.readers.files import read_files
from gpuproof.units import GIB, MIB

SWEEP = (
    "time_stats.bandwidth.median,data_size,direction,memory,gpu,simulated,caveat\n0.5,2000000000,d2h,pinned,3,false,\n"
)


def test_the_precheck_example(examples, copies):
    record = read_files([examples / "pcie-8gpu-precheck.json"])
    found = copies(record)
    assert ("engine", (1, 0, 53.6)) in found
    assert ("engine", (0, 1, 53.28)) in found
    assert ("engine", (4, 0, 21.12), (5, 1, 20.6), (6, 2, 24.28), (7, 3, 24.95)) in found
    assert ("engine", ("host", 0, 39.42), ("host", 1, 39.29), ("host", 4, 57.61), ("host", 5, 57.63)) in found
    sweep = [each for each in record.transfers if each.purpose == "sweep" and each.flows[0].src == 4]
    assert [(each.size_bytes // MIB, each.flows[0].gb_s) for each in sweep] == [
        (1, 35.85),
        (4, 40.16),
        (16, 40.9),
        (64, 38.72),
    ]
    assert (len(record.gpus), record.soak[7].clock_min_mhz, record.soak[7].thermal_samples) == (8, 2220, 0)
    assert not record.omissions


def test_every_key_of_a_precheck_is_optional(examples, read):
    data = json.loads((examples / "pcie-8gpu-precheck.json").read_text())
    for key in data:
        assert read(json.dumps({name: value for name, value in data.items() if name != key})).gpus
    assert read('{"thermal_summary": [{"temperature_max_C": 70}], "host_subsets": null}').soak[0].gpu == 0


def test_what_an_export_adds_to_a_precheck(read, copies, blockers):
    marks = {"simulated": True, "caveat": "It hung.", "gpu_model": "L4", "gpus": [2, 5], "p2p_staged": True, "new": 1}
    record = read("My node:\n" + json.dumps({"p2p_read_one_pair_at_a_time": [[None, 9], [None, None]], **marks}))
    assert copies(record) == [("staged", (5, 2, 9))]
    assert (record.simulated, blockers(record), record.topology[0].peer_access) == (True, "It hung.", False)
    assert [(gpu.index, gpu.model) for gpu in record.gpus] == [(2, "L4"), (5, "L4")]
    assert "'new'" in record.omissions[0].text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"p2p_read_one_pair_at_a_time": [[None, 1], [1]]}, "row 1 of the pair matrix has 1 value,"),
        ({"p2p_read_one_pair_at_a_time": [[None, -1], [1, None]]}, "greater than or equal to 0"),
        ({"concurrent_pairs": {"within": {"0-0": 5}}}, "'0-0' doesn't name different GPUs"),
        ({"concurrent_pairs": {"within": {"0-900": 5}}}, "more than 576 GPUs"),
        ({"host_subsets": {"0,1": {"gpu_to_host": [1]}}}, "has 1 value, not 2"),
        ({"bandwidth_unit": "Gbit/s"}, "bandwidth_unit"),
    ],
)
def test_a_bad_precheck_is_refused_with_its_cause(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(json.dumps(data))


def test_the_sweep_example_goes_by_its_median_seconds(examples):
    record = read_files([examples / "host-copy-sweep.csv"])
    largest = record.transfers[-2]
    assert (len(record.transfers), largest.size_bytes, largest.pinned, largest.purpose) == (50, 16 * GIB, None, "sweep")
    assert (largest.flows[0].src, largest.flows[0].gb_s) == ("host", pytest.approx(16 * GIB / 0.6440521850585937 / 1e9))
    assert (largest.flows[0].timing.min_s, largest.origin.line) == (0.5838457031250001, 50)
    assert not record.omissions


@pytest.mark.parametrize(
    "text",
    [
        SWEEP,
        SWEEP.replace(",", ";").replace("0.5", "0,5").replace("2000000000", "2.000.000.000"),
        SWEEP.replace(",", "\t").replace("2000000000", "2E+09").upper(),
        "".join(f"| {line.replace(',', ' | ')} |\n" for line in SWEEP.splitlines()),
    ],
)
def test_a_sweep_as_spreadsheets_save_it(read, copies, text):
    record = read(text)
    assert copies(record) == [("engine", (3, "host", 4))]
    assert (record.transfers[0].pinned, record.simulated, record.omissions) == (True, False, [])


def test_a_sweep_keeps_its_marks(read, blockers):
    record = read(SWEEP.replace("false,", "TRUE,It hung."))
    assert (record.simulated, blockers(record)) == (True, "It hung.")


@pytest.mark.parametrize("time", ["0", "nan", "", "-1", "soon"])
def test_a_bad_row_of_a_sweep_is_reported(read, time):
    record = read(SWEEP.replace("0.5", time))
    assert (record.transfers, record.omissions[0].origin.line) == ([], 2)


def test_a_precheck_of_writes_keeps_its_orientation(read):
    record = read(json.dumps({"p2p_read_one_pair_at_a_time": [[None, 9], [None, None]], "p2p_writes": True}))
    (flow,) = record.transfers[0].flows
    assert (flow.src, flow.dst, flow.issuer, record.omissions) == (1, 0, 1, [])
