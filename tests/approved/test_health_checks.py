"""All that each of a row of health checks says, and what its state remembers of the node."""

import json
import re

import pytest
from approved.lines import brief, judgement_lines, news
from health_check.conftest import ScriptedNode

from gpuproof.api import health as health_api
from gpuproof.probes.health_check.gpu_history import COUNTERS

XID = "NVRM: Xid (PCI:0000:11:00): {}, pid=7, name=job, An error"
OUT_OF_MEMORY = "Out of memory: Killed process 7 (job) total-vm:100kB"


def counts(gpus=(1,), **counters):
    return lambda node: node.counters.update(dict.fromkeys(gpus, dict.fromkeys(COUNTERS, 0) | counters))


def planted(*kinds, busy=False):
    return lambda node: node.keys.update(
        fault=[{"kind": kind, "gpus": [1]} for kind in kinds], card=[{"gpus": [1], "busy": busy}]
    )


def edits(parts, place, **values):
    """Without values, the part has gone."""

    def edit(all_parts):
        changed = [all_parts[place].model_copy(update=values)] if values else []
        return [*all_parts[:place], *changed, *all_parts[place + 1 :]]

    return lambda node: setattr(node, f"edit_{parts}", edit)


def logs(*lines):
    return lambda node: node.logs(*lines)


def wraps_after(*lines):
    def step(node):
        node.wrap_log()
        node.logs(*lines)

    return step


def reboots(node):
    node.reboot()


def nothing(node):
    pass


HISTORIES = {
    "a sound node": [],
    "errors on two GPUs, then worse on one": [
        counts((0, 1), ecc_corrected=900),
        counts(ecc_corrected=900, ecc_uncorrected=1),
        nothing,
    ],
    **{
        f"{name} rises": [counts(**{name: count}), nothing, reboots]
        for name, count in {
            "pcie_replays": 9000,
            "nvlink_recoveries": 2,
            "power_brake_s": 40.0,
            "ecc_uncorrected_lifetime": 1,
            "rows_remapped_uncorrected": 1,
            "rows_remapped_corrected": 1,
        }.items()
    },
    "the power brake comes and goes": [planted("power-brake", busy=True), planted(), planted(busy=True)],
    "a GPU is lost": [planted("falls-off-bus"), planted()],
    "the first GPU has gone": [edits("gpus", 0)],
    "the last GPU has gone": [edits("gpus", 1)],
    "a GPU is replaced": [edits("gpus", 1, uuid="GPU-new"), nothing],
    "a port slows": [edits("ports", 1, gbit_s=100), nothing],
    "a port goes down": [edits("ports", 1, state="DOWN", gbit_s=None), reboots],
    "a port has gone": [edits("ports", 1), nothing],
    "a port flaps": [edits("ports", 1, counters={"link_downed": 3}), nothing, reboots],
    "an Xid outlasts the log": [logs(XID.format(48), XID.format(48)), wraps_after(XID.format(48), XID.format(79))],
    "Xids on two GPUs": [logs(XID.format(48)), wraps_after(XID.format(48).replace(":11:", ":10:"))],
    "a job is killed": [logs(OUT_OF_MEMORY), nothing, logs(OUT_OF_MEMORY)],
}


def parts_in(state):
    return [*state["gpus"], *state["ports"]]


def kept_lines(node):
    for place, part in enumerate(parts_in(json.loads(node.state.read_text()))):
        for fault in part.get("faults", []):
            yield f"kept for part {place}: {fault['finding']['id']} until {fault['until']}"


def without_clock(line):
    return re.sub(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:[\d.]+Z)?", "TIME", line)


@pytest.mark.parametrize("steps", HISTORIES.values(), ids=HISTORIES)
def test_health_checks(approved, monkeypatch, tmp_path, steps):
    """Each run shows what the one before it didn't. The sound node shows its first run, and its state."""
    node = ScriptedNode(tmp_path / "state.json")
    monkeypatch.setattr(health_api, "open_monitor", node.monitor)
    node.keys |= {"gpus": 2, "rails": 2}
    counts((0, 1))(node)
    node.run()
    before, state = list(judgement_lines(node.last)), json.loads(node.state.read_text())
    lines = [] if steps else [*before, *map(brief, parts_in(state))]
    for step in steps:
        step(node)
        node.run()
        now = [without_clock(line) for line in judgement_lines(node.last) if not line.startswith(("sound", "unjudged"))]
        lines += [*news(now, before), *kept_lines(node)]
        before = now
    approved(lines)
