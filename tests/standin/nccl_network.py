"""NCCL between processes, each of which may be on another stand-in machine. Only descriptions of bytes travel.

The process that made the unique id passes every rank's call to all the others, over a socket that has no address on
any network. A collective then takes as long as the slowest port needs, on each rank's own virtual clock.
"""

import os
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Listener
from pathlib import Path

import numpy as np

from gpuproof.units import GB
from standin.contents import REAL_BYTES, Patterned, Summed
from standin.engine import Work
from standin.world import Status, require

SYSTEM_ERROR, INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR = 2, 4, 5, 6
ID_BYTES = 128
_ID_START = b"\0gpuproof-standin-"
_SHARE_OF_LINE_RATE, _SLOW_SHARE, _SHARE_WITHOUT_GPUDIRECT = 0.96, 0.5, 0.4
_SOCKET_GB_S = 2.0
_LATENCY_S = 1e-5
_LOOK_S = 0.02


@dataclass
class Member:
    """What a rank tells the others as it joins."""

    rank: int
    rank_count: int
    host: str
    gpu_uuid: str
    network: str
    gb_s: float


@dataclass
class Turn:
    """One rank's call of a collective."""

    operation: str
    size: int
    content: object
    offset: int
    corrupts: bool


@dataclass(eq=False)
class RemoteCommunicator:
    context: object
    rank: int
    members: list
    connection: object
    ports: list
    uses_gpudirect: bool
    is_connected: bool = False
    error: int = 0
    queued: list = field(default_factory=list)


