"""A summary of link and soak figures, in the form of `examples/pcie-8gpu-precheck.json`."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat

from gpuproof.errors import InputError
from gpuproof.readers.numbering import list_gpus
from gpuproof.readers.reader import Document, Reader
from gpuproof.record.base import HOST, Model, Origin
from gpuproof.record.inventory import ClaimedPath, Gpu
from gpuproof.record.record import Record
from gpuproof.record.run import Omission
from gpuproof.record.transfers import Flow, Path, Transfer
from gpuproof.record.workloads import SoakSummary
from gpuproof.text import count_of
from gpuproof.units import MIB

RateOrNull = NonNegativeFloat | None
HostRates = dict[Literal["gpu_to_host", "host_to_gpu"], list[RateOrNull]]


class _Thermal(Model):
    model_config = ConfigDict(extra="allow")

    gpu: int | None = None
    samples: int | None = None
    temperature_mean_c: float | None = Field(None, alias="temperature_avg_C")
    temperature_max_c: float | None = Field(None, alias="temperature_max_C")
    power_mean_w: float | None = Field(None, alias="power_avg_W")
    clock_mean_mhz: float | None = Field(None, alias="clock_avg_MHz")
    clock_min_mhz: float | None = Field(None, alias="clock_min_MHz")
    power_capped_percent: float | None = Field(None, alias="powercap_percent")
    thermal_samples: int | None = Field(None, alias="thermal")

    def summary(self, place: int, origin: Origin) -> SoakSummary:
        figures = self.model_dump(exclude={"gpu", *(self.model_extra or ())})
        return SoakSummary(**figures, gpu=place if self.gpu is None else self.gpu, origin=origin)


class _Precheck(Model):
    model_config = ConfigDict(extra="allow")

    source: str | None = None
    scope: str | None = None
    simulated: bool = False
    caveat: str | None = None
    gpu_model: str | None = None
    gpus: list[int] = []
    p2p_staged: bool = False
    p2p_writes: bool = False
    bandwidth_unit: str = Field("GB/s", pattern="^GB/s")
    p2p_read_one_pair_at_a_time: list[list[RateOrNull]] = []
    concurrent_pairs: dict[str, dict[str, RateOrNull]] = {}
    all_gpus_host_transfers: HostRates = {}
    thermal_summary: list[_Thermal] = []
    buffer_mib: list[PositiveFloat] = Field([], alias="buffer_MiB")
    buffer_sweep: dict[str, list[RateOrNull]] = {}
    host_subsets: dict[str, HostRates] = {}


_DATA_KEY = re.compile(
    r'"(?:p2p_read_one_pair_at_a_time|concurrent_pairs|all_gpus_host_transfers|thermal_summary|buffer_sweep'
    r'|host_subsets|bandwidth_unit|buffer_MiB)"\s*:'
)


def _read(document: Document) -> Record:
    # A title or a prompt may stand above the JSON.
    start = document.text.index("{")
    fields = document.claim_json(document.line_at(start), document.text[start:])
    data = _Precheck.model_validate({key: value for key, value in fields.items() if value is not None})
    soak_origin = _origin(document, "thermal_summary")
    record = Record(
        simulated=data.simulated,
        gpus=[Gpu(index=index) for index in data.gpus],
        transfers=[*_pair_transfers(data, document), *_host_transfers(data, document), *_sweeps(data, document)],
        soak=[row.summary(place, soak_origin) for place, row in enumerate(data.thermal_summary)],
    )
    list_gpus(record)
    for gpu in record.gpus:
        gpu.model = data.gpu_model
    if data.p2p_writes:
        for flow in (flow for transfer in record.transfers for flow in transfer.flows if flow.is_peer):
            flow.issuer = flow.gpus[0]
    if data.p2p_staged:
        _mark_staged(record)
    for key in sorted({key for part in (data, *data.thermal_summary) for key in part.model_extra or ()}):
        record.omissions.append(Omission(text=f"The key {key!r} wasn't understood.", origin=_origin(document, key)))
    if data.caveat:
        record.omissions.append(Omission(text=data.caveat, blocks_pass=True, origin=_origin(document, "caveat")))
    return record


def _mark_staged(record: Record) -> None:
    for transfer in record.transfers:
        if transfer.flows[0].is_peer:
            transfer.method = "staged"
    pairs = {flow.gpus for transfer in record.transfers for flow in transfer.flows if flow.is_peer}
    record.topology = [ClaimedPath(src=src, dst=dst, peer_access=False) for src, dst in sorted(pairs)]


def _origin(document: Document, key: str) -> Origin:
    return document.origin(document.line_at(document.text.find(f'"{key}"')))


def _pair_transfers(data: _Precheck, document: Document) -> Iterator[Transfer]:
    matrix = data.p2p_read_one_pair_at_a_time
    origin = _origin(document, "p2p_read_one_pair_at_a_time")
    gpus = data.gpus or range(len(matrix))
    if matrix:
        _require_length(matrix, len(gpus), "the pair matrix", origin)
    for reader, row in zip(gpus, matrix, strict=False):
        _require_length(row, len(gpus), f"row {reader} of the pair matrix", origin)
        for source, gb_s in zip(gpus, row, strict=True):
            if gb_s is not None and source != reader:
                yield Transfer(flows=[Flow(src=source, dst=reader, issuer=reader, gb_s=gb_s)], origin=origin)
    for name, pairs in data.concurrent_pairs.items():
        origin = _origin(document, name)
        if pairs:
            yield Transfer(flows=[_pair_flow(pair, gb_s, origin) for pair, gb_s in pairs.items()], origin=origin)


def _host_transfers(data: _Precheck, document: Document) -> Iterator[Transfer]:
    for key, directions in [("all_gpus_host_transfers", data.all_gpus_host_transfers), *data.host_subsets.items()]:
        origin = _origin(document, key)
        for direction, rates in directions.items():
            gpus = _indices(key, ",", origin) if key in data.host_subsets else data.gpus or range(len(rates))
            _require_length(rates, len(gpus), f"{direction} of {key}", origin)
            ends: list[Path] = [(gpu, HOST) if direction == "gpu_to_host" else (HOST, gpu) for gpu in gpus]
            if flows := [Flow(src=src, dst=dst, gb_s=gb_s) for (src, dst), gb_s in zip(ends, rates, strict=True)]:
                yield Transfer(flows=flows, origin=origin)


def _sweeps(data: _Precheck, document: Document) -> Iterator[Transfer]:
    origin = _origin(document, "buffer_sweep")
    for pair, rates in data.buffer_sweep.items():
        sizes: Sequence[int | None] = [round(size_mib * MIB) for size_mib in data.buffer_mib]
        sizes = sizes or [None] * len(rates)
        _require_length(rates, len(sizes), f"the buffer sweep of {pair}", origin)
        for size_bytes, gb_s in zip(sizes, rates, strict=True):
            if gb_s is not None:
                flow = _pair_flow(pair, gb_s, origin)
                yield Transfer(flows=[flow], size_bytes=size_bytes, purpose="sweep", origin=origin)


def _pair_flow(pair: str, gb_s: float | None, origin: Origin) -> Flow:
    """`a-b` means that a reads from b."""
    ends = _indices(pair, "-", origin)
    _require_length(ends, 2, f"the pair {pair!r}", origin)
    return Flow(src=ends[1], dst=ends[0], issuer=ends[0], gb_s=gb_s)


def _indices(key: str, separator: str, origin: Origin) -> list[int]:
    words = [word.strip() for word in key.split(separator)]
    if not all(re.fullmatch("[0-9]{1,9}", word) for word in words) or len(set(map(int, words))) < len(words):
        raise InputError(f"{origin}: {key!r} doesn't name different GPUs. Write it like '0{separator}4'.")
    return [int(word) for word in words]


def _require_length(values: Sequence[object], length: int, what: str, origin: Origin) -> None:
    if len(values) != length:
        count = count_of(len(values), "value")
        raise InputError(f"{origin}: {what} has {count}, not {length}. Write null for a missing figure.")


READER = Reader("precheck JSON", lambda document: bool(_DATA_KEY.search(document.text)), _read)
