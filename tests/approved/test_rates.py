"""All that is said of rates from other tools, and from checks that the simulator can't play."""

from itertools import permutations

import pytest
from approved.lines import judgement_lines

from gpuproof.analysis.assessment import judge
from gpuproof.record.record import Record
from gpuproof.units import GIB, MIB

H100, A100, V100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "Tesla V100-SXM2-16GB"
BRIDGED, RTX, GB200 = "NVIDIA A100 80GB PCIe", "NVIDIA GeForce RTX 4090", "NVIDIA GB200"
IMPORTED = {"origin": {"file": "in.txt", "line": 7}}
_OF_ANY_EXCERPT = (
    *("sound:", "unjudged:", "note: Whether copied bytes", "note: Links that GPUs share: no copies"),
    *("note: CPU-GPU copies of GPUs 0", "note: GPU-GPU copies on"),
)


def node(model, count, each=None, **keys):
    """`each` has lists, with a value for each GPU."""
    gpus = [{"index": index, "model": model} for index in range(count)]
    for name, values in (each or {}).items():
        for gpu, value in zip(gpus, values, strict=True):
            gpu[name] = value
    return {"gpus": gpus, **keys}


def together(*flows, **how):
    return [{"flows": [{"src": src, "dst": dst, "gb_s": gb_s} for src, dst, gb_s in flows], **IMPORTED, **how}]


def host(*rates_gb_s, back=None, **how):
    flows = [("host", gpu, gb_s) for gpu, gb_s in enumerate(rates_gb_s)]
    flows += [(gpu, "host", gb_s) for gpu, gb_s in enumerate(back or rates_gb_s)]
    return [transfer for flow in flows for transfer in together(flow, **how)]


def pairs(count, rate, **how):
    return [each for src, dst in permutations(range(count), 2) for each in together((src, dst, rate(src, dst)), **how)]


def halves(inside, between):
    return lambda src, dst: inside if src // 2 == dst // 2 else between


def topology(count, kind):
    return [{"src": src, "dst": dst, "kind": kind(src, dst)} for src, dst in permutations(range(count), 2)]


def link(generation, lanes):
    return {"generation": generation, "lanes": lanes}


def told(keys):
    lines = judgement_lines(judge(Record.model_validate(keys)))
    return [line for line in lines if not line.startswith(_OF_ANY_EXCERPT) and "against the data sheet" not in line]


def cases(table):
    return pytest.mark.parametrize("keys", table.values(), ids=table)


def summed(hub, gb_s, count=4, outward=True):
    """A tool printed only the sum of one GPU's copies to all the others, or from them."""
    ends = [(hub, other) if outward else (other, hub) for other in range(count) if other != hub]
    return together(*((*each, None) for each in ends), total_gb_s=gb_s)


def when_hot(**links):
    return [{"gpu": 0, "final_links": links, "samples": 100, "temperature_max_c": 70, "thermal_samples": 0}]


