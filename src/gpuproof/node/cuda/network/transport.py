"""A node's side of the traffic, with one worker for each GPU that has a port."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import closing

from gpuproof.catalog.safeguards import SET_UP_HANG_AFTER_S
from gpuproof.errors import UnavailableError
from gpuproof.node.cuda.monitor import read_ports_in_child
from gpuproof.node.cuda.network.pci_locations import gpu_addresses
from gpuproof.node.cuda.network.rails import ports_by_rail
from gpuproof.node.cuda.network.sender import KILL_WAIT_S, Sender
from gpuproof.node.cuda.network.site_settings import read_site_settings
from gpuproof.node.cuda.node import CudaNode
from gpuproof.node.cuda.pci_tree import sysfs_address
from gpuproof.node.cuda.ports import counted_sent_bytes
from gpuproof.node.network.protocol import Transport
from gpuproof.node.protocol import Inventory
from gpuproof.record.inventory import Gpu
from gpuproof.record.meetings import Meeting, Outcome
from gpuproof.record.network import Endpoint, NetworkNode
from gpuproof.record.ports import Port, ports_since
from gpuproof.text import name_gpus

# A new worker must start CUDA and NCCL in this time, and a ring through a thousand nodes must connect.
CONNECT_WITHIN_S = 60.0
# A transfer that stops is a hang long before this. Only one that crawls gets so far.
RUN_WITHIN_S = 30.0
_LEAVE_WITHIN_S = 10.0
# Until a worker has gone, the next check would find its GPU busy.
_EXIT_WAIT_S = 3.0
_WITHOUT_PORT = "sockets"


def open_nccl_transport(gpus: Sequence[int] | None) -> Transport:
    """On these GPUs, or on all that are idle. UnavailableError says why this node can't take part."""
    with closing(CudaNode()) as node:
        inventory = node.inventory()
    if inventory.obstacle:
        raise inventory.obstacle
    transport = NcclTransport(inventory, gpus)
    try:
        transport.start()
    except BaseException:
        transport.close()
        raise
    return transport


class NcclTransport:
    def __init__(self, inventory: Inventory, chosen: Sequence[int] | None) -> None:
        self._gpus = inventory.gpus
        self._chosen = inventory.choose(chosen)
        usable = _usable_gpus(inventory, self._chosen, were_named=chosen is not None)
        self._first_ports = read_ports_in_child(self._gpus) or []
        self._first_look_s = time.monotonic()
        self._has_offered = False
        self._senders = {sender.rail: sender for sender in _plan_senders(self._gpus, usable, self._first_ports)}
        self._in_round: list[Sender] = []
        killing_s = len(self._senders) * KILL_WAIT_S
        self.connect_deadline_s = CONNECT_WITHIN_S + killing_s
        self.run_deadline_s = RUN_WITHIN_S + _LEAVE_WITHIN_S + killing_s

    def start(self) -> None:
        until_s = time.monotonic() + SET_UP_HANG_AFTER_S
        for sender in self._senders.values():
            sender.begin_start()
        for sender in self._senders.values():
            sender.end_start(until_s)

    def look(self) -> NetworkNode:
        ports = self._first_ports
        if self._has_offered and (now := read_ports_in_child(self._gpus)) is not None:
            ports = ports_since(self._first_ports, now, time.monotonic() - self._first_look_s)
        uuids = sorted(gpu.uuid or "" for gpu in self._gpus)
        return NetworkNode(
            name="",
            identity=hashlib.sha256(" ".join(uuids).encode()).hexdigest()[:16],
            gpu_model=self._gpus[0].model,
            gpu_count=len(self._gpus),
            ports=ports,
            endpoints=[_describe_endpoint(sender, ports) for sender in self._senders.values()],
            busy_gpus=[gpu.index for gpu in self._gpus if gpu.busy and gpu.index in self._chosen],
            gpus_not_chosen=[gpu.index for gpu in self._gpus if gpu.index not in self._chosen],
        )

    def offer(self, meetings: Sequence[Meeting]) -> list[str]:
        until_s = time.monotonic() + CONNECT_WITHIN_S
        self._has_offered = True
        for meeting in meetings:
            self._senders[meeting.rail].begin_offer(meeting)
        return [self._senders[meeting.rail].end_offer(meeting, until_s) for meeting in meetings]

    def connect(self, meetings: Sequence[Meeting]) -> None:
        until_s = time.monotonic() + CONNECT_WITHIN_S
        self._in_round = [self._senders[meeting.rail] for meeting in meetings]
        for sender, meeting in zip(self._in_round, meetings, strict=True):
            sender.begin_connect(meeting)
        for sender in self._in_round:
            sender.take_reply(until_s, "connect")

    def run(self) -> list[Outcome]:
        until_s = time.monotonic() + RUN_WITHIN_S
        for sender in self._in_round:
            sender.begin_run()
        for sender in self._in_round:
            sender.take_reply(until_s, "finish its transfers")
        until_s = time.monotonic() + _LEAVE_WITHIN_S
        for sender in self._in_round:
            sender.begin_leave()
        for sender in self._in_round:
            sender.end_leave(until_s)
        return [sender.outcome for sender in self._in_round]

    def close(self) -> None:
        while self._senders:
            _, sender = self._senders.popitem()
            sender.stop(_EXIT_WAIT_S)
            sender.log.close()


