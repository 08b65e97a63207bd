import re
from itertools import combinations

import pytest

import gpuproof
from gpuproof.record.redact import redacted

HEADER = " #bytes     #iterations    BW peak[{0}/sec]    BW average[{0}/sec]   MsgRate[Mpps]\n"
LATENCY = (
    "RDMA_Read Latency Test\n #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]"
    "    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]\n"
    " 2  1000  1.80  9.00  {}  2.10  0.05  2.40  9.00\n"
)
FAILURE = " Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81\nscnt=128, ccnt=0\n"


def run(*rows, unit="Gb", title="RDMA_Write BW", device="mlx5_0", lids=(10, 11), server=False):
    """Each row is a rate at 64 KiB, or a size and a rate."""
    (local, remote), pairs = lids, ["QPN 0x0100 PSN 0x5eed01", "QPN 0x0200 PSN 0x5eed02"]
    if server:
        local, remote, pairs = remote, local, pairs[::-1]
    sized = [row if isinstance(row, tuple) else (65536, row) for row in rows]
    return (
        "* Waiting for client to connect... *\n" * server
        + f"   {title} Test\n Dual-port : OFF\t\tDevice : {device}\n Number of qps   : 1\n Link type : IB\n"
        + " TX depth : 128\n" * (not server)
        + f" local address: LID {local:#x} {pairs[0]}\n remote address: LID {remote:#x} {pairs[1]}\n"
        + HEADER.format(unit)
        + "".join(f" {size}  5000  0.00  {rate:.2f}  0.500000\n" for size, rate in sized)
    )


def listing(gbit_s=400):
    return f"CA 'mlx5_0'\n\tPort 1:\n\t\tState: Active\n\t\tRate: {gbit_s}\n"


def flows(result):
    return [(flow.src_node, flow.src_port, flow.dst_node, flow.dst_port) for flow in result.record.network.flows]


@pytest.mark.parametrize(
    ("text", "gb_s", "test"),
    [
        (run(392), 49, "ib_write_bw"),
        (run(392).replace("0.00", "inf"), 49, "ib_write_bw"),
        (run(1000, unit="MB"), 1.048576, "ib_write_bw"),
        (run(1000, unit="MiB", title="Send BW"), 1.048576, "ib_send_bw"),
        (run(784, title="RDMA_Read Bidirectional BW"), 49, "ib_read_bw both ways"),
        (run(392).replace("Dual-port : OFF", "Dual-port : ON"), 24.5, "ib_write_bw"),
        (run((4096, 80)), 10, "ib_write_bw at 4 KiB"),
        (run(392, lids=(10, 10)), 49, "ib_write_bw in loopback"),
        (run(392, lids=(0, 0)), 49, "ib_write_bw"),
        (run(392, 400, 384), 49, "ib_write_bw"),
        (f"$ ib_write_bw --use_cuda=0\n{run(392)}", 49, "ib_write_bw from GPU memory"),
    ],
)
def test_the_rate_is_in_gb_s_one_way(read, text, gb_s, test):
    (flow,) = read(text).network.flows
    assert (flow.gb_s, flow.test, flow.round) == (pytest.approx(gb_s), test, None)


@pytest.mark.parametrize(("remote", "is_loopback"), [("07", True), ("08", False)])
def test_on_roce_the_gids_show_a_loopback(read, remote, is_loopback):
    gid = f" GID: {'00:' * 15}"
    text = (
        run(392, lids=(0, 0)).replace("5eed01\n", f"5eed01\n{gid}07\n").replace("5eed02\n", f"5eed02\n{gid}{remote}\n")
    )
    assert read(text).rdma_tests[0].is_loopback == is_loopback


ALL_SIZES = [(2**power, min(390, 2**power / 25)) for power in range(1, 24)]