UPLINK = [{"bus_id": "0000:10:00.0", "link": link(4, 8)}]
HOST_COPIES = {
    "the rate of an older link": node(H100, 1, transfers=host(26)),
    "that rate behind a full link": node(H100, 1, {"pcie_loaded": [link(5, 16)]}, transfers=host(26)),
    "behind like uplinks": node(
        H100, 2, {"pcie_uplinks": [UPLINK] * 2, "pcie_loaded": [link(5, 16)] * 2}, transfers=host(13, 13)
    ),
    "one direction is slow": node(H100, 1, transfers=host(55, back=[15])),
    "the directions are 20% apart": node(A100, 1, transfers=host(25, back=[20])),
    "the directions are further apart": node(A100, 1, transfers=host(19.9, back=[25])),
    "an unknown card is slow": node(None, 1, transfers=host(1.0)),
    "one of two unknown cards is slower still": node(None, 2, transfers=host(1.4, 0.5)),
    "pageable": node(H100, 2, transfers=host(12, 3, pinned=False)),
    "small copies": node(H100, 1, transfers=host(8, may_be_small=True)),
    "both ways at once": node(H100, 1, transfers=together(("host", 0, 45), (0, "host", 45))),
    "both ways, and slow": node(H100, 1, transfers=together(("host", 0, 9), (0, "host", 9))),
    "a sweep falls": node(
        H100,
        1,
        transfers=[
            each for size, gb_s in ((64 * MIB, 55), (GIB, 15)) for each in host(gb_s, size_bytes=size, purpose="sweep")
        ],
    ),
    "two runs differ": node(None, 1, transfers=host(55) + host(20, run=1), runs=[{"gpus": [{"index": 0}]}] * 2),
    "Grace": node(GB200, 2, transfers=host(200, 60)),
    "small copies outrun large ones": node(
        H100,
        1,
        transfers=host(30, origin=None, size_bytes=GIB) + host(52, origin=None, size_bytes=4 * MIB, purpose="sweep"),
    ),
    "an older generation": node(H100, 2, {"pcie_loaded": [link(5, 16), link(3, 16)]}),
    "a desktop's second slot": node(RTX, 2, {"pcie_loaded": [link(4, 16), link(4, 4)]}),
    "lanes are lost when hot": node(H100, 1, {"pcie_loaded": [link(5, 16)]}, soak=when_hot(pcie=link(5, 8))),
    "a generation is lost when hot": node(H100, 1, {"pcie_loaded": [link(5, 16)]}, soak=when_hot(pcie=link(4, 16))),
    "an older slot": node(RTX, 1, {"pcie_loaded": [link(3, 16)], "pcie_max": [link(3, 16)]}),
    "slow copies that disprove a reading": node(H100, 1, {"pcie_loaded": [link(1, 16)]}, transfers=host(12)),
    "a reading that the copies disprove": node(
        H100,
        1,
        {"pcie_loaded": [link(1, 16)]},
        transfers=host(55, origin=None),
        steps=[{"name": "links", "status": "done"}],
    ),
}


@cases(HOST_COPIES)
def test_host_copies(approved, keys):
    approved(told(keys))


