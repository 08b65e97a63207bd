"""Which ports each GPU gets, what its worker is told, and what the log and the counters say afterwards."""

from pathlib import Path

import pytest
from standin.system import write_files, write_pci_chain

from gpuproof.node.cuda.host import ROOT_VARIABLE
from gpuproof.node.cuda.network.rails import ports_by_rail
from gpuproof.node.cuda.network.site_settings import is_allowed, read_site_settings, worker_environment
from gpuproof.node.cuda.network.transport import counted_bytes
from gpuproof.node.cuda.network.worker_log import WorkerLog
from gpuproof.record.inventory import PcieLink
from gpuproof.record.ports import Port

LINK = PcieLink(generation=4, lanes=16)
GPUS = [f"0000:{number}0:00.0" for number in range(1, 5)]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv(ROOT_VARIABLE, str(tmp_path))
    return tmp_path


def port(number, address=None, *, is_up=True, **fields):
    usual = {"link_layer": "InfiniBand", "card_model": "rail", "bus_id": address or f"0000:8{number}:00.0"}
    state = {"state": "ACTIVE", "gbit_s": 200} if is_up else {"state": "DOWN"}
    return Port(device=f"mlx5_{number}", **usual | state | fields)


def plug(root, bridge, addresses, numa_node=0):
    for address in addresses:
        chain = [(each, LINK, LINK) for each in (bridge, address) if each]
        write_files(write_pci_chain(root, chain), numa_node=numa_node)


def names_by_rail(ports, site=None):
    return {rail: [each.name for each in own] for rail, own in ports_by_rail(GPUS, ports, site or {}).items()}


@pytest.fixture
def two_switches(root):
    """Each has two GPUs and two cards. The first GPUs' cards are the last by name and by address."""
    plug(root, "0000:01:00.0", [*GPUS[:2], port(2).bus_id, port(3).bus_id, port(8).bus_id])
    plug(root, "0000:02:00.0", [*GPUS[2:], port(0).bus_id, port(1).bus_id])


@pytest.mark.parametrize("down", [[], [2], [3], [0, 2], [2, 3], [0, 1, 2], [0, 1, 2, 3]])
def test_gpus_on_one_switch_each_keep_their_own_port_whichever_are_down(two_switches, down):
    storage = port(8, link_layer="Ethernet", card_model="storage", gbit_s=25, is_up=len(down) < 4)
    ports = [port(number, is_up=number not in down) for number in range(4)]
    expected = {rail: [f"mlx5_{number}"] for rail, number in enumerate([2, 3, 0, 1]) if number not in down}
    assert names_by_rail([*ports, storage]) == expected


def test_one_port_goes_to_one_gpu_and_a_card_with_two_goes_whole(root, two_switches):
    assert names_by_rail([port(0), port(2)]) == {0: ["mlx5_2"], 2: ["mlx5_0"]}
    seconds = [port(number + 4, f"0000:8{number}:00.1") for number in range(4)]
    plug(root, "0000:01:00.0", [each.bus_id for each in seconds[2:]])
    plug(root, "0000:02:00.0", [each.bus_id for each in seconds[:2]])
    dealt = names_by_rail([*map(port, range(4)), *seconds])
    assert dealt == {rail: [f"mlx5_{number}", f"mlx5_{number + 4}"] for rail, number in enumerate([2, 3, 0, 1])}


def test_without_a_shared_bridge_the_numa_node_decides_unless_the_site_tells_nccl_better(root):
    ports = [port(number) for number in range(4)]
    plug(root, None, [*GPUS[:2], ports[2].bus_id, ports[3].bus_id], numa_node=0)
    plug(root, None, [*GPUS[2:], ports[0].bus_id, ports[1].bus_id], numa_node=1)
    assert names_by_rail(ports) == {0: ["mlx5_2"], 1: ["mlx5_3"], 2: ["mlx5_0"], 3: ["mlx5_1"]}
    switches = "".join(
        f'<pci busid="ffff:ff:0{rail}.0"><pci busid="{gpu}"/><pci busid="{ports[3 - rail].bus_id}"/></pci>'
        for rail, gpu in enumerate(GPUS)
    )
    write_files(root / "opt", topology=f'<system version="1"><cpu numaid="0">{switches}</cpu></system>')
    dealt = names_by_rail(ports, {"NCCL_TOPO_FILE": "/opt/topology"})
    assert dealt == {0: ["mlx5_3"], 1: ["mlx5_2"], 2: ["mlx5_1"], 3: ["mlx5_0"]}


