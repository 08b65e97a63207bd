"""Several records of one node, as one."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import count
from typing import NamedTuple, TypeVar

from gpuproof.hostlist import machine_name
from gpuproof.readers.coverage import busy_gpus, steps_of
from gpuproof.readers.identity import (
    SeveralMachinesError,
    fuller_model,
    gpu_at,
    may_be_same_model,
    uuid_of,
)
from gpuproof.readers.network.networks import keep_usual_model, one_network
from gpuproof.readers.numbering import renumber
from gpuproof.record.base import Evidence, Model
from gpuproof.record.bus_address import bus_address
from gpuproof.record.events import Event
from gpuproof.record.health import Xid
from gpuproof.record.inventory import ClaimedPath, Gpu
from gpuproof.record.record import Record
from gpuproof.record.run import Run

USE_COMPARE = "To judge several machines, give each a file or a folder of its own, and use `gpuproof compare`."
_Model = TypeVar("_Model", bound=Model)


class FileRecord(NamedTuple):
    """What one reader took from one file, or from one run in it."""

    file: str
    """With its line, for one of several runs."""
    record: Record
    cuda_order: bool = False
    used_columns: bool = False
    """It is a log with no header, whose columns the user named."""
    is_foreign: bool = False
    """It is another tool's output, and no saved record."""


class _ConflictError(Exception):
    """A part can't be of the node so far. The argument says why."""


def merge(parts: Sequence[Record], names: Sequence[str]) -> Record:
    """The parts, which this uses up, as one record. The part that knows most GPUs by identity numbers them."""
    name_of = dict(zip(map(id, parts), names, strict=True))
    if len(kinds := {part.simulated: name_of[id(part)] for part in parts}) > 1:
        raise SeveralMachinesError(
            f"{kinds[True]} is simulated and {kinds[False]} is not, so they aren't one node. Analyse them apart."
        )
    network = one_network(parts, names)
    keep_usual_model(parts)
    runs = _runs_of(parts, names)
    leader, *others = ranked = sorted(parts, key=_precedence)
    node = leader.model_copy(update={"gpus": deepcopy(leader.gpus), "host": deepcopy(leader.host), "runs": runs})
    for part in others:
        try:
            _require_same_host(node, part)
            renumber(part, _indices_in(node, part))
        except _ConflictError as conflict:
            raise SeveralMachinesError(
                f"{name_of[id(leader)]} and {name_of[id(part)]} come from different machines: {conflict}. {USE_COMPARE}"
            ) from None
        _absorb(node, part)
    for name, value in leader:
        if isinstance(value, list) and name not in ("gpus", "runs"):
            setattr(node, name, [item for part in parts for item in getattr(part, name)])
    node.topology = one_claim_a_path([claim for part in ranked for claim in part.topology])
    node.steps, node.network = steps_of(node), network
    node.gpus_not_chosen = sorted(set(node.gpus_not_chosen) - {gpu.index for gpu in node.gpus})
    busy = busy_gpus(node)
    for gpu in node.gpus:
        gpu.busy = gpu.index in busy
    name_gpus_by_address(node)
    return node


def name_gpus_by_address(record: Record) -> None:
    """A kernel log gives a GPU's bus id, and another file may give its index. Other hosts' GPUs stay unnamed."""
    logged: list[Xid | Event] = [*record.xids, *record.events]
    addressed = [each for each in logged if each.bus_id]
    hosts = {machine_name(record.host.name)} - {None} or {machine_name(each.host) for each in addressed} - {None}
    for each in addressed:
        if machine_name(each.host) is not None and hosts != {machine_name(each.host)}:
            continue
        if found := gpu_at(each.bus_id, record.gpus):
            each.gpu = found.index
        elif each.gpu is not None and bus_address(record.gpu(each.gpu).bus_id):
            # lspci counts the host's GPUs, and a container numbers only its own.
            each.gpu = None


def _runs_of(parts: Sequence[Record], names: Sequence[str]) -> list[Run]:
    """Every run of every part. Their figures are marked with their places in this list."""
    runs: list[Run] = []
    for part, name in zip(parts, names, strict=True):
        lists = [items for _, items in part if isinstance(items, list)]
        lists += [items for run in part.runs for items in (run.gpus, run.topology)]
        lists.append(part.network.flows if part.network else [])
        for items in lists:
            if items and isinstance(items[0], Evidence):
                for item in items:
                    item.run += len(runs)
        if not part.runs:
            paths = [claim.model_copy() for claim in part.topology]
            gpus = [gpu.model_copy() for gpu in part.gpus]
            part.runs = [Run(file=name, steps=part.steps, gpus=gpus, topology=paths)]
            part.runs[0].is_health_check = part.health_check is not None
        runs += part.runs
    return runs


