import re

import pytest

import gpuproof
from gpuproof.readers import opening


def ca(number, state="Active", gbit_s=400, layer="InfiniBand", chip="MT4129", card=None):
    return (
        f"CA 'mlx5_{number}'\n\tCA type: {chip}\n\tNumber of ports: 1\n"
        f"\tSystem image GUID: 0x5eed{number if card is None else card:012x}\n"
        f"\tPort 1:\n\t\tState: {state}\n\t\tRate: {gbit_s}\n\t\tLink layer: {layer}\n"
    )


def rails(count=8, down=(), **others):
    return "".join(ca(number, "Down" if number in down else "Active", **others) for number in range(count))


def status(number, state="4: ACTIVE", gbit_s=400):
    return (
        f"Infiniband device 'mlx5_{number}' port 1 status:\n\tstate: {state}\n\trate: {gbit_s} Gb/sec (4X NDR)\n"
        "\tlink_layer: Ethernet\n\n"
    )


def labelled(host, text):
    return re.sub("(?m)^(?=.)", f"{host}: ", text)


def headed(hosts, text):
    return f"{'-' * 15}\n{hosts}\n{'-' * 15}\n{text}"


def test_each_tool_gives_its_ports(read, sample):
    def ports(name):
        record = read(sample(name))
        assert record.omissions == []
        return [(port.name, port.state, port.physical_state, port.gbit_s) for port in record.ports]

    assert ports("ibstat.txt")[:2] == [("mlx5_0", "ACTIVE", "LinkUp", 400), ("mlx5_1", "DOWN", "Polling", None)]
    assert [port[3] for port in ports("ibstatus.txt")] == [200, 2.5, 200]
    assert ports("ibv_devinfo.txt") == [("mlx5_0", "ACTIVE", "LinkUp", 100), ("mlx5_0:2", "DOWN", "Polling", None)]


SECOND_PORTS = "".join(ca(2 * card + 1, "Down", card=card) for card in range(4))
NVSWITCH_BRIDGE = "".join(ca(number, gbit_s=100, card=99) for number in range(8, 12))
SLOWER_CARDS = "".join(status(number, gbit_s=100) for number in range(8, 12))


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        (rails() + ca(8, "Down", layer="Ethernet", chip="MT4125"), {}),
        (rails(down=[2]), {"port-down": ["mlx5_2"]}),
        (rails(7) + ca(7, gbit_s=200), {"degraded-port": ["mlx5_7"]}),
        (ca(0, "Initializing"), {"port-down": ["mlx5_0"]}),
        (rails(2, down=[0, 1]) + ca(2, layer="Ethernet", chip="MT4125"), {"port-down": ["mlx5_0", "mlx5_1"]}),
        (ca(0) + ca(1, "Down", card=0), {}),
        (ca(0) + ca(1, "Down", chip="MT4126", card=0) + ca(2, "Down", chip="MT4126", card=0), {}),
        ("".join(ca(2 * card, card=card) for card in range(4)) + SECOND_PORTS, {}),
        (
            "".join(ca(2 * n, "Active" if n else "Down", card=n) for n in range(4)) + SECOND_PORTS,
            {"port-down": ["mlx5_0"]},
        ),
        (rails(down=[2]) + NVSWITCH_BRIDGE, {"port-down": ["mlx5_2"]}),
        ("".join(map(status, range(7))) + status(7, "1: DOWN") + SLOWER_CARDS, {"port-down": ["mlx5_7"]}),
        (re.sub(r"(?m)^\t(?!\t(State|Rate)).*\n", "", rails(down=[2])), {"port-down": ["mlx5_2"]}),
        (
            "".join(f"$ ibstat mlx5_{n}\n{ca(n, gbit_s=400 if n else 100)}" for n in range(3)),
            {"degraded-port": ["mlx5_0"]},
        ),
    ],
    ids=[
        *("spare", "down", "slow", "no subnet manager", "all down", "one card", "virtual functions", "second ports"),
        *("a first port", "NVSwitch", "no models", "grep", "a command for each"),
    ],
)
def test_which_ports_are_blamed(judged, text, faults):
    assert judged(text=text).faults == faults


