"""Reading a process's limits, and the way between PCIe devices, from made-up trees."""

import os
import struct

import pytest
from standin.system import write_files, write_pci_chain

from gpuproof.node.linux.allowances import read_limits
from gpuproof.node.linux.pcie_routing import acs_control, read_routing
from gpuproof.readers.files import read_files
from gpuproof.record.inventory import PcieLink
from gpuproof.units import GIB, MIB

MACHINE = {"proc/meminfo": f"MemTotal: {64 * 2**20} kB", "proc/self/status": "Cpus_allowed_list:\t0-15"}
V2, CPU, MEMORY = "sys/fs/cgroup", "sys/fs/cgroup/cpu", "sys/fs/cgroup/memory"
CASES = {
    "no cgroup": ({}, 16, 64),
    "version 2, limited above": (
        {
            "proc/self/cgroup": "0::/pods/pod/box",
            f"{V2}/pods/cpu.max": "800000 100000",
            f"{V2}/pods/pod/cpu.max": "125000 50000",
            f"{V2}/pods/pod/box/cpu.max": "max 100000",
            f"{V2}/pods/memory.max": 8 * GIB,
            f"{V2}/pods/pod/box/memory.max": "max",
        },
        2.5,
        8,
    ),
    "memory.high": ({"proc/self/cgroup": "0::/", f"{V2}/memory.max": 8 * GIB, f"{V2}/memory.high": 6 * GIB}, 16, 6),
    "version 1, in Docker": (
        {
            "proc/self/cgroup": "5:cpuset:/docker/a\n4:cpuacct,cpu:/docker/a\n3:memory:/docker/a\n0::/",
            f"{CPU}/cpu.cfs_quota_us": 50000,
            f"{CPU}/cpu.cfs_period_us": 100000,
            f"{MEMORY}/memory.limit_in_bytes": 2**63 - 4096,
            f"{MEMORY}/memory.stat": f"cache 0\nhierarchical_memory_limit {4 * GIB}",
        },
        0.5,
        4,
    ),
    "version 1, unlimited": (
        {
            "proc/self/cgroup": "4:cpu,cpuacct:/\n3:memory:/",
            f"{CPU}/cpu.cfs_quota_us": -1,
            f"{CPU}/cpu.cfs_period_us": 100000,
            f"{MEMORY}/memory.limit_in_bytes": 2**63 - 4096,
        },
        16,
        64,
    ),
    "a quota above the affinity": ({"proc/self/cgroup": "0::/", f"{V2}/cpu.max": "9900000 100000"}, 16, 64),
    "odd files": ({"proc/self/cgroup": "0::/", f"{V2}/cpu.max": "5 0", f"{V2}/memory.max": "lots"}, 16, 64),
    "a cpuset": (
        {
            "proc/self/status": "Cpus_allowed_list:\t0-3,8-239\nMems_allowed_list:\t1",
            "sys/devices/system/cpu/online": "0-9",
            "sys/devices/system/node/node1/meminfo": f"Node 1 MemTotal: {32 * 2**20} kB",
        },
        6,
        32,
    ),
}
LINK = PcieLink(generation=4, lanes=16)
ROOT_PORT, SWITCH, GPU = "0000:00:01.0", "0000:01:00.0", "00000000:03:00.0"


@pytest.mark.parametrize(("files", "cpus", "memory_gib"), CASES.values(), ids=CASES)
def test_the_tightest_limit_counts(system, files, cpus, memory_gib):
    system(MACHINE | files)
    limits = read_limits()
    assert (limits.usable_cpus, limits.usable_memory_bytes) == (cpus, memory_gib * GIB)


def test_what_cant_be_read_stays_missing(system):
    system({})
    limits = read_limits()
    assert (limits.usable_memory_bytes, limits.shared_memory_bytes, limits.locked_memory_bytes) == (None, None, None)
    assert limits.usable_cpus == len(os.sched_getaffinity(0))