def _usable_gpus(inventory: Inventory, chosen: set[int], *, were_named: bool) -> list[Gpu]:
    if inventory.left_out and not were_named:
        raise UnavailableError(f"{' '.join(inventory.left_out)} To test the others' ports, name them with --gpus.")
    idle = [gpu for gpu in inventory.gpus if gpu.index in chosen and not gpu.busy]
    if not idle:
        raise UnavailableError(f"Other work is using {name_gpus(chosen)}. Stop that work, or use --transport tcp.")
    if sliced := [gpu.index for gpu in idle if gpu.mig_enabled]:
        raise UnavailableError(
            f"NCCL doesn't run in MIG mode, which is on for {name_gpus(sliced)}. Name whole GPUs with --gpus, or use "
            "--transport tcp."
        )
    return idle


def _plan_senders(visible: Sequence[Gpu], usable: Sequence[Gpu], ports: Sequence[Port]) -> list[Sender]:
    site = read_site_settings()
    if not ports:
        return [Sender(0, usable[0], [], site)]
    addresses = gpu_addresses(visible)
    if not addresses:
        raise UnavailableError("The driver doesn't say where the GPUs are on the PCI bus. Use --transport tcp.")
    usable_at = {sysfs_address(gpu.bus_id): gpu for gpu in usable}
    senders = []
    for rail, own_ports in ports_by_rail(addresses, ports, site).items():
        if gpu := usable_at.get(addresses[rail]):
            senders.append(Sender(rail, gpu, own_ports, site))
    return senders


def _describe_endpoint(sender: Sender, ports: Sequence[Port]) -> Endpoint:
    sender.log.read()
    rates_gbit_s = [port.gbit_s or 0 for port in sender.ports]
    return Endpoint(
        name=sender.ports[0].name if sender.ports else _WITHOUT_PORT,
        rail=sender.rail,
        gbit_s=sum(rates_gbit_s) if rates_gbit_s and all(rates_gbit_s) else None,
        gpu=sender.gpu.index,
        nccl_network=sender.log.network,
        uses_gpudirect=sender.log.uses_gpudirect,
        sent_bytes=sender.sent_bytes,
        counted_bytes=counted_bytes(sender.ports, ports),
    )


def counted_bytes(own_ports: Sequence[Port], ports: Sequence[Port]) -> int | None:
    counted = {port.identity: counted_sent_bytes(port) for port in ports}
    own = [count for port in own_ports if (count := counted.get(port.identity)) is not None]
    # A VM's counters may all stand still. Only those of a node where some move can say that nothing was sent.
    if not own or len(own) < len(own_ports) or not any(counted.values()):
        return None
    return sum(own)