@pytest.mark.parametrize("end", ["\t\tState", "\t\tRate", "0\n\t\tLink"])
def test_a_listing_that_is_cut_is_a_gap_and_no_fault(judged, end):
    result = judged(text=rails()[: rails().rindex(end)])
    assert result.faults == {}
    assert "lacks the" in " ".join(result.not_checked)


HOSTS = {"node6": rails(), "node7": rails(down=[2]), "node8": rails()}


@pytest.mark.parametrize(
    "files",
    [
        {"all.txt": "".join(labelled(host, text) for host, text in HOSTS.items())},
        {"all.txt": "".join(headed(host, text) for host, text in HOSTS.items())},
        {"all.txt": headed("node[6,8] (2)", rails()) + headed("node7", HOSTS["node7"])},
        {"all.txt": "".join(f"root@{host}:~# ibstat\n{text}" for host, text in HOSTS.items())},
        {"all.txt": "".join(f"=== {host} ===\n{text}" for host, text in HOSTS.items())},
        {f"{host}.txt": text for host, text in HOSTS.items()},
        {f"ibstat-{host}-2025-01-06.log": text for host, text in HOSTS.items()},
        {f"{host}/ibstat.txt": text for host, text in HOSTS.items()},
    ],
    ids=["pdsh", "dshbak", "clush -b", "prompts", "headings", "files", "longer names", "folders"],
)
def test_each_host_is_judged_by_itself(judged, files):
    result = judged(files)
    assert (result.verdict, result.faults) == ("fail", {"port-down": ["node7/mlx5_2"]})
    assert [(host.host.name, len(host.ports)) for host in result.record.other_hosts] == [(host, 8) for host in HOSTS]


def test_a_gathered_file_keeps_its_lines_and_its_errors_at_any_length(judged, monkeypatch):
    monkeypatch.setattr(opening, "HEAD_BYTES", 4000)
    text = "".join(labelled(host, text) for host, text in HOSTS.items())
    result = judged(text=text + "node9: ssh: connect to host node9 port 22: Connection refused\n")
    down = result.record.other_hosts[1].ports[2]
    assert text.splitlines()[down.origin.line - 1 :][:2] == ["node7: \tPort 1:", "node7: \t\tState: Down"]
    assert "node9" in " ".join(result.not_checked)


@pytest.mark.parametrize(
    ("odd", "faults"),
    [
        (rails(gbit_s=200), {"degraded-port": [f"node7/mlx5_{number}" for number in range(8)]}),
        (rails(down=range(4)), {"port-down": [f"node7/mlx5_{number}" for number in range(4)]}),
        (rails(7), {"port-down": ["node7"]}),
    ],
    ids=["all slow", "half down", "missing"],
)
def test_a_host_that_agrees_with_itself_is_held_against_the_others(judged, odd, faults):
    assert judged({"node6.txt": rails(), "node7.txt": odd, "node8.txt": rails()}).faults == faults


def test_a_line_that_a_newer_version_adds_is_only_noted(read):
    (note,) = read(f"$ ibstat\n{rails()}\t\tEffective speed: 400\n").omissions
    assert not note.blocks_pass


def test_other_files_in_the_hosts_folders_are_never_merged(judged, sample):
    files = {f"{host}/ibstat.txt": text for host, text in HOSTS.items()}
    with pytest.raises(gpuproof.InputError, match="only subfolders"):
        judged(files | {"node6/dmesg.txt": sample("kernel-log.txt")})


def test_two_looks_at_one_host_are_one_host(judged):
    assert judged({"before.txt": rails(down=[2]), "after.txt": rails()}).faults == {"port-down": ["mlx5_2"]}


def test_several_hosts_other_tools_still_point_to_compare(judged, sample):
    with pytest.raises(gpuproof.InputError, match="gpuproof compare"):
        judged(text="".join(labelled(host, rails() + sample("nvidia-smi.txt")) for host in HOSTS))
