"""Spoils of simulated nodes: faults planted in the node file, and figures changed in the record of a sound check."""

import json
import random
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace

import tomli_w
from random_nodes import random_node

from spoiling.inputs import DIRECTION, GONE, LINK, NODE_FILE, RUN, SIZES, STRETCH, Input, Spoil
from spoiling.text_spoils import appended_errors, cuts, reruns

_THIRD = 1 / 3
_LATE_IN_THE_SOAK_S = 85
_MODELS = {"Tesla T4": 2, "NVIDIA L40S": 4, "NVIDIA A100-SXM4-80GB": 4, "NVIDIA H100 80GB HBM3": 8, "NVIDIA B200": 8}
_MODELS_WITH_NVLINK = ("NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3", "NVIDIA B200")


def healthy_nodes(seed: int) -> Iterator[Input]:
    tables = [{"gpu": model, "gpus": gpus, "noise": 0.01, "seed": seed} for model, gpus in _MODELS.items()]
    for table in (*tables, random_node(seed, gpus=5).table):
        name = f"simulated {table['gpus']} x {table['gpu']}"
        yield Input(name, "simulated node", {NODE_FILE: tomli_w.dumps(table)})


def planted_faults(node: Input, rng: random.Random) -> Iterator[Spoil]:
    table = tomllib.loads(node.text)

    def planted(kind: str, fault: str, **settings: object) -> Spoil:
        entry = {"kind": fault, "gpus": [gpu], **settings}
        if kind != GONE:
            entry["factor"] = _THIRD
        spoiled = node.with_text(tomli_w.dumps(table | {"fault": [entry]}))
        # The soak is most of a check's cost, and only a late fault needs it.
        return Spoil(kind, f"fault {entry}", replace(spoiled, options={"quick": "after_s" not in settings}))

    gpu, peer = rng.sample(range(table["gpus"]), 2)
    for fault in ("narrow-link", "slow-host-link", "slow-peer-link"):
        yield planted(LINK, fault)
    yield planted(LINK, "slow-peer-link", peers=[peer])
    if table["gpu"] in _MODELS_WITH_NVLINK:
        yield planted(LINK, "lost-nvlinks")
    for fault in ("slow-collective", "slow-memory", "slow-compute"):
        yield planted(RUN, fault)
    for fault in ("slow-compute", "power-brake", "low-power-limit", "narrow-link"):
        yield planted(STRETCH, fault, after_s=_LATE_IN_THE_SOAK_S)
    yield planted(GONE, "falls-off-bus")
    yield planted(GONE, "falls-off-bus", after_s=_LATE_IN_THE_SOAK_S)


def record_spoils(healthy: Input, rng: random.Random) -> Iterator[Spoil]:
    """`healthy` is the record of a full check."""

    def edited(edit: Callable[..., None], *arguments: object) -> str:
        record = json.loads(healthy.text)
        edit(record, *arguments)
        return json.dumps(record)

    gpu, peer = rng.sample(range(len(json.loads(healthy.text)["gpus"])), 2)
    host_link, peer_link = [("host", gpu), (gpu, "host")], [(gpu, peer), (peer, gpu)]
    edits = [
        (LINK, f"copies {host_link} are slow", edited(_slow_paths, host_link)),
        (LINK, f"copies {peer_link} are slow", edited(_slow_paths, peer_link)),
        (DIRECTION, f"copies from the host to GPU {gpu} are slow", edited(_slow_paths, host_link[:1])),
        (DIRECTION, f"copies from GPU {gpu} to the host are slow", edited(_slow_paths, host_link[1:])),
        (DIRECTION, f"copies from GPU {gpu} to GPU {peer} are slow", edited(_slow_paths, peer_link[:1])),
        (SIZES, "the two largest sizes of each collective are slow", edited(_slow_largest_sizes)),
        (STRETCH, f"GPU {gpu} computes slowly for a third of the soak", edited(_slow_soak, gpu)),
        (STRETCH, f"GPU {gpu} has a low clock for a third of the soak", edited(_low_clock, gpu)),
        (GONE, f"GPU {gpu} has no results but its copies", edited(_drop_results, gpu)),
    ]
    for kind, change, text in edits:
        yield Spoil(kind, change, healthy.with_text(text))
    for _, change, text in rng.sample(edits[:-1], 3):
        yield from reruns(healthy, text, change, rng)
    yield from cuts(healthy, rng)
    yield from appended_errors(healthy, rng)


def _slow_paths(record: dict, paths: list[tuple]) -> None:
    for transfer in record["transfers"]:
        for flow in transfer["flows"]:
            if (flow["src"], flow["dst"]) in paths and flow.get("gb_s"):
                flow["gb_s"] *= _THIRD
                flow["samples_gb_s"] = [gb_s * _THIRD for gb_s in flow.get("samples_gb_s", [])]


def _slow_largest_sizes(record: dict) -> None:
    for collective in record["collectives"]:
        for size in collective["sizes"][-2:]:
            size["bus_gb_s"] *= _THIRD


def _lower_middle_third(figures: list[float]) -> None:
    for index in range(len(figures) // 3, 2 * len(figures) // 3):
        figures[index] *= _THIRD


def _slow_soak(record: dict, gpu: int) -> None:
    for test in record["compute"]:
        if test["gpu"] == gpu and test.get("step") == "soak":
            _lower_middle_third(test["samples_tflops"])


def _low_clock(record: dict, gpu: int) -> None:
    for series in record["telemetry"]:
        if series["gpu"] == gpu:
            _lower_middle_third(series["channels"]["clock_mhz"]["mean"])
            _lower_middle_third(series["channels"]["power_w"]["mean"])


def _drop_results(record: dict, gpu: int) -> None:
    for key in ("memory", "compute", "soak", "telemetry"):
        record[key] = [result for result in record[key] if result["gpu"] != gpu]
