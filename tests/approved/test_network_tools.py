"""All that is read from other tools' output about the network, and all that is said of it."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from approved.lines import judgement_lines, record_lines
from readers import test_runs_between_hosts as nccl
from readers.test_perftest import FAILURE, LATENCY, listing, run
from readers.test_port_listings import ca, headed, labelled, rails, status

import gpuproof

DEVINFO = (Path(__file__).parents[1] / "readers/samples/ibv_devinfo.txt").read_text()
MIB = 2**20


def typed(command, text, host="node1"):
    return f"root@{host}:~# {command}\n{text}"


def listed(text, gbit_s=400):
    return {"run": text, "ports": listing(gbit_s)}


def pairs(rate_of, count=4):
    hosts = [f"node{number}" for number in range(1, count + 1)]
    return {f"{one}_{other}.txt": rate_of(one, other) for one, other in combinations(hosts, 2)}


def untitled(text):
    return text[text.index(" #bytes") :]


INPUTS = {
    "at the line rate": listed(run(392)),
    "at 70% of it": listed(run(280)),
    "at 30% of it": listed(run(120)),
    "above it": listed(run(392), 200),
    "in MiB": listed(run(46_000, unit="MiB")),
    "in MB": listed(run(46_000, unit="MB")),
    "in an unknown unit": run(392, unit="Tb"),
    "both ways": listed(run(780, title="RDMA_Write Bidirectional BW")),
    "through both ports": listed(run(780).replace("OFF", "ON")),
    "reads": {"node1_node2.txt": run(392, title="RDMA_Read BW")},
    "sends over Ethernet": run(392, title="Send BW").replace(": IB", ": Ethernet"),
    "from GPU memory": "allocated GPU buffer address at 0x7f\n" + run(392),
    "from GPU memory, by its command": typed("ib_write_bw --use_cuda=0 node2", run(392)),
    "a command, and only the table": typed("ib_send_bw -b -d mlx5_3 -i 2 -F 10.0.0.2 | tee out", untitled(run(780))),
    "long options": typed("ib_read_bw --bidirectional --ib-dev mlx5_3 -x gid3 node2", untitled(run(780))),
    "through ssh": "me@login:~$ ssh root@node4 ib_write_bw 127.0.0.1\n" + run(392),
    "only the table": untitled(run(392)),
    "to itself": listed(typed("ib_write_bw localhost", run(392, lids=(10, 10)))),
    "to itself, by its GIDs": listed(re.sub(r"(PSN \w+)", r"\1\n GID: " + "00:" * 15 + "07", run(392, lids=(0, 0)))),
    "to itself, and to another": {**listed(run(392)), "loop": run(392, lids=(10, 10))},
    "small messages": listed(run((64, 3))),
    "small messages, and large ones": {**listed(run(392)), "small": run((64, 3), lids=(10, 12))},
    "all sizes": listed(run((2, 0.1), (65536, 300), (MIB, 392), (8 * MIB, 391))),
    "all sizes, cut": listed(run((2, 0.1), (65536, 392), (4 * MIB, 392))),
    "all sizes of datagrams": run((2, 0.1), (4096, 90)).replace(" TX", " Connection type : UD\n TX"),
    "large sizes fall off": listed(run((65536, 392), (MIB, 392), (2 * MIB, 100), (4 * MIB, 100), (8 * MIB, 100))),
    "it slows with time": listed(run(392, 392, 100, 100, 100)),
    "a damaged row": listed(run(392) + " 65536  5000  0.00\n"),
    "no result": run(),
    "a server's silence": run(server=True),
    "a client and its server": {"node1.txt": run(392), "node2.txt": run(392, device="mlx5_4", server=True)},
    "a server that received less": {"node1_node2/c": run(392), "node1_node2/s": run(100, server=True)},
    "a failure": {"node1_node2.txt": run() + FAILURE},
    "a failure that both ends print": {
        "node1.txt": run() + FAILURE,
        "node2.txt": run(device="mlx5_4", server=True) + FAILURE,
    },
    "two failures": {"a": run() + FAILURE, "b": run(device="mlx5_1") + FAILURE},
    "no server": run() + "Couldn't connect to node2:18515\n",
    "a latency of 50 us": LATENCY.format(50),
    "a latency of 51 us": LATENCY.format(51),
    "one of three ports is slow": {f"run{n}": run(rate, device=f"mlx5_{n}") for n, rate in enumerate((392, 390, 150))},
    "ends with different rates": {
        "node1_node2.txt": run(190),
        "server/node1_node2.txt": run(190, server=True),
        "node1.txt": listing(),
        "node2.txt": listing(200),
    },
    "a sweep with a slow node": pairs(lambda *ends: run(150 if "node3" in ends else 392)),
    "a sweep with a failure": pairs(lambda *ends: run() + FAILURE if ends == ("node1", "node2") else run(392)),
    "a sweep of nccl-tests": nccl.sweep(3, gpus=2),
    "nccl-tests with a failure": nccl.sweep(3)
    | {"node1_node2.txt": nccl.run(["node1", "node2"], ()) + nccl.FAILURE.format("node2")},
    "cards with two functions": "".join(ca(n, "Down" if n % 2 else "Active", card=n // 2) for n in range(4)),
    "virtual functions": rails(2) + ca(2, "Down", chip="MT4126"),
    "ports that initialise": rails(2) + ca(2, "Initializing") + ca(3, "Armed"),
    "slower cards beside eight": "".join(status(n, gbit_s=400 if n < 8 else 100) for n in range(10)),
    "ibstat without a state": rails(2).rpartition("\t\tState")[0],
    "ibstat cut in a rate": rails(2).rpartition("0\n\t\tLink")[0],
    "ibstat after grep": "CA 'mlx5_0'\n\tState: Active\n\tRate: 2,5\n\tState: Active\n\tRate: 100\n",
    "ibv_devinfo without -v": re.sub(r".*active_(width|speed).*\n", "", DEVINFO),
    "two tools": ca(0) + status(0),
    "the same ports twice": rails(2) + rails(2, down=[1]),
    "hosts at prompts": typed("ibstat", rails(2)) + typed("sudo /usr/sbin/ibstat", rails(2, down=[1]), "node2"),
    "hosts under titles": f"== host: node1 ==\n{rails(2)}\n== node2 ==\n----\n{rails(2, gbit_s=200)}",
    "hosts from pdsh": labelled("node1", rails(2)) + labelled("node2", rails(2, down=[0])) + "node3: refused\n",
    "hosts from clush": headed("node[1-2]", rails(2)) + headed("node3", rails(2, down=[1])),
    "hosts in names": {"ibstat-ash.txt": rails(2), "oak/ibstat.log": rails(2), "elm_2027-01-02.out": rails(2, [1])},
    "two files of one host": {"rdma.txt": ca(0), "network.txt": ca(1)},
}


@pytest.mark.parametrize("files", INPUTS.values(), ids=INPUTS)
def test_network_tools(approved, monkeypatch, tmp_path, files):
    monkeypatch.chdir(tmp_path)
    files = files if isinstance(files, dict) else {"in": files}
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    try:
        assessment = gpuproof.analyze(*files)
    except gpuproof.InputError as refusal:
        return approved([f"refused: {refusal}"])
    lines = [*record_lines(assessment.record), *judgement_lines(assessment)]
    usual = re.compile(r"sources:|omissions:|runs:|collectives:|sound:|unjudged:|ports: \{origin=ports:")
    return approved(re.sub(r" ?queue_pair=\w+ \w+", "", line) for line in lines if not usual.match(line))