def _precedence(part: Record) -> tuple[int, int, bool, int, str]:
    """Tools that print UUIDs or sensors number GPUs as nvidia-smi does. Content breaks a tie, never the order given."""
    with_uuid = sum(bool(gpu.uuid) for gpu in part.gpus)
    identified = sum(bool(gpu.uuid or gpu_at(gpu.bus_id, part.gpus)) for gpu in part.gpus)
    named = sum(bool(gpu.model) for gpu in part.gpus)
    content: list[object] = [part.started_at, part.command, part.host, part.sharing, part.copy_time_s]
    content += [item.model_dump_json(exclude={"origin", "run"}) for item in (*part.gpus, *part.topology)]
    return -identified, -with_uuid, not (identified and part.telemetry), -named, str(content)


def _require_same_host(node: Record, part: Record) -> None:
    shares_gpu = {uuid_of(gpu) for gpu in node.gpus} & {uuid_of(gpu) for gpu in part.gpus} - {None}
    names = machine_name(node.host.name), machine_name(part.host.name)
    if all(names) and names[0] != names[1] and not shares_gpu:
        raise _ConflictError(f"their hosts are {node.host.name!r} and {part.host.name!r}")


def _indices_in(node: Record, part: Record) -> dict[int, int]:
    """The node's index for each of the part's GPUs: by UUID, else by bus id, else by index and model."""
    twins = {gpu.index: twin.index for gpu in part.gpus if (twin := _twin(gpu, node, part))}
    indices, known = dict(twins), {gpu.index: gpu for gpu in node.gpus}
    is_same_host = bool(machine_name(node.host.name)) and bool(machine_name(part.host.name))
    for gpu in (gpu for gpu in part.gpus if gpu.index not in twins):
        free = [other for other in known.values() if other.index not in indices.values()]
        fits = [other for other in free if not _difference(other, gpu)]
        rival = known.get(gpu.index)
        if rival is None and gpu.index not in indices.values():
            indices[gpu.index] = gpu.index
        elif fits:
            indices[gpu.index] = (rival if rival in fits else fits[0]).index
        elif twins or (is_same_host and rival and may_be_same_model(rival.model, gpu.model)):
            # One of the runs saw only some of the GPUs.
            taken = {*known, *indices.values(), *(other.index for other in part.gpus if other.index > gpu.index)}
            indices[gpu.index] = next(index for index in count() if index not in taken)
        else:
            raise _ConflictError((rival and _difference(rival, gpu)) or "their GPUs don't match")
    return indices


def _twin(gpu: Gpu, node: Record, part: Record) -> Gpu | None:
    if twin := next((other for other in node.gpus if gpu.uuid and uuid_of(other) == uuid_of(gpu)), None):
        return twin
    twin = gpu_at(gpu.bus_id, node.gpus) if gpu_at(gpu.bus_id, part.gpus) else None
    if twin and (difference := _difference(twin, gpu)):
        raise _ConflictError(difference)
    return twin


def _difference(known: Gpu, gpu: Gpu) -> str | None:
    """Why the two can't be one GPU."""
    if not may_be_same_model(known.model, gpu.model):
        return f"GPU {known.index} is {known.model} in one and {gpu.model} in the other"
    if known.uuid and gpu.uuid and uuid_of(known) != uuid_of(gpu):
        return f"GPU {known.index} has a different UUID in each"
    address, other = bus_address(known.bus_id), bus_address(gpu.bus_id)
    if address and other and not address.matches(other):
        return f"GPU {known.index} is at {known.bus_id} in one and {gpu.bus_id} in the other"
    return None


def _absorb(node: Record, part: Record) -> None:
    known = {gpu.index: gpu for gpu in node.gpus}
    for gpu in part.gpus:
        twin = _fill(known.setdefault(gpu.index, gpu), gpu)
        twin.model = fuller_model(twin.model, gpu.model)
    node.gpus = [known[index] for index in sorted(known)]
    _fill(node.host, part.host)
    _fill(node, part)


def _fill(target: _Model, source: _Model) -> _Model:
    """Give the target whatever the source knows and it doesn't."""
    for name, value in source:
        known = getattr(target, name)
        if known is None or known in ([], {}):
            setattr(target, name, value)
    return target


def one_claim_a_path(claims: Sequence[ClaimedPath]) -> list[ClaimedPath]:
    """A pair that any tool reached directly has peer access."""
    paths: dict[tuple[int, int], ClaimedPath] = {}
    for claim in claims:
        known = _fill(paths.setdefault((claim.src, claim.dst), claim.model_copy()), claim)
        known.peer_access = claim.peer_access or known.peer_access
    return list(paths.values())