class Network:
    def __init__(self, cuda):
        self._cuda, self._world, self._contents = cuda, cuda.world, cuda.memory.contents
        self._root = self._world.folder / "root"
        self._log = None
        self.last_error = ""

    def new_id(self):
        require("NCCL_COMM_ID" not in os.environ, "every meeting would be at the address in NCCL_COMM_ID")
        # Zeros inside it, and a last byte that counts, catch whoever takes it for a string or cuts it short.
        token = secrets.token_hex(16).encode()
        threading.Thread(
            target=_pass_on, args=[Listener((_ID_START + token).decode(), backlog=64)], daemon=True
        ).start()
        return _ID_START.ljust(ID_BYTES - len(token), b"\0") + token

    def join(self, unique_id, rank, rank_count):
        context = self._cuda.blocking()
        require(unique_id.startswith(_ID_START), "an id that ncclGetUniqueId didn't make")
        if not 0 <= rank < rank_count:
            self._fail(INVALID_ARGUMENT, f"Invalid rank requested : {rank}/{rank_count}")
        gpu, settings = self._world.inventory.gpus[context.gpu], self._world.settings
        require(gpu.index not in settings.mig, "NCCL on a MIG slice")
        ports = [] if settings.nccl_uses_sockets else self._choose_ports(gpu)
        network = "IB" if ports else "Socket"
        self._note(f"INFO Using network {network}")
        host = os.environ.get("NCCL_HOSTID", str(self._world.folder))
        member = Member(rank, rank_count, host, gpu.uuid, network, self._gb_s(ports))
        try:
            connection = Client((_ID_START + unique_id[-32:]).decode())
            connection.send(member)
            members = connection.recv()
        except (EOFError, OSError):
            self._fail(REMOTE_ERROR, "socketPollConnect: connect returned Connection refused")
        if len({(each.host, each.gpu_uuid) for each in members}) < rank_count:
            self._fail(INVALID_USAGE, "Duplicate GPU detected")
        require(len({each.host for each in members}) == rank_count, "two ranks on one host, which use no port")
        return RemoteCommunicator(context, rank, members, connection, ports, bool(ports) and settings.has_gpudirect)

    def leave(self, communicator):
        require(all(work.at_s is not None for work in communicator.queued), "it would wait for unfinished work")
        communicator.connection.close()

    def queue(self, part):
        communicator, ranks = part.communicator, len(part.communicator.members)
        require(part.operation != "all-to-all", "ncclSend between nodes, whose two channels don't fill a fast port")
        require(ranks <= 2 or os.environ.get("NCCL_ALGO") == "Ring", "NCCL may choose a tree, at another rate")
        own_at = part.receive + (communicator.rank * part.size if part.operation == "all-gather" else 0)
        whole = part.size * (ranks if part.operation == "all-gather" else 1)
        overlaps = part.receive - part.size < part.send < part.receive + whole
        require(part.send == own_at or not overlaps, "buffers that overlap, and not as in place")
        if not communicator.is_connected:
            self._connect(communicator)
        turns, has_sent = [], False

        def is_ready():
            nonlocal has_sent
            if not turns and not communicator.error and not self._suffers(communicator, "hung", part):
                try:
                    if not has_sent:
                        has_sent = True
                        communicator.connection.send(self._turn_of(part))
                    if communicator.connection.poll(_LOOK_S):
                        turns.extend(communicator.connection.recv())
                except (EOFError, OSError):
                    communicator.error = REMOTE_ERROR
                    self._warn("NET/IB: Got completion from peer 192.0.2.1<4791> with status=12")
            elif not turns:
                time.sleep(_LOOK_S)
            return bool(turns)

        laps = 2 if part.operation == "all-reduce" else 1
        sent_bytes = laps * whole * (ranks - 1) // ranks
        seconds = _LATENCY_S + sent_bytes / GB / min(member.gb_s for member in communicator.members)
        work = Work(lambda: self._deliver(part, turns, sent_bytes), is_ready, seconds)
        communicator.queued.append(self._cuda.engine.queue(part.stream, work))

    def _connect(self, communicator):
        self._cuda.engine.require_open_gates("the first collective")
        if len({member.network for member in communicator.members}) > 1:
            self._fail(SYSTEM_ERROR, "socketFinalizeAccept: wrong type 3 != 4")
        rank, members = communicator.rank, communicator.members
        way = f"NET/{members[rank].network}/0{'/GDRDMA' if communicator.uses_gpudirect else ''}"
        self._note(f"INFO Channel 00/0 : {(rank - 1) % len(members)}[0] -> {rank}[0] [receive] via {way}")
        self._note(f"INFO Channel 00/0 : {rank}[0] -> {(rank + 1) % len(members)}[0] [send] via {way}")
        communicator.is_connected = True

    def _turn_of(self, part):
        if self._suffers(part.communicator, "dead", part):
            os._exit(1)
        corrupts = self._suffers(part.communicator, "corrupt", part)
        if part.size <= REAL_BYTES:
            return Turn(part.operation, part.size, self._contents.read(part.send, part.size), 0, corrupts)
        piece, *others = self._contents.pieces(part.send, part.size)
        require(not others and isinstance(piece.content, Patterned), "unfilled input")
        return Turn(part.operation, part.size, piece.content, piece.offset, corrupts)

    def _deliver(self, part, turns, sent_bytes):
        require(
            all((turn.operation, turn.size) == (part.operation, part.size) for turn in turns), "ranks that disagree"
        )
        before = (part.communicator.rank - 1) % len(turns)
        if part.operation == "all-gather":
            for rank, turn in enumerate(turns):
                self._contents.put(part.receive + rank * part.size, part.size, turn.content, turn.offset)
            if turns[before].corrupts:
                self._cuda.memory.corrupt(part.receive + before * part.size, part.size)
        else:
            self._contents.put(part.receive, part.size, _sum_of(turns))
            if any(turn.corrupts for turn in turns):
                self._cuda.memory.corrupt(part.receive, part.size)
        for port in part.communicator.ports:
            with suppress(FileNotFoundError):
                counter = port / "counters/port_xmit_data"
                words = int(counter.read_text()) + sent_bytes // len(part.communicator.ports) // 4
                counter.write_text(f"{words}\n")

    def _suffers(self, communicator, trouble, part):
        """Small messages get through, so that the trouble strikes a meeting that is under way."""
        return part.size > REAL_BYTES and self._has_trouble(communicator.ports, trouble)

    def _has_trouble(self, ports, trouble):
        return any(self._world.settings.port_trouble.get(port.parent.parent.name) == trouble for port in ports)

    def _gb_s(self, ports):
        if not ports:
            return _SOCKET_GB_S
        gb_s = _SHARE_OF_LINE_RATE * sum(float((port / "rate").read_text().split()[0]) for port in ports) / 8
        gb_s *= _SLOW_SHARE if self._has_trouble(ports, "slow") else 1
        return gb_s * (1 if self._world.settings.has_gpudirect else _SHARE_WITHOUT_GPUDIRECT)

    def _choose_ports(self, gpu):
        """All of the nearest active ones that NCCL_IB_HCA allows. It knows of no other GPU that might want them."""
        gpu_folder = (self._root / "sys/bus/pci/devices" / gpu.bus_id[4:].lower()).resolve()
        nearness = {}
        for port in sorted(self._root.glob("sys/class/infiniband/*/ports/*")):
            device = port.parent.parent
            if "ACTIVE" in (port / "state").read_text() and _is_listed(device.name, port.name):
                nearness[port] = len(Path(os.path.commonpath([gpu_folder, (device / "device").resolve()])).parts)
        return [port for port, depth in nearness.items() if depth == max(nearness.values())]

    def _fail(self, status, text):
        self._warn(text)
        raise Status(status)

    def _warn(self, text):
        self.last_error = text
        self._note(f"WARN {text}")

    def _note(self, text):
        if os.environ.get("NCCL_DEBUG") == "INFO" and "INIT" in os.environ.get("NCCL_DEBUG_SUBSYS", "INIT"):
            self._log = self._log or Path(os.environ.get("NCCL_DEBUG_FILE", os.devnull)).open("w", buffering=1)  # noqa: SIM115
            self._log.write(f"standin:{os.getpid()}:{os.getpid()} [0] NCCL {text}\n")


def _is_listed(device, number):
    choice = os.environ.get("NCCL_IB_HCA", "")
    entries = [entry.partition(":") for entry in choice.lstrip("^=").split(",")]
    is_named = any(
        (device == name if "=" in choice else device.startswith(name)) and port in ("", number)
        for name, _, port in entries
    )
    return is_named != choice.startswith("^")


def _sum_of(turns):
    if turns[0].size <= REAL_BYTES:
        return sum(turn.content.view(np.float32) for turn in turns).view(np.uint8)
    terms = [turn for turn in turns if turn.content != Patterned(0, 0)]
    require(len({term.content for term in terms}) == 1, "terms of different patterns")
    return Summed(terms[0].content, tuple(sorted(term.offset for term in terms)))


def _pass_on(listener):
    """An id serves one communicator. When any rank has gone, the others' connections close."""
    connections, members = {}, {}
    with suppress(EOFError, OSError):
        with listener:
            while not members or len(members) < next(iter(members.values())).rank_count:
                connection = listener.accept()
                member = connection.recv()
                if member.rank in members or any(each.rank_count != member.rank_count for each in members.values()):
                    connection.close()
                    raise EOFError
                connections[member.rank], members[member.rank] = connection, member
        messages = [members[rank] for rank in sorted(members)]
        while True:
            for connection in connections.values():
                connection.send(messages)
            messages = [connections[rank].recv() for rank in sorted(connections)]
    for connection in connections.values():
        connection.close()
