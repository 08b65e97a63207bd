"""The files of /sys and /proc that describe the stand-in's machine, and where a thread's new pages would lie."""

import ctypes
import os
import platform
from pathlib import Path

from gpuproof.node.simulated.ports import ports_of

_GT_S = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}
_GET_MEMPOLICY = {"x86_64": 239, "aarch64": 236}
_MPOL_PREFERRED = 1


def write_system_files(root, machine):
    inventory = machine.inventory()
    _write_host(root, inventory.host)
    # Each node has a CPU of this machine, so that a thread can really be bound to it.
    cpus = sorted(os.sched_getaffinity(0))
    for node in range(inventory.host.numa_nodes):
        write_files(root / f"sys/devices/system/node/node{node}", cpulist=cpus[node % len(cpus)])
    for gpu in inventory.gpus:
        chain = []
        for uplink in reversed(gpu.pcie_uplinks):
            chain += [("0002" + uplink.bus_id[4:], uplink.link, uplink.most), (uplink.bus_id, uplink.link, uplink.most)]
        address = gpu.bus_id[4:].lower()
        chain += [("0003" + address[4:], gpu.pcie_slot, gpu.pcie_slot), (address, gpu.pcie_max, gpu.pcie_max)]
        numa_node = -1 if gpu.numa_node is None else gpu.numa_node
        write_files(write_pci_chain(root, chain), numa_node=numa_node, vendor="0x10de", device="0x2330")
        for port in ports_of(machine):
            if port.nearest_gpu_bus_id == gpu.bus_id:
                _write_port(root, port, write_pci_chain(root, [*chain[:-1], (port.bus_id, port.pcie, port.pcie_max)]))


def _write_port(root, port, pci_device):
    """As it is when the machine starts. A fault that comes later doesn't show."""
    card = root / "sys/class/infiniband" / port.device
    write_files(card, board_id=port.card_model)
    write_files(pci_device, vendor="0x1d0f" if port.link_layer == "EFA" else "0x15b3")
    (card / "device").symlink_to(os.path.relpath(pci_device, card))
    write_files(
        card / "ports/1",
        state="4: ACTIVE" if port.is_active else "1: DOWN",
        phys_state="5: LinkUp" if port.is_active else "2: Polling",
        rate=f"{port.gbit_s or 10:g} Gb/sec (4X)",
        link_layer="Unknown" if port.link_layer == "EFA" else port.link_layer,
    )
    write_files(card / "ports/1/counters", **{"port_xmit_data": 0, **port.counters})


def _write_host(root, host):
    """With these the step `host` times nothing: no buffer could get past the cache, and every folder is remote."""
    nodes = ",".join(map(str, host.usable_numa_nodes))
    last_cpu = max(host.cpu_count - 1, *os.sched_getaffinity(0))
    status = f"Cpus_allowed_list:\t0-{last_cpu}\nMems_allowed_list:\t{nodes}"
    write_files(root / "proc/self", status=status, mountinfo="1 0 0:1 / / rw - nfs4 server:/ rw")
    (root / "proc/cpuinfo").symlink_to("/proc/cpuinfo")
    # What is available must stay true, since buffers are really taken.
    available = next(line for line in Path("/proc/meminfo").read_text().splitlines() if "MemAvailable" in line)
    write_files(root / "proc", meminfo=f"MemTotal: {host.memory_bytes // 1024} kB\n{available}")
    for cpu in os.sched_getaffinity(0):
        write_files(root / f"sys/devices/system/cpu/cpu{cpu}/cache/index3", size=f"{2**32}K", shared_cpu_list=cpu)


def write_pci_chain(root, chain):
    """`chain` has the address, the link and the best link of each device, from the root port down."""
    folder, listing = root / "sys/devices/pci0000:00", root / "sys/bus/pci/devices"
    listing.mkdir(parents=True, exist_ok=True)
    for address, current, most in chain:
        folder = folder / address
        write_files(
            folder,
            current_link_speed=f"{_GT_S[current.generation]} GT/s PCIe",
            current_link_width=current.lanes,
            max_link_speed=f"{_GT_S[most.generation]} GT/s PCIe",
            max_link_width=most.lanes,
        )
        if not (listing / address).is_symlink():
            (listing / address).symlink_to(os.path.relpath(folder, listing))
    return folder


def write_kernel_log(root, messages, first_serial=0):
    """As /dev/kmsg gives them, a second apart."""
    lines = [f"4,{serial},{serial * 10**6},-;{text}" for serial, text in enumerate(messages, first_serial)]
    write_files(root / "dev", kmsg="\n".join(lines))


def write_files(folder, **contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in contents.items():
        (folder / name).write_text(f"{value}\n")


def node_of_new_pages():
    """By this thread's memory policy or else by the CPU that it is bound to. None if it has neither."""
    mode, mask = ctypes.c_int(), (ctypes.c_uint64 * 16)()
    arguments = ctypes.byref(mode), mask, ctypes.c_ulong(64 * len(mask)), None, ctypes.c_ulong(0)
    failed = ctypes.CDLL(None).syscall(ctypes.c_long(_GET_MEMPOLICY[platform.machine()]), *arguments)
    if not failed and mode.value == _MPOL_PREFERRED:
        return mask[0].bit_length() - 1
    own, everyone = os.sched_getaffinity(0), sorted(os.sched_getaffinity(os.getpid()))
    return everyone.index(min(own)) if len(own) < len(everyone) else None
