"""What a check does on simulated nodes, and all that it says of each planted fault."""

import re
from collections import Counter
from itertools import groupby

import pytest
from approved.lines import brief, judgement_lines

import gpuproof
from gpuproof.units import format_size

H100, L40S = "NVIDIA H100 80GB HBM3", "NVIDIA L40S"
ONE_PAIR = {"gpu": H100, "gpus": 2}


@pytest.fixture
def check(node_file):
    def run(keys, **options):
        return gpuproof.check(simulate=node_file(**{"noise": 0} | keys), **options)

    return run


def copy_lines(record):
    kinds = Counter()
    # Which sets the search for shared links tries may turn on the last digit of a sum.
    for transfer in (each for each in record.transfers if each.purpose not in ("discovery", "validation", "placement")):
        flow, samples = transfer.flows[0], len(transfer.flows[0].samples_gb_s)
        issuer = {None: "", flow.dst: " read", flow.src: " write"}[flow.issuer]
        kind = f"{transfer.purpose} {transfer.method}{issuer} {'GPU-GPU' if flow.is_peer else 'CPU-GPU'}"
        kind += f" of {format_size(transfer.size_bytes)}" + ", pageable" * (not transfer.pinned)
        kind += f", {len(transfer.flows)} at once, {samples if samples < 10 else 'many'} samples"
        kinds[kind + ", verified" * (flow.bad_bytes is not None)] += 1
    return [f"{count} x {kind}" for kind, count in kinds.items()]


def work_lines(record):
    """What was run, for the first GPU where all do the same."""
    yield from copy_lines(record)
    series = {"samples_gb_s", "samples_tflops", "time_s"}
    for result in (*record.memory, *record.compute, *record.soak):
        if result.gpu == 0:
            counts = {name: len(getattr(result, name)) for name in sorted(series) if getattr(result, name, None)}
            yield brief(result.model_dump(exclude=series, exclude_defaults=True) | counts)
    for collective in record.collectives:
        yield brief(collective.model_dump(exclude_defaults=True))
    yield brief(record.marks)


NODES = {
    "NVLink": ONE_PAIR,
    "PCIe, with a shared link": {"gpu": L40S, "link": [{"gpus": [0, 1], "carries": "host", "in_gb_s": 25.0}]},
    "no P2P, and two sockets": {"gpu": "NVIDIA GeForce RTX 4090", "card": [{"gpus": [2, 3], "numa_node": 1}]},
}


@pytest.mark.parametrize("keys", NODES.values(), ids=NODES)
def test_healthy_checks(approved, check, keys):
    shown = []
    assessment = check(keys, soak_s=6, progress=lambda *report: shown.append(report))
    activities = []
    for (step, activity), reports in groupby(shown, lambda report: report[:2]):
        shares = [share for *_, share in reports]
        assert shares == sorted(shares) and 0 <= shares[0] <= shares[-1] <= 1
        activities.append(f"{step}: {activity}")
    said = [re.sub(r"of \d+ sets", "of N sets", line) for line in judgement_lines(assessment)]
    approved([*activities, *work_lines(assessment.record), *said])


def fault(kind, step, gpus=3, node=None, **keys):
    return {"gpu": H100, "gpus": gpus, "fault": [{"kind": kind, "gpus": [1], **keys}], **(node or {})}, step


def card(step, node=None, **keys):
    return {"gpu": H100, "gpus": 3, "card": [{"gpus": [1], **keys}], **(node or {})}, step