@pytest.mark.parametrize(("capabilities", "locked"), [("00000000a80425fb", 8 * MIB), ("a80465fb", "unlimited")])
def test_the_soft_limit_on_locked_memory_binds_unless_a_capability_lifts_it(system, capabilities, locked):
    limits = f"Max locked memory         {8 * MIB}              unlimited            bytes"
    system({"proc/self/limits": limits, "proc/self/status": f"CapEff:\t{capabilities}", "dev/infiniband/uverbs0": ""})
    assert (read_limits().locked_memory_bytes, read_limits().rdma_devices) == (locked, 1)


def registers(control):
    """Advanced error reporting, and then ACS."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x148 << 20 | 0x1_0001)
    struct.pack_into("<IHH", space, 0x148, 0x1_000D, 0x5F, control)
    return bytes(space)


@pytest.mark.parametrize(
    ("space", "control"),
    [
        (registers(0x1D), 0x1D),
        (registers(0), 0),
        (bytes(4096), 0),
        (registers(0x1D)[:64], None),
        (b"\xff" * 4096, None),
    ],
    ids=["on", "off", "no ACS", "not root", "dead"],
)
def test_the_control_register(space, control):
    assert acs_control(space) == control


def add_device(root, *addresses, **files):
    folder = write_pci_chain(root, [(address, LINK, LINK) for address in addresses])
    write_files(folder, **files)
    return folder


@pytest.mark.parametrize(("neighbour", "count"), [({"infiniband": ""}, 1), ({"class": "0x010802"}, 0)])
def test_only_the_switch_ports_above_a_gpu_count(system, neighbour, count):
    root = system({})
    gpu = add_device(root, ROOT_PORT, SWITCH, "0000:02:00.0", GPU[4:], vendor="0x10de", **{"class": "0x030200"})
    other = add_device(root, ROOT_PORT, SWITCH, "0000:02:01.0", "0000:04:00.0", **neighbour)
    for bridge in (*gpu.parents[:3], other.parent):
        (bridge / "config").write_bytes(registers(0x1D))
    write_files(gpu / "iommu_group", type="DMA-FQ")
    (route,) = read_routing([GPU, "00000000:99:00.0"])
    assert (route.acs_ports, route.switch_neighbours, route.iommu) == (["0000:02:00.0"], count, "translating")
    assert [each.bus_id for each in read_routing([])] == [GPU[4:]]
    (gpu.parent / "config").write_bytes(registers(0x1D)[:64])
    assert [(route.acs_ports, route.unread_ports) for route in read_routing([GPU])] == [([], ["0000:02:00.0"])]


@pytest.mark.parametrize(
    ("control", "flags", "redirects"),
    [
        (0x01, "SrcValid+ ReqRedir- CmpltRedir-", False),
        (0x04, "SrcValid- ReqRedir+ CmpltRedir-", True),
        (0x08, "SrcValid- ReqRedir- CmpltRedir+", True),
    ],
)
def test_a_check_and_lspci_agree_on_what_redirects(system, tmp_path, control, flags, redirects):
    gpu = add_device(system({}), ROOT_PORT, SWITCH, "0000:02:00.0", GPU[4:])
    (gpu.parent / "config").write_bytes(registers(control))
    assert [bool(route.acs_ports) for route in read_routing([GPU])] == [redirects]
    lspci = tmp_path / "lspci.txt"
    lspci.write_text(f"02:00.0 PCI bridge: PLX Technology, Inc. PEX 8747\n\t\tACSCtl:\t{flags}\n")
    assert bool(read_files([lspci]).events) == redirects


def test_a_gpu_on_a_root_port_has_no_switch(system):
    gpu = add_device(system({}), ROOT_PORT, GPU[4:])
    (gpu.parent / "config").write_bytes(registers(0x1D))
    assert [(route.acs_ports, route.unread_ports, route.iommu) for route in read_routing([GPU])] == [([], [], "off")]