def test_only_ports_that_jobs_can_use_are_dealt_out_unless_there_is_none(root, two_switches):
    ports = [port(number) for number in range(4)]
    assert names_by_rail(ports, {"NCCL_IB_HCA": "^mlx5_2,mlx5_3"}) == {2: ["mlx5_0"], 3: ["mlx5_1"]}
    assert len(names_by_rail(ports, {"NCCL_IB_HCA": "ibp"})) == 4
    for number in range(4):
        write_files(root / f"sys/class/infiniband/mlx5_{number}/device/infiniband_verbs/uverbs{number}")
    assert len(names_by_rail(ports)) == 4
    write_files(root / "dev/infiniband", uverbs2="", uverbs3="")
    assert names_by_rail(ports) == {0: ["mlx5_2"], 1: ["mlx5_3"]}


@pytest.mark.parametrize(
    ("choice", "allowed"),
    [
        ("", [1, 2, 10]),
        ("mlx5_1", [1, 10]),
        ("=mlx5_1", [1]),
        ("^=mlx5_1", [2, 10]),
        ("^mlx5_1", [2]),
        ("=mlx5_1:2,mlx5_2:1,mlx5_10::3,", [2, 10]),
    ],
)
def test_the_sites_list_of_ports_is_read_as_nccl_reads_it(choice, allowed):
    assert [number for number in (1, 2, 10) if is_allowed(port(number), {"NCCL_IB_HCA": choice})] == allowed


def test_a_worker_keeps_the_sites_settings_and_is_held_to_its_port(root, monkeypatch):
    for name, value in {"HOME": "/home/me", "NCCL_IB_TC": "106", "NCCL_COMM_ID": "a:1", "NCCL_ALGO": "Tree"}.items():
        monkeypatch.setenv(name, value)
    write_files(root / "etc", **{"nccl.conf": "NCCL_IB_TC=0\nNCCL_IB_HCA=mlx5_9\nNCCL_MAX_NCHANNELS=4"})
    write_files(root / "home/me", **{".nccl.conf": "NCCL_IB_HCA=mlx5_1"})
    site = read_site_settings()
    assert (site["NCCL_IB_TC"], site["NCCL_IB_HCA"]) == ("106", "mlx5_1")

    told = worker_environment(site, "GPU-1", [port(1)])
    assert (told["NCCL_IB_HCA"], told["NCCL_IB_TC"], told["NCCL_ALGO"]) == ("=mlx5_1:1", "106", "Ring")
    assert told.keys().isdisjoint({"NCCL_COMM_ID", "NCCL_MIN_NCHANNELS"})
    assert worker_environment({}, "GPU-1", [])["NCCL_MIN_NCHANNELS"] == "8"
    for not_held in (port(2), port(1, link_layer="EFA")):
        assert "NCCL_IB_HCA" not in worker_environment(site, "GPU-1", [not_held])


@pytest.mark.parametrize(
    ("network", "ways", "expected"),
    [
        ("IBext_v8", ["IBext_v8/0/GDRDMA", "IBext_v8/0"], ("IBext_v8", True)),
        ("AWS Libfabric", ["AWS Libfabric/1"], ("AWS Libfabric", False)),
        ("IB", [], ("IB", None)),
        ("Socket", ["Socket/0"], ("Socket", None)),
    ],
)
def test_the_log_tells_the_way_and_a_later_worker_doesnt_change_it(network, ways, expected):
    log = WorkerLog()
    lines = [f"Using network {network}", *(f"Channel 00/0 : 1[0] -> 0[0] [receive] via NET/{way}" for way in ways)]
    for written in (lines, ["Using network Socket", "Channel 00/0 : 1[0] -> 0[0] [send] via NET/Socket/0"]):
        Path(log.path).write_text("".join(f"node7:41:41 [0] NCCL INFO {line}\n" for line in written))
        log.read()
        assert (log.network, log.uses_gpudirect) == expected
    log.close()


@pytest.mark.parametrize(
    ("counter", "own", "other", "expected"),
    [
        ("port_xmit_data", (10, 110), (0, 0), 400),
        ("tx_bytes", (10, 110), (0, 0), 100),
        ("port_xmit_data", (10, 10), (0, 100), 0),
        ("port_xmit_data", (10, 10), (7, 7), None),
        ("port_xmit_data", (10, 2**32 - 1), (0, 100), None),
        ("port_xmit_data", (110, 10), (0, 100), None),
        ("symbol_error", (10, 110), (0, 100), None),
    ],
)
def test_counters_that_are_absent_full_reset_or_still_count_nothing(counter, own, other, expected):
    ports = [
        port(number, earlier_counters={counter: earlier}, counters={counter: now})
        for number, (earlier, now) in enumerate([own, other])
    ]
    assert counted_bytes(ports[:1], ports) == expected
