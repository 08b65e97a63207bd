"""Write the nvidia-smi log of a long training job on 8 GPUs, in which one GPU overheats for a minute.

usage: python benchmarks/long_log.py PATH ROWS INTERVAL_S plain|units SEED

It prints that GPU and the second at which its episode starts, as JSON.
"""

import json
import sys
from datetime import datetime

import numpy as np
import polars as pl

GPUS = 8
HOT_GPU = 5
EPISODE_S = 60
START = datetime(2026, 3, 1)
UNITS = {
    "utilization.gpu": "%",
    "utilization.memory": "%",
    "memory.used": "MiB",
    "memory.total": "MiB",
    "power.draw": "W",
    "clocks.sm": "MHz",
}


def drift(chance: np.random.Generator, time_s: np.ndarray, every_s: float, spread: float) -> np.ndarray:
    """For each round and GPU, a value that wanders about 0."""
    knots_s = np.arange(0, time_s[-1] + every_s, every_s)
    return np.column_stack([np.interp(time_s, knots_s, chance.normal(0, spread, len(knots_s))) for _ in range(GPUS)])


def readings(chance: np.random.Generator, time_s: np.ndarray, hot_from_s: float) -> dict[str, np.ndarray]:
    """A row for each round and a column for each GPU. The job pauses for a checkpoint every half hour."""
    shape = len(time_s), GPUS
    is_paused = (time_s % 1800 >= 1780)[:, None]
    is_hot = np.outer((time_s >= hot_from_s) & (time_s < hot_from_s + EPISODE_S), np.arange(GPUS) == HOT_GPU)
    power_w = (600 + drift(chance, time_s, 300, 20) + chance.normal(0, 35, shape)).clip(max=712)
    power_w = np.where(is_paused, chance.normal(125, 8, shape), np.where(is_hot, 0.68 * power_w, power_w))
    temperature_c = 64 + chance.normal(0, 2, GPUS) + drift(chance, time_s, 600, 1.5) + chance.normal(0, 0.6, shape)
    busy_percent = (101 - chance.geometric(0.45, shape)).clip(0)
    return {
        "utilization.gpu": np.where(is_paused, chance.integers(0, 9, shape), busy_percent),
        "utilization.memory": np.where(is_paused, 0, chance.normal(52, 11, shape).clip(5, 100)).astype(int),
        "memory.used": (68_000 + drift(chance, time_s, 120, 2500)).clip(max=81_000).astype(int) // 2 * 2 + 1,
        "memory.total": np.full(shape, 81_559),
        "temperature.gpu": np.where(is_hot, 88, temperature_c - 12 * is_paused).astype(int),
        "power.draw": (power_w * 100).astype(int),
        "clocks.sm": np.where(is_hot, 1260, 1980) - 15 * (chance.geometric(0.5, shape) - 1).clip(max=6),
    }


def write(path: str, rows: int, interval_s: float, with_units: bool, seed: int) -> float:
    chance = np.random.default_rng(seed)
    # nvidia-smi sleeps between rounds, so they come a little late, and each GPU takes a few milliseconds to answer.
    time_s = np.cumsum(interval_s * chance.uniform(1, 1.004, rows // GPUS)) - interval_s
    stamps_ms = 1000 * time_s[:, None] + np.cumsum(chance.uniform(0.5, 4, (len(time_s), GPUS)), axis=1)
    hot_from_s = 0.61 * time_s[-1] // 1800 * 1800 + chance.integers(200, 1500)
    columns = readings(chance, time_s, hot_from_s)
    log = pl.LazyFrame(
        {
            "timestamp": np.datetime64(START, "ms") + stamps_ms.ravel().astype("timedelta64[ms]"),
            "index": np.tile(np.arange(GPUS), len(time_s)),
            **{name: column.ravel() for name, column in columns.items()},
        }
    )
    cells = {name: pl.col(name).cast(pl.String) for name in ("timestamp", "index", *columns)}
    cells["timestamp"] = pl.col("timestamp").dt.strftime("%Y/%m/%d %H:%M:%S%.3f")
    cells["power.draw"] = cells["power.draw"].str.head(-2) + "." + cells["power.draw"].str.tail(2)
    if with_units:
        cells |= {name: cells[name] + f" {unit}" for name, unit in UNITS.items()}
    header = ", ".join(f"{name} [{UNITS[name]}]" if name in UNITS else name for name in cells)
    log.select(pl.concat_str(cells.values(), separator=", ").alias(header)).sink_csv(path, quote_style="never")
    return hot_from_s


if __name__ == "__main__":
    path, rows, interval_s, cells, seed = sys.argv[1:]
    start_s = write(path, int(rows), float(interval_s), cells == "units", int(seed))
    print(json.dumps({"gpu": HOT_GPU, "start_s": start_s}))
