"""Small logs of known content."""

import random
from datetime import datetime, timedelta

START = datetime(2026, 3, 14, 9, 0, 0)
FIELDS = {
    "util": ("utilization.gpu", "%"),
    "traffic": ("utilization.memory", "%"),
    "temp": ("temperature.gpu", ""),
    "power": ("power.draw", "W"),
    "clock": ("clocks.sm", "MHz"),
    "limit": ("power.limit", "W"),
    "memory_temp": ("temperature.memory", ""),
    "margin": ("temperature.gpu.tlimit", ""),
    "memory_clock": ("clocks.mem", "MHz"),
    "max_clock": ("clocks.max.sm", "MHz"),
    "used": ("memory.used", "MiB"),
    "model": ("name", ""),
    "bits": ("clocks_event_reasons.active", ""),
}
WORKING = {"util": 98, "traffic": 60, "temp": 65, "power": 280.0, "clock": 1900}
IDLE = {"util": 0, "traffic": 0, "temp": 40, "power": 50.0, "clock": 300}
SPINNING = {"util": 100, "traffic": 0, "temp": 55, "power": 120.0, "clock": 1900}
HOT = {"temp": 88, "power": 220.0, "clock": 1400}


def stamp(seconds):
    return (START + timedelta(seconds=seconds)).strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


def make_log(change=lambda gpu, t: {}, *, gpus=(0,), times=range(120), units=False, noise_w=0.0, **base):
    """An nvidia-smi log of working GPUs. `change` gives what differs at a moment; a base of None drops a field."""
    base = {name: value for name, value in (WORKING | base).items() if value is not None}
    noise = random.Random(1)
    lines = [", ".join(["timestamp", "index", *(FIELDS[name][0] for name in base)])]
    for t in times:
        for gpu in gpus:
            values = base | {name: value for name, value in (change(gpu, t) or {}).items() if name in base}
            if noise_w:
                values["power"] = round(noise.gauss(values["power"], noise_w), 2)
            if "bits" in values:
                values["bits"] = f"0x{values['bits']:016X}"
            cells = [f"{value} {FIELDS[name][1] * units}".strip() for name, value in values.items()]
            lines.append(", ".join([stamp(t + gpu / 250), str(gpu), *cells]))
    return "\n".join(lines) + "\n"


def findings(assessment):
    return {finding.id: finding.gpus for finding in assessment.findings}


def finding(assessment, finding_id):
    (found,) = (each for each in assessment.findings if each.id == finding_id)
    return found


def episodes(assessment, finding_id):
    chosen = (each for each in assessment.diagnosis.episodes if each.finding_id == finding_id)
    return [(each.gpu, round(each.start_s), round(each.end_s)) for each in chosen]


def mentions(assessment, text):
    return any(text in line for line in assessment.not_checked)