PEER_COPIES = {
    "a board without its NVLinks": node(A100, 4, transfers=pairs(4, lambda *_: 20)),
    "an older board without them": node(V100, 4, transfers=pairs(4, lambda *_: 10)),
    "a cube mesh": node(V100, 4, transfers=pairs(4, halves(48, 24)), topology=topology(4, halves("NV2", "NV1"))),
    "a bridge is missing": node(BRIDGED, 4, transfers=pairs(4, lambda *ends: 260 if set(ends) == {0, 1} else 22)),
    "a slow bridge": node(BRIDGED, 2, transfers=pairs(2, lambda *_: 90)),
    "P2P crawls": node(BRIDGED, 2, transfers=host(25, 25) + pairs(2, lambda *_: 0.8)),
    "P2P is slower than staging": node(
        None, 2, transfers=pairs(2, lambda *_: 5) + pairs(2, lambda *_: 20, method="staged")
    ),
    "one direction of a pair": node(H100, 8, transfers=pairs(8, lambda *ends: 120 if ends == (2, 5) else 380)),
    "two GPUs": node(H100, 8, transfers=pairs(8, lambda *ends: 120 if {2, 5} & set(ends) else 380)),
    "groups that the driver shows": node(
        None, 4, transfers=pairs(4, halves(25, 18)), topology=topology(4, halves("PIX", "SYS"))
    ),
    "groups that it doesn't": node(None, 4, transfers=pairs(4, halves(25, 18)), topology=topology(4, lambda *_: "PHB")),
    "groups that only it shows": node(
        None, 4, transfers=pairs(4, lambda *_: 25), topology=topology(4, halves("PIX", "SYS"))
    ),
    "the sockets are far apart": node(
        None, 4, transfers=pairs(4, halves(25, 3)), topology=topology(4, halves("PIX", "SYS"))
    ),
    "two models": node(None, 4, {"model": [RTX, RTX, "NVIDIA L4", "NVIDIA L4"]}, transfers=pairs(4, halves(20, 19))),
    "AMD": node("AMD Instinct MI300X", 8, transfers=pairs(8, lambda *ends: 12 if 3 in ends else 48)),
    "a set collapses": node(A100, 2, transfers=host(25, 25) + together(("host", 0, 2), ("host", 1, 2))),
    "one copy of a set starves": node(
        A100, 3, transfers=host(25, 25, 25) + together(("host", 0, 24), ("host", 1, 24), ("host", 2, 1))
    ),
    "peers collapse together": node(
        None, 4, transfers=pairs(4, lambda *_: 25) + together((0, 1, 1), (2, 3, 1), origin=None)
    ),
    "only sets were timed": node(A100, 2, transfers=together(("host", 0, 24), ("host", 1, 23))),
    "one sum is low": node(None, 4, transfers=[t for hub in range(4) for t in summed(hub, 100 if hub == 2 else 300)]),
    "all sums are lower one way": node(
        None, 4, transfers=[t for hub in range(4) for t in summed(hub, 300) + summed(hub, 100, outward=False)]
    ),
    "a slow host link slows its peers": node(
        None, 4, transfers=host(25, 25, 25, 12) + pairs(4, lambda *ends: 11 if 3 in ends else 24)
    ),
    "a narrow link, and another slow GPU": node(
        None,
        5,
        {"pcie_loaded": [link(4, 4), *[link(4, 16)] * 4]},
        transfers=host(6, 25, 25, 25, 25) + pairs(5, lambda *ends: 6 if 0 in ends else 9 if 4 in ends else 24),
    ),
    "NVLinks are lost when hot": node(H100, 1, {"nvlinks_active": [18]}, soak=when_hot(nvlinks_active=12)),
    "links are down on a bridge": node(BRIDGED, 2, {"nvlinks_active": [12, 8], "nvlinks_total": [12, 12]}),
}


@cases(PEER_COPIES)
def test_peer_copies(approved, keys):
    approved(told(keys))