@pytest.mark.parametrize(
    ("text", "verdict", "words"),
    [
        (run(392), "incomplete", "ibstat"),
        (listing() + run(392), "pass", ""),
        (listing() + run(*ALL_SIZES), "pass", ""),
        (listing() + run(330), "incomplete", "82% of the port's line rate"),
        (listing() + run(196), "warn", "49% of the port's line rate"),
        (listing() + run(392, title="RDMA_Write Bidirectional BW"), "warn", "49%"),
        (listing(100) + run(392), "incomplete", "proves nothing"),
        (listing() + run(392, lids=(10, 10)), "incomplete", "skips the cable"),
        (listing() + run((4096, 392)), "incomplete", "times the CPU"),
        (listing() + run(*ALL_SIZES[:-2]), "incomplete", "before its largest size"),
        (listing() + run(392).partition(" TX")[2], "incomplete", "without its title"),
        (listing() + run(392) + " 65536  5000  0.00  39\n", "incomplete", "wasn't understood"),
        (run(*ALL_SIZES[:-1], (2**23, 100)), "warn", "the rate at smaller sizes"),
        (run(100, 100, 392, 392), "warn", "at other times"),
        (run() + FAILURE, "incomplete", "ended in a network error"),
        (run(server=True), "incomplete", "its client's"),
        (listing() + LATENCY.format(1.9), "incomplete", "No port's rate was tested"),
        (listing() + run(392) + LATENCY.format(1.9), "pass", ""),
        (listing() + run(392) + LATENCY.format(190), "incomplete", "190 us"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_the_verdict(judged, text, verdict, words):
    result = judged(text=text)
    assert result.verdict == verdict
    assert words in " ".join([*result.not_checked, *(finding.summary for finding in result.findings)])


def test_the_latency_is_on_the_card(judged):
    (line,) = judged(text=LATENCY.format(1.9)).examined
    assert (line.measured, line.remark) == ("1.90 us", "ib_read_lat at 2 B")


@pytest.mark.parametrize(("gbit_s", "verdict"), [(392, "pass"), (196, "warn")])
def test_a_stated_rate_is_a_yardstick(tmp_path, gbit_s, verdict):
    (tmp_path / "run.txt").write_text(run(gbit_s))
    (tmp_path / "expect.toml").write_text('[[part]]\nmodel = "h100-sxm"\nport_gbit_s = 400\n')
    assert gpuproof.analyze(tmp_path / "run.txt", expect=tmp_path / "expect.toml").verdict == verdict


CLIENT, SERVER = run(196), run(196, device="mlx5_3", server=True)


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": f"me@node1:~$ ib_write_bw -F node2\n{CLIENT}me@node2:~$ ib_write_bw -d mlx5_3\n{SERVER}"},
        {"node1.txt": CLIENT, "node2.txt": SERVER},
        {"node1_node2/client.txt": CLIENT, "node1_node2/server.txt": run(device="mlx5_3", server=True)},
    ],
    ids=["prompts", "files", "a server without a result"],
)
def test_client_and_server_are_one_flow(judged, files):
    result = judged(files | {"ibstat.txt": listing()})
    assert flows(result) == [("node1", "mlx5_0", "node2", "mlx5_3")]
    assert result.faults == {"slow-port": ["node1/mlx5_0", "node2/mlx5_3"]}


def test_redaction_hides_both_ends(read):
    record = read(f"me@node1:~$ ib_write_bw -F 192.0.2.7\n{CLIENT}")
    assert re.findall("node1|192.0", redacted(record).model_dump_json()) == []


def test_client_and_server_may_print_into_one_terminal(read):
    client, server = run(392).splitlines(keepends=True), run(392, server=True).splitlines(keepends=True)
    record = read("".join([*server[:3], *client[:5], *server[3:6], *client[5:8], *server[6:], *client[8:]]))
    assert [(flow.gb_s, flow.test) for flow in record.network.flows] == [(49, "ib_write_bw")]
    assert record.omissions == []


def test_one_slow_port_among_a_hosts_loopbacks(judged):
    runs = [run(390 if number else 190, device=f"mlx5_{number}", lids=(number + 1,) * 2) for number in range(4)]
    assert judged(text="".join(runs)).faults == {"slow-port": ["mlx5_0"]}


def test_a_sweep_names_its_slow_node_once(judged):
    files = {"ibstat.txt": listing()}
    for seed, (one, other) in enumerate(combinations(range(1, 6), 2)):
        files[f"node{one}_node{other}.txt"] = run(190 if 3 in (one, other) else 390).replace("5eed", f"5ee{seed}")
    assert judged(files).faults == {"slow-node": ["node3"]}


def test_runs_that_agree_prove_nothing(judged):
    assert judged(text="".join(run(90, device=f"mlx5_{number}") for number in range(4))).verdict == "incomplete"