PCIE = {"gpu": L40S}
TROUBLE = {
    "narrow-link": fault("narrow-link", "links"),
    "slow-host-link": fault("slow-host-link", "links"),
    "slow-host-link, alone": fault("slow-host-link", "links", node={"gpus": 2}, factor=0.2),
    "slow-host-memory": fault("slow-host-memory", "links", factor=0.8),
    "slow-peer-link": fault("slow-peer-link", "links", 4),
    "slow-peer-link, on one PCIe path": fault("slow-peer-link", "links", 4, PCIE, peers=[2], factor=0.3),
    "corrupt-peer-copy": fault("corrupt-peer-copy", "links"),
    "corrupt-peer-copy, in a collective": fault("corrupt-peer-copy", "collectives"),
    "hung-peer-copy": fault("hung-peer-copy", "links", 4),
    "hung-peer-copy, in a collective": fault("hung-peer-copy", "collectives", 4),
    "lost-nvlinks": fault("lost-nvlinks", "links"),
    "link-errors": fault("link-errors", "links"),
    "falls-off-bus, in copies": fault("falls-off-bus", "links"),
    "falls-off-bus, in the memory test": fault("falls-off-bus", "memory"),
    "falls-off-bus, under load": fault("falls-off-bus", "soak", after_s=3),
    "poor-cooling": fault("poor-cooling", "soak", factor=0.1),
    "power-brake": fault("power-brake", "compute"),
    "low-power-limit": fault("low-power-limit", "compute"),
    "wrong-results": fault("wrong-results", "compute"),
    "wrong-results, in FP8": fault("wrong-results", "compute", data_type="fp8"),
    "slow-compute": fault("slow-compute", "compute"),
    "slow-compute, late": fault("slow-compute", "soak", after_s=12),
    "hung-compute": fault("hung-compute", "compute"),
    "bad-memory": fault("bad-memory", "memory"),
    "slow-memory": fault("slow-memory", "memory"),
    "slow-collective": fault("slow-collective", "collectives"),
    **{
        f"{kind}, only when hot": fault(kind, "soak", under_load=True)
        for kind in ("narrow-link", "slow-host-link", "slow-peer-link", "lost-nvlinks", "bad-memory", "slow-memory")
    },
    "all hang in matmul": fault(
        "hung-compute", "compute,soak", node={"gpus": 1, "fault": [{"kind": "hung-compute", "gpus": [0]}]}
    ),
    "a far buffer": card("links", {"card": [{"gpus": [1], "numa_node": 1, "hidden_numa": True}]}),
    "a forbidden NUMA node": card("links", {"forbidden_numa_nodes": [1]}, numa_node=1),
    "a busy GPU": card("memory", busy=True),
    "a MIG slice": card("memory,compute,collectives", mig=True),
    "a MIG slice and one GPU": card("collectives", {"gpus": 2}, mig=True),
    "a vGPU": card("memory,compute", vgpu=True),
    "one GPU": ({"gpus": 1}, "collectives"),
    "no pinned memory": (ONE_PAIR | {"pinned_limit_gib": 0}, "links"),
    "a pair without P2P": ({"gpu": L40S, "gpus": 3, "no_peer_access": [[0, 1], [1, 0]]}, "links"),
    "a narrow uplink": (ONE_PAIR | {"uplink": [{"gpus": [0], "pcie_generation": 4, "pcie_lanes": 8}]}, "links"),
    "an uplink that trained low": (
        ONE_PAIR | {"uplink": [{"gpus": [0], "pcie_generation": 5, "pcie_lanes": 4, "fitted_lanes": 16}]},
        "links",
    ),
    "a small /dev/shm": ({"gpu": "NVIDIA GeForce RTX 4090", "shared_memory_mib": 64}, "collectives"),
    "no libraries": (ONE_PAIR | {"missing": ["cublas", "nccl"]}, "compute,collectives"),
    "no counters": (ONE_PAIR | {"missing": ["xids", "counters", "throttle_reasons"]}, "compute"),
}


@pytest.mark.parametrize(("keys", "steps"), TROUBLE.values(), ids=TROUBLE)
def test_troubled_checks(approved, check, keys, steps):
    assessment = check(keys, only=steps, soak_s=24 if "soak" in steps else None)
    retests = [line for line in copy_lines(assessment.record) if "retest" in line]
    usual = ("card: ok", "sound:", "note: Tests that weren't", "note: Traffic between nodes")
    approved([*retests, *(line for line in judgement_lines(assessment) if not line.startswith(usual))])
