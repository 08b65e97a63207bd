from itertools import combinations

import pytest

import gpuproof
from gpuproof.record.network import Network, NetworkNode
from gpuproof.record.record import Record
from gpuproof.record.store import save_record

GIB = 2**30
FAILURE = "{0}: Test NCCL failure common.cu:401 'remote process exited or there was a network error / '\n"


def run(hosts, rates=(42, 43, 43, 43), *, gpus=1, program="alltoall", model="NVIDIA H100 80GB HBM3", wrong=0):
    ranks = [(host, device) for host in hosts for device in range(gpus)]
    factor = 1 if program == "sendrecv" else len(ranks) / (len(ranks) - 1)
    lines = [f"# Collective test starting: {program}_perf"]
    lines += [f"# nThread 1 nGpus 1 minBytes {GIB} maxBytes {8 * GIB} step: 2(factor) validation: 1"]
    for rank, (host, device) in enumerate(ranks):
        lines.append(f"#  Rank {rank} Group 0 Pid 7 on {host} device {device} [0000:1{device}:00] {model}")
    lines.append("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong")
    for power, gb_s in enumerate(rates):
        timing = f"1000 {gb_s * factor:.2f} {gb_s:.2f}"
        lines.append(f"{GIB * 2**power} 8 float none -1 {timing} {wrong} {timing} N/A")
    return "\n".join([*lines, "# Out of bounds values : 0 OK\n" * bool(rates)])


def sweep(count=5, **options):
    pairs = combinations([f"node{number}" for number in range(1, count + 1)], 2)
    return {f"{one}_{other}.txt": run([one, other], **options) for one, other in pairs}


def test_a_run_on_two_hosts_is_a_flow_at_its_worst_large_size(read):
    record = read(run(["a1.example.com", "a2.example.com"], (10, 90, 80, 85), gpus=8, wrong=2))
    (flow,) = record.network.flows
    assert (flow.src_node, flow.src_port, flow.dst_node, flow.round) == ("a1", None, "a2", None)
    assert (flow.test, flow.gb_s, flow.wrong_bytes) == ("all-to-all on 16 GPUs", 80, 8)
    assert [(node.name, node.gpu_count) for node in record.network.nodes] == [("a1", 8), ("a2", 8)]
    assert len(record.collectives) == 1


def test_other_runs_have_no_ends_or_no_network(read):
    (flow,) = read(run(["a1", "a2", "a3"])).network.flows
    assert (flow.src_node, flow.dst_node, flow.gb_s) == (None, None, 43)
    assert read(run(["a1"], gpus=2)).network is None


def test_a_lone_run_in_which_both_hosts_fail(judged):
    result = judged(text=run(["a1", "a2"], ()) + FAILURE.format("a1") + FAILURE.format("a2"))
    assert (result.verdict, result.faults) == ("incomplete", {"network-error": ["a1", "a2"]})
    assert result.record.host.name is None


def test_a_sound_sweep_passes_in_any_folders_and_with_other_models(judged):
    files = {f"{name[:-4]}/out.txt": text for name, text in sweep().items()}
    files["node1_node2/out.txt"] = run(["node1", "node2"], model="NVIDIA H200")
    result = judged(files)
    assert (result.verdict, len(result.record.network.flows), len(result.record.network.nodes)) == ("pass", 10, 5)


@pytest.mark.parametrize(
    "options",
    [{"rates": [14] * 4}, {"rates": [14] * 4, "program": "sendrecv"}, {"rates": [45] * 4, "gpus": 8}],
    ids=["all-to-all", "send-receive", "half of the bytes stay inside a host"],
)
def test_a_sweep_that_is_slow_throughout_has_one_gap(judged, options):
    result = judged(sweep(**options))
    assert (result.verdict, result.faults) == ("incomplete", {})
    assert sum("usual network ports" in text for text in result.not_checked) == 1


def test_a_rate_that_falls_with_size_is_reported_with_its_pair(judged):
    result = judged(sweep() | {"node2_node4.txt": run(["node2", "node4"], (43, 43, 10, 4))})
    (finding,) = [finding for finding in result.findings if finding.id == "slow-collective"]
    assert "between node2 and node4" in finding.summary
    assert finding.parts == []


def test_a_slow_node_of_a_sweep_gets_one_finding(judged):
    slow = {name: run(name[:-4].split("_"), [12] * 4) for name in sweep() if "node3" in name}
    assert judged(sweep() | slow).faults == {"slow-node": ["node3"]}


def test_wrong_values_in_a_sweep_blame_their_node_and_no_gpu(judged):
    wrong = {name: run(name[:-4].split("_"), wrong=1) for name in sweep() if "node3" in name}
    assert judged(sweep() | wrong).faults == {"data-corruption": ["node3"]}


@pytest.mark.parametrize("ending", [FAILURE.format("node2"), ""], ids=["fails", "stops"])
def test_pairs_that_die_in_a_sweep_are_flows_and_one_gap(judged, ending):
    dead = {
        f"{one}_{other}.txt": run([one, other], ()) + ending for one, other in [("node1", "node2"), ("node3", "node4")]
    }
    result = judged(sweep() | dead)
    assert [flow.failure for flow in result.record.network.flows].count("error") == 2
    assert sum("2 runs between hosts" in text for text in result.not_checked) == 1
    assert (result.verdict, result.faults) == ("fail", {"network-error": ["node1", "node2", "node3", "node4"]})


def test_each_nodes_own_run_may_lie_in_the_sweeps_folder(judged):
    own = {f"{host}.txt": run([host], [330] * 4, gpus=8) for host in ("node1", "node2")}
    result = judged(sweep() | own)
    assert (result.verdict, [host.host.name for host in result.record.other_hosts]) == ("pass", ["node1", "node2"])


def test_a_saved_sweep_takes_more_runs(judged, tmp_path):
    files = sweep()
    last = files.pop("node4_node5.txt")
    save_record(judged(files).record, saved := tmp_path / "sweep.json")
    (more := tmp_path / "more.txt").write_text(last)
    record = gpuproof.analyze(saved, more).record
    assert (len(record.network.flows), len(record.network.nodes)) == (10, 5)
    assert sorted(flow.run for flow in record.network.flows) == sorted(each.run for each in record.collectives)


def test_a_network_test_stands_beside_other_files_but_not_beside_another(read, sample):
    network = Network(transport="tcp", nodes=[NetworkNode(name="b1"), NetworkNode(name="b2")])
    saved = Record(network=network).model_dump_json()
    assert read(saved).network == network
    assert read(saved, sample("ibstat.txt"), run(["a1", "a2"])).network == network
    for others in ([saved], sweep().values()):
        with pytest.raises(gpuproof.InputError, match="two tests of the network"):
            read(saved, *others)
