"""A log on either side of each threshold of docs/limits.md. The healthy GPU has 65 C, 280 W and 1900 MHz."""

import pytest
from telemetry.logs import IDLE, SPINNING, make_log

HEAT, HEAT_FAILS, TOO_HOT = "warn thermal-throttle", "fail thermal-throttle", "warn overheating"
COLLAPSE, LOCKED, STALL = "warn clock-collapse", "warn clock-locked", "warn job-stalled"
SLOWED = {"power": 250.0, "clock": 1700}
CAPPED = {"power": 300.0, "limit": 300}


def spell(samples, values, **base):
    """One GPU has these values for so many seconds of two minutes."""
    return lambda gpu, t: 50 <= t < 50 + samples and values, base


def always(**values):
    return lambda gpu, t: None, values


def wait(length_s, log_s, waiter=SPINNING, stopped=IDLE, **base):
    """From 300 s on, GPU 1 stops and GPU 0 waits."""
    times = range(0, log_s, 10)
    return lambda gpu, t: 300 <= t < 300 + length_s and (stopped if gpu else waiter), {
        "gpus": (0, 1),
        "times": times,
        **base,
    }


# The first log is just short of the finding, and the second just gives it.
EDGES = {
    "hot": (*(spell(5, SLOWED | {"temp": temp}) for temp in (82, 83)), HEAT),
    "hot memory": (*(spell(5, SLOWED | {"memory_temp": temp}, memory_temp=70) for temp in (94, 95)), HEAT),
    "no margin": (*(spell(5, SLOWED | {"margin": margin}, margin=20) for margin in (3, 2)), HEAT),
    "slowed": (*(spell(5, SLOWED | {"temp": 85, "clock": clock}) for clock in (1768, 1766)), HEAT),
    "sustained": (*(spell(samples, SLOWED | {"temp": 85}) for samples in (2, 4)), HEAT),
    "warm, and a deep fall": (*(spell(20, {"temp": temp, "power": 200.0, "clock": 1500}) for temp in (74, 75)), HEAT),
    "a deep fall of the clock": (
        *(spell(20, {"temp": 78, "power": 200.0, "clock": mhz}) for mhz in (1616, 1614)),
        HEAT,
    ),
    "a deep fall of the power": (*(spell(20, {"temp": 78, "power": w, "clock": 1500}) for w in (239.0, 237.0)), HEAT),
    "a long fall": (*(spell(samples, {"temp": 78, "power": 200.0, "clock": 1500}) for samples in (9, 11)), HEAT),
    "one very hot dip": (*(spell(1, {"temp": temp, "power": 200.0, "clock": 1500}) for temp in (89, 90)), HEAT),
    "one halved dip": (*(spell(1, {"temp": 85, "power": 200.0, "clock": mhz}) for mhz in (950, 949)), HEAT),
    "halved at part load": (
        *(spell(5, {"util": 60, "temp": 85, "power": 140.0, "clock": mhz}) for mhz in (950, 949)),
        HEAT,
    ),
    "one flag on a hot card": (*(spell(1, {"bits": 0x20, "temp": temp}, bits=0) for temp in (82, 83)), HEAT),
    "one flag on a slowed card": (
        *(spell(1, SLOWED | {"bits": 0x20, "temp": temp}, bits=0) for temp in (74, 75)),
        HEAT,
    ),
    "a lasting flag": (*(spell(samples, {"bits": 0x20}, bits=0) for samples in (2, 4)), HEAT),
    "the hardware's flag": (*(spell(samples, {"bits": 0x48}, bits=0) for samples in (2, 4)), HEAT_FAILS),
    "too hot": (*(always(**IDLE | {"temp": temp}) for temp in (94, 95)), TOO_HOT),
    "memory too hot": (*(always(memory_temp=temp) for temp in (109, 110)), TOO_HOT),
    "a glitch": (*(spell(1, {"temp": 99}, **IDLE | {"temp": temp}) for temp in (74, 75)), TOO_HOT),
    "a glitch in the first sample": (
        *((lambda gpu, t: t == 0 and {"temp": 99}, IDLE | {"temp": temp}) for temp in (74, 75)),
        TOO_HOT,
    ),
    "the brake is held": (*(spell(samples, {"bits": 0x80}, bits=0) for samples in (2, 3)), "fail power-brake"),
    "a hardware slowdown": (
        *(spell(5, {"bits": 0x8, "clock": mhz}, bits=0) for mhz in (1768, 1766)),
        "fail clock-collapse",
    ),
    "halved": (*(spell(5, {"clock": mhz, "power": 150.0}) for mhz in (950, 949)), COLLAPSE),
    "collapsed at the cap, and cool": (*(spell(5, {"clock": mhz}, temp=54, **CAPPED) for mhz in (571, 569)), COLLAPSE),
    "cool": (*(spell(5, {"clock": 500}, temp=temp, **CAPPED) for temp in (55, 54)), COLLAPSE),
    "collapsed at the cap, and warm": (*(spell(5, {"clock": mhz}, **CAPPED) for mhz in (381, 379)), COLLAPSE),
    "stuck from the start": (*(always(clock=mhz, power=60.0, limit=300) for mhz in (500, 499)), COLLAPSE),
    "the memory's clock": (*(spell(20, {"memory_clock": mhz}, memory_clock=2000) for mhz in (600, 599)), COLLAPSE),
    "locked": (*(always(clock=mhz, max_clock=2000, bits=0x2) for mhz in (1500, 1499)), LOCKED),
    "locked, with power to spare": (
        *(always(clock=1200, max_clock=2000, power=w, limit=300) for w in (255.0, 254.0)),
        LOCKED,
    ),
    "an unended wait": (*(wait(length_s, 300 + length_s) for length_s in (110, 120)), STALL),
    "a long wait": (*(wait(length_s, 1200) for length_s in (530, 540)), STALL),
    "a wait that only the power shows": (
        *(wait(200, 500, SPINNING | {"power": w}, traffic=None) for w in (127.0, 125.0)),
        STALL,
    ),
    "a wait with a little traffic": (*(wait(200, 500, SPINNING | {"traffic": share}) for share in (3, 2)), STALL),
    "a waiter that has gone": (*(wait(200, 500, used=mib) for mib in (199, 200)), STALL),
    "the GPU that stops ran another job": (
        *(wait(200, 500, SPINNING | {"used": mib}, used=4000) for mib in (8001, 8000)),
        STALL,
    ),
}


@pytest.mark.parametrize(("short", "enough", "finding"), EDGES.values(), ids=EDGES)
def test_a_finding_starts_at_its_threshold(analyze, short, enough, finding):
    def is_found(change, base):
        return finding in [f"{each.severity} {each.id}" for each in analyze(make_log(change, **base)).findings]

    assert (is_found(*short), is_found(*enough)) == (False, True)
