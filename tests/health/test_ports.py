"""Network ports: what sysfs shows, which of them are in use, and what is wrong with those."""

import pytest

import gpuproof
from gpuproof.analysis.assessment import judge
from gpuproof.analysis.ports.rules import like_ports_of
from gpuproof.node.cuda.host import ROOT_VARIABLE
from gpuproof.node.cuda.ports import read_ports
from gpuproof.record.inventory import Gpu, PcieLink
from gpuproof.record.ports import Port, ports_since
from gpuproof.record.record import Record
from gpuproof.record.store import dump_record

X16, X8 = PcieLink(generation=5, lanes=16), PcieLink(generation=5, lanes=8)
DOWN = {"state": "DOWN", "physical_state": "Polling", "gbit_s": None}


def write(folder, **files):
    for name, text in files.items():
        path = folder / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else f"{text}\n".encode())


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setenv(ROOT_VARIABLE, str(tmp_path))
    (tmp_path / "sys/class/net").mkdir(parents=True)
    (tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    return tmp_path / "sys"


def add_pci_device(sysfs, *addresses, lanes=16):
    """The addresses lead from the root port to the device."""
    folder = sysfs / "devices/pci0000:00"
    for address in addresses:
        folder /= address
        if not folder.exists():
            speed = "32.0 GT/s PCIe"
            write(folder, current_link_speed=speed, max_link_speed=speed, current_link_width=lanes, max_link_width=16)
            (sysfs / "bus/pci/devices" / address).symlink_to(folder)
    return folder


def add_card(sysfs, name, pci_device=None, **port_files):
    folder = sysfs / "class/infiniband" / name
    write(folder, board_id="MT_0000000838", fw_ver="28.41.1000")
    usual = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
    write(folder / "ports/1", **(usual | port_files))
    if pci_device:
        (folder / "device").symlink_to(pci_device)


def test_a_port_is_read_with_its_link_and_the_gpu_under_the_same_switch(sysfs):
    add_pci_device(sysfs, "0000:00:01.0", "0000:10:00.0", "0000:11:00.0", "0000:12:00.0")
    add_pci_device(sysfs, "0000:00:02.0", "0000:20:00.0", "0000:21:00.0", "0000:22:00.0")
    card = add_pci_device(sysfs, "0000:00:02.0", "0000:20:00.0", "0000:21:01.0", "0000:13:00.0", lanes=8)
    write(card, numa_node=1)
    add_card(sysfs, "mlx5_0", card, counters__link_downed=3, hw_counters__packet_seq_err=7)
    (port,) = read_ports([Gpu(index=0, bus_id="00000000:12:00.0"), Gpu(index=1, bus_id="00000000:22:00.0")])
    assert (port.name, port.state, port.physical_state, port.gbit_s) == ("mlx5_0", "ACTIVE", "LinkUp", 400)
    assert (port.pcie, port.pcie_max, port.numa_node) == (X8, X16, 1)
    assert port.nearest_gpu_bus_id == "00000000:22:00.0"
    assert port.counters == {"link_downed": 3, "packet_seq_err": 7}


def test_a_port_that_is_down_has_no_rate_and_ports_come_in_order(sysfs):
    add_card(sysfs, "mlx5_10")
    add_card(sysfs, "mlx5_2", state="1: DOWN", phys_state="3: Disabled", rate="10 Gb/sec (4X SDR)")
    assert [(port.name, port.gbit_s) for port in read_ports([])] == [("mlx5_2", None), ("mlx5_10", 400)]


def test_efa_is_known_by_its_vendor(sysfs):
    write(card := add_pci_device(sysfs, "0000:00:01.0", "0000:10:00.0"), vendor="0x1d0f")
    add_card(sysfs, "rdmap16s0", card, link_layer="Unknown", rate="100 Gb/sec (4X EDR)", hw_counters__rx_drops=0)
    (port,) = read_ports([])
    assert (port.link_layer, port.gbit_s, port.counters) == ("EFA", 100, {"rx_drops": 0})


@pytest.mark.parametrize("odd", ["", "N/A (no PMA)", "-1", "\u00b2", "9" * 5000, 2**64 - 1, b"\xff\0"])
def test_an_odd_file_is_missing_data(sysfs, odd):
    add_card(sysfs, "mlx5_0", state=odd, link_layer=odd, counters__link_downed=odd)
    add_card(sysfs, "mlx5_1", rate=odd)
    first, second = read_ports([])
    assert (first.state, first.link_layer, first.gbit_s, first.counters, second.gbit_s) == (None, None, None, {}, None)


def test_no_ports_differs_from_no_sysfs(sysfs):
    assert read_ports([]) == []
    (sysfs / "class/net").rmdir()
    assert read_ports([]) is None


def port(number, **changes):
    usual = {"link_layer": "InfiniBand", "state": "ACTIVE", "gbit_s": 400, "card_model": "A", "pcie": X16}
    return Port(**(usual | {"device": f"mlx5_{number}", "bus_id": f"0000:{number:02x}:00.0"} | changes))


def rails(count=8, **changes_of_the_third):
    return [port(number, **changes_of_the_third if number == 2 else {}) for number in range(count)]


def node(ports, gpus=8):
    return Record(gpus=[Gpu(index=index) for index in range(gpus)], ports=ports)


def alarms(ports, gpus=8):
    return [(finding.id, finding.severity, *finding.parts) for finding in judge(node(ports, gpus)).findings]


SECOND_PORTS = [port(8 + number, bus_id=f"0000:{number:02x}:00.1", **DOWN) for number in range(8)]
BRIDGE = [port(20 + number, bus_id=f"0000:50:00.{number}", gbit_s=100) for number in range(3)]
NORMAL = {
    "uncabled second ports": SECOND_PORTS,
    "a spare Ethernet card": [port(8, link_layer="Ethernet", card_model="B", **DOWN)],
    "two like cards for storage, uncabled": [port(8, **DOWN), port(9, **DOWN)],
    "two like cards for storage, slower": [port(8, gbit_s=200), port(9, gbit_s=200)],
    "an NVSwitch bridge": [*BRIDGE, port(23, bus_id="0000:50:00.3", **DOWN)],
    "virtual functions": [port(30 + n, is_virtual_function=True, **DOWN if n else {}) for n in range(2)],
}


@pytest.mark.parametrize("extra", NORMAL.values(), ids=NORMAL)
def test_ports_beside_the_rails_are_no_fault_and_hide_none(extra):
    assert alarms(rails() + extra) == []
    assert [group.ports for group in like_ports_of(node(rails() + extra)) if group.role == "rail"] == [rails()]
    (finding,) = [each for each in alarms(rails(**DOWN) + extra) if each[0] == "port-down"]
    assert finding[:3] == ("port-down", "fail", "mlx5_2")


@pytest.mark.parametrize("extra", NORMAL.values(), ids=NORMAL)
@pytest.mark.parametrize("gpus_in_sight", range(8))
def test_a_share_of_the_gpus_changes_no_ports_use(extra, gpus_in_sight):
    assert alarms(rails() + extra, gpus_in_sight) == []
    assert ("port-down", "fail", "mlx5_2") in [each[:3] for each in alarms(rails(**DOWN) + extra, gpus_in_sight)]


def test_rails_that_have_all_slowed_are_still_the_rails():
    storage = [port(8 + number, card_model="B", gbit_s=200) for number in range(2)]
    now = [port(number, gbit_s=25) for number in range(8)] + storage
    assert [each[:2] for each in alarms(ports_since(rails() + storage, now, 60))] == [("degraded-port", "fail")]


@pytest.mark.parametrize(
    ("changes", "finding_id"),
    [
        (DOWN, "port-down"),
        ({"state": "INIT", "gbit_s": None}, "port-down"),
        ({"gbit_s": 200}, "degraded-port"),
        ({"pcie": X8}, "degraded-port"),
    ],
)
def test_the_one_odd_rail_is_named(changes, finding_id):
    assert alarms(rails(**changes)) == [(finding_id, "fail", "mlx5_2")]


def test_a_narrow_slot_that_carries_the_ports_rate_is_no_fault():
    assert alarms([port(number, gbit_s=200, pcie=X8, pcie_max=X16) for number in range(8)]) == []


def test_a_few_cards_with_no_cables_are_no_fault_and_are_counted():
    judgement = judge(node([port(number, **DOWN) for number in range(2)]))
    assert judgement.findings == []
    assert "2 network ports not up, and taken to be spare." in judgement.not_checked


@pytest.mark.parametrize("link_layer", ["InfiniBand", "Ethernet"])
@pytest.mark.parametrize("gpus_in_sight", [0, 1, 8])
@pytest.mark.parametrize("down", [4, 5, 8])
def test_half_or_more_of_a_card_for_each_gpu_down_warns(down, gpus_in_sight, link_layer):
    ports = [port(number, link_layer=link_layer, **DOWN if number < down else {}) for number in range(8)]
    assert alarms(ports, gpus_in_sight) == [("port-down", "warn", *(f"mlx5_{number}" for number in range(down)))]


def test_the_card_expects_the_rails_that_are_down_too():
    ports = [port(number, **DOWN if number < 4 else {}) for number in range(8)]
    assert "8 up" in gpuproof.assess(node(ports)).to_markdown()


def test_four_cards_without_cables_count_beside_four_gpus_only_on_infiniband():
    assert [each[:2] for each in alarms([port(number, **DOWN) for number in range(4)], 4)] == [("port-down", "warn")]
    assert alarms([port(number, link_layer="Ethernet", **DOWN) for number in range(4)], 4) == []


def test_a_card_for_each_two_gpus_may_have_uncabled_second_ports():
    assert alarms(rails(4) + SECOND_PORTS[:4]) == []


def test_a_card_that_left_the_bus_is_missed():
    assert alarms(rails(7)) == [("port-down", "warn")]
    assert alarms(rails(4), gpus=5) == alarms(rails(1), gpus=2) == []


def test_all_ports_that_went_down_or_away_are_named():
    names = [f"mlx5_{number}" for number in range(8)]
    for now in ([], [port(number, **DOWN) for number in range(8)]):
        ((finding_id, severity, *parts),) = alarms(ports_since(rails(), now, 60))
        assert (finding_id, severity, parts) == ("port-down", "fail", names)


def test_a_port_stays_faulty_at_every_later_look():
    pair, slower = rails(2), [port(0, gbit_s=200), port(1, **DOWN)]
    second = ports_since(pair, slower, 60)
    assert alarms(ports_since(second, slower, 60)) == alarms(second) != []


def test_a_renamed_port_has_not_gone():
    assert alarms(ports_since(rails(), rails(device="ibp2s0"), 60)) == []


@pytest.mark.parametrize(
    ("counter", "before", "after", "seconds", "severity"),
    [
        ("link_downed", 7, 8, 60, "fail"),
        ("link_downed", 7, 7, 60, None),
        ("link_downed", 7, 1, 60, None),
        ("symbol_error", 0, 5, 10, None),
        ("symbol_error", 0, 100, 3600, None),
        ("symbol_error", 0, 100, 300, "warn"),
        ("port_xmit_wait", 0, 10**9, 60, None),
    ],
)
def test_only_damage_that_is_new_counts(counter, before, after, seconds, severity):
    ports = ports_since(rails(counters={counter: before}), rails(counters={counter: after}), seconds)
    assert alarms(ports) == ([("port-errors", severity, "mlx5_2")] if severity else [])


def test_ports_that_are_all_unread_are_not_taken_for_spare():
    omitted = judge(node([port(number, state=None, gbit_s=None) for number in range(8)])).omitted
    assert any(each.blocks_pass and "mlx5_7 couldn't be read" in each.text for each in omitted)
    assert not any("spare" in each.text for each in omitted)


def test_a_full_counter_and_an_unread_state_are_named():
    assert "New errors on mlx5_2" in " ".join(judge(node(rails(counters={"link_downed": 255}))).not_checked)
    omitted = judge(node(rails(state=None, gbit_s=None))).omitted
    assert any(each.blocks_pass and "mlx5_2" in each.text for each in omitted)


@pytest.mark.parametrize("kind", ["port-down", "degraded-port", "port-errors"])
def test_a_check_finds_a_planted_fault(cli, node_file, kind):
    faulty = node_file("nvswitch-8gpu", fault=[{"kind": kind, "gpus": [5], "after_s": 1}])
    report = cli("check", "--simulate", faulty, "--only", "compute", "--json", "-o", "node.json").json
    assert [(each["id"], each["parts"]) for each in report["findings"] if each["severity"] != "info"] == [
        (kind, ["mlx5_5"])
    ]
    assert [(each["role"], each["nearest_gpu"]) for each in report["ports"]] == [("rail", gpu) for gpu in range(8)]
    assert cli("analyze", "node.json", "--json").json["findings"] == report["findings"]


@pytest.mark.parametrize(("changes", "brief"), [({"rails": 0}, "fewer"), ({"port_gbit_s": 200}, "slower")])
def test_compare_names_the_node_with_weaker_ports_and_no_record_that_lacks_them(tmp_path, node_file, changes, brief):
    (folder := tmp_path / "fleet").mkdir()
    for seed, name in enumerate(["a", "b", "odd", "old"]):
        spec = node_file("nvswitch-8gpu", seed=seed, **changes if name == "odd" else {})
        record = gpuproof.check(simulate=spec, only="memory").record
        if name == "old":
            record.ports, record.host.port_count = [], None
        (folder / f"{name}.json").write_text(dump_record(record))
    problems = {each.name: [finding.brief for finding in each.problems] for each in gpuproof.compare(folder).nodes}
    assert problems == {"a": [], "b": [], "odd": [f"{brief} network ports"], "old": []}
