"""The record of one node of a fleet."""

import random
from datetime import UTC, datetime, timedelta
from itertools import permutations
from statistics import median

from gpuproof.record.inventory import Gpu, Host
from gpuproof.record.record import Record
from gpuproof.record.run import Step
from gpuproof.record.transfers import Flow, Transfer
from gpuproof.record.workloads import MemoryTest

MODEL = "NVIDIA RTX PRO 6000 Blackwell Server Edition"


def make_record(machine, *, gpus=4, groups=None, slow=None, day=0, noise=0.01, model=MODEL, driver="580.65", **cards):
    """A small record. `slow(src, dst)` scales a copy, and `slow("memory", gpu)` a GPU's memory."""
    draws = random.Random(f"{machine} {day}")
    group_of = {gpu: number for number, group in enumerate(groups or []) for gpu in group}

    def timed(gb_s, *ends):
        samples = [gb_s * ((slow and slow(*ends)) or 1) * draws.gauss(1, noise) for _ in range(5)]
        return {"gb_s": median(samples), "samples_gb_s": samples}

    flows = [Flow(src="host", dst=gpu, **timed(57, "host", gpu)) for gpu in range(gpus)]
    for src, dst in permutations(range(gpus), 2):
        gb_s = 53 if group_of.get(src) == group_of.get(dst) else 39
        flows.append(Flow(src=src, dst=dst, issuer=dst, **timed(gb_s, src, dst)))
    settings = {"power_limit_w": 600, "vbios": "98.02.81", "ecc_enabled": True}
    return Record(
        started_at=datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=day),
        host=Host(name=f"{machine}.example", driver_version=driver),
        steps=[Step(name="links", status="done")],
        gpus=[
            Gpu(index=gpu, model=model, uuid=f"GPU-{machine}-{gpu}", **settings | cards.get(f"gpu{gpu}", {}))
            for gpu in range(gpus)
        ],
        transfers=[Transfer(flows=[flow], size_bytes=2**27) for flow in flows],
        memory=[MemoryTest(gpu=gpu, bad_words=0, **timed(1330, "memory", gpu)) for gpu in range(gpus)],
    )