def collective(model, ranks, gb_s, operation="all-reduce", hosts=1, size_bytes=GIB, **keys):
    gpus = list(range(min(ranks or 0, 8) if hosts == 1 else min(8, ranks // hosts) if hosts else 0))
    sizes = [{"size_bytes": size_bytes, "bus_gb_s": gb_s, "wrong_values": 0}]
    run = {"operation": operation, "ranks": ranks, "hosts": hosts, "gpus": gpus, "sizes": sizes, **IMPORTED}
    return node(model, len(gpus), collectives=[run | keys])


COLLECTIVES = {
    "a board under its typical rate": collective(H100, 8, 250),
    "the ring was chosen": collective(H100, 8, 360, settings={"NCCL_ALGO": "ring"}),
    "NVLS was chosen": collective(H100, 8, 470, settings={"NCCL_ALGO": "NVLS"}),
    "a tray": collective(GB200, 4, 100),
    "a pair on a board": collective(A100, 2, 10),
    "a bridged pair": collective(BRIDGED, 2, 10) | {"topology": topology(2, lambda *_: "NV12")},
    "an older board": collective(V100, 8, 10),
    "half an older board": collective(V100, 4, 1),
    "PCIe": collective(RTX, 4, 1),
    "all-to-all over PCIe": collective(RTX, 8, 0.2, "all-to-all"),
    "an unknown card": collective(None, 2, 0.3),
    "faster than the links": collective(RTX, 2, 900),
    "only small sizes": collective(H100, 8, 5, size_bytes=MIB // 8),
    "one rank": collective(H100, 1, 0),
    "no operation": collective(H100, 8, 400, None),
    "two older hosts": collective(A100, 16, 20, hosts=2),
    "two GPUs on each host": collective(H100, 4, 10, hosts=2),
    "all-to-all between hosts": collective(H100, 16, 4, "all-to-all", hosts=2),
    "hosts unknown": collective(None, 16, 0.2, hosts=None),
    "sockets were chosen": collective(H100, 16, 3, hosts=2, settings={"NCCL_IB_DISABLE": "1"}),
}


@cases(COLLECTIVES)
def test_collectives(approved, keys):
    approved(told(keys))


def soak(*rows, model=H100, each=None, origin=IMPORTED["origin"]):
    return node(model, len(rows), each, soak=[{"gpu": gpu, "origin": origin, **row} for gpu, row in enumerate(rows)])


def matmul(*rows, model=H100, each=None, **keys):
    usual = {"data_type": "bf16", "products": 100, "wrong_values": 0, **keys}
    return node(model, len(rows), each, compute=[{"gpu": gpu, **usual, **row} for gpu, row in enumerate(rows)])


def memory(*rates_gb_s, model=H100, each=None, **keys):
    tests = [{"gpu": gpu, "gb_s": gb_s, "buffer_bytes": GIB, **keys} for gpu, gb_s in enumerate(rates_gb_s)]
    return node(model, len(tests), each, memory=tests)


def burn(*samples):
    return matmul({"tflops": 50, "samples_tflops": samples}, data_type="fp32", step="gpu-burn", **IMPORTED)


COOL = {"samples": 100, "duration_s": 120, "temperature_max_c": 70, "power_mean_w": 690, "thermal_samples": 0}
CAPPED = COOL | {"power_capped_percent": 100}
GPU_TESTS = {
    "2% of samples throttle": soak(COOL | {"thermal_samples": 2}),
    "more throttle": soak(COOL | {"thermal_samples": 3}),
    "throttling, and nothing else": soak({"thermal_samples": 2}),
    "at the slowdown temperature": soak({"temperature_max_c": 89}),
    "only clocks": soak({"clock_mean_mhz": 1755}, {"clock_mean_mhz": 1710}),
    "a low clock": soak(COOL | {"clock_mean_mhz": 1755}, COOL | {"clock_mean_mhz": 600}),
    "capped low": soak(CAPPED, CAPPED | {"power_mean_w": 300}),
    "capped half the time": soak(COOL | {"power_capped_percent": 50, "power_mean_w": 150}),
    "only power": soak({"power_mean_w": 690}),
    "no samples": soak(COOL, {"samples": 0}),
    "still warming, and at part power": soak(
        COOL | {"settled": False, "verified_copies": 0, "power_mean_w": 590}, each={"power_limit_w": [700]}, origin=None
    ),
    "matmul under its typical rate": matmul({"tflops": 480}),
    "matmul at a low power limit": matmul({"tflops": 480}, each={"power_limit_w": [590]}),
    "matmul far under the data sheet": matmul({"tflops": 15}, model="NVIDIA L4"),
    "an unknown card's matmul": matmul({"tflops": 100}, model=None),
    "an unknown card of a known kind": matmul(
        {"tflops": 20, "clock_mhz": 1500}, model=None, each={"compute_capability": [(9, 0)], "multiprocessors": [100]}
    ),
    "a burn fades": burn(50, 50, 50, 50, 20, 20, 20, 20),
    "a burn dips": burn(*[50] * 5, 10, 10, 10, *[50] * 4),
    "a slow burn": matmul({"tflops": 10}, data_type="fp32", step="gpu-burn", **IMPORTED),
    "wrong values of no type": matmul({"wrong_values": 1, "data_type": None, "products": None}),
    "stopped for heat": matmul(
        {"tflops": 700, "stopped_at_c": 92}, {"tflops": 700, "stopped_at_c": 95}, each={"shutdown_c": [95, None]}
    ),
    "memory under its typical rate": memory(2200),
    "memory of an unknown card": memory(900, model=None),
    "memory against its bus": memory(300, model=None, each={"memory_bus_bits": [4096], "max_memory_clock_mhz": [1000]}),
}


@cases(GPU_TESTS)
def test_gpu_tests(approved, keys):
    approved(told(keys))
