"""`compare` on 1,000 full records of 8 GPUs: time, memory, growth, and whom it accuses; then its page in Chromium.

The records are one simulated check, drawn again for each node with noise in every sample and with lasting
differences between GPUs and between nodes. One node in ten is 10% slow on one measure.

    python benchmarks/compare.py [NODES]

10,000 nodes take 3 GB in the folder for temporary files.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import tomli_w

from gpuproof.api.check import check
from gpuproof.node import simulated
from gpuproof.record.store import dump_record

TARGET_NODES = 1000
TARGET_S = 5
LARGE_FLEET_NODES = 10_000
TARGET_MB = 1000
SAMPLE_NOISE = 0.01
GPU_SPREAD = 0.007
NODE_SPREAD = 0.007
LOSS = 0.10
PAGE_RUNS = 5
POLL_S = 0.05
# What is slow, and on how many GPUs or paths.
FAULTS = [
    *((measure, extent) for measure in ("from host", "to host", "memory", "compute") for extent in ("one", "all")),
    *((measure, extent) for measure in ("reads inside", "writes between") for extent in ("path", "one", "all")),
    ("from host at once", "all"),
    ("all-reduce", "all"),
]


def noiseless_record(folder):
    table = tomllib.loads((Path(simulated.__file__).parent / "nodes" / "pcie-8gpu.toml").read_text())
    (folder / "node.toml").write_text(tomli_w.dumps(table | {"noise": 0}))
    return dump_record(check(simulate=folder / "node.toml").record)


def measure_of(transfer, flow):
    """The name under which a fault may slow this flow."""
    src, dst = flow["src"], flow["dst"]
    if "purpose" in transfer or "method" in transfer:
        return None
    if len(transfer["flows"]) > 1:
        return "from host at once" if len(transfer["flows"]) == 8 and src == "host" else None
    if "host" in (src, dst):
        return "from host" if src == "host" else "to host"
    return f"{'reads' if flow['issuer'] == dst else 'writes'} {'inside' if src // 4 == dst // 4 else 'between'}"


class Node:
    def __init__(self, number, fault):
        self.number = number
        self.random = random.Random(number)
        self.slow_measure, self.extent = fault or (None, None)
        self.slow_gpu = self.random.randrange(8)
        self.slow_path = (self.slow_gpu, self.slow_gpu ^ (4 if self.slow_measure == "writes between" else 1))
        self.levels = {}

    def level(self, part, gpu):
        """How this node's link, memory or cores differ for good from the usual."""
        for key, spread in (((part, gpu), GPU_SPREAD), (part, NODE_SPREAD)):
            if key not in self.levels:
                self.levels[key] = self.random.gauss(1, spread)
        return self.levels[part, gpu] * self.levels[part]

    def factor(self, part, measure, *ends):
        is_hit = {"all": True, "one": self.slow_gpu in ends, "path": ends == self.slow_path}.get(self.extent)
        gpus = [end for end in ends if end != "host"]
        return self.level(part, gpus[0]) * (1 - LOSS if is_hit and measure == self.slow_measure else 1)

    def redraw(self, entry, key, factor):
        # A test of results alone has no rate.
        if not entry.get(key):
            return
        mean = entry[key] * factor
        count = len(entry.get(f"samples_{key}", ())) or 5
        samples = [round(mean * self.random.gauss(1, SAMPLE_NOISE), 3) for _ in range(count)]
        entry[key] = round(median(samples), 3)
        if f"samples_{key}" in entry:
            entry[f"samples_{key}"] = samples

    def record(self, template):
        record = json.loads(template)
        record["host"]["name"] = f"gpu{self.number:04}"
        for gpu in record["gpus"]:
            gpu["uuid"] = f"GPU-{self.random.getrandbits(128):032x}"
        for transfer in record["transfers"]:
            for flow in transfer["flows"]:
                self.redraw(flow, "gb_s", self.factor("link", measure_of(transfer, flow), flow["src"], flow["dst"]))
        for test in record["memory"]:
            self.redraw(test, "gb_s", self.factor("memory", "memory", test["gpu"]))
        for test in record["compute"]:
            self.redraw(test, "tflops", self.factor("cores", test.get("step", "compute"), test["gpu"]))
        for collective in record["collectives"]:
            for size in collective["sizes"]:
                self.redraw(size, "bus_gb_s", self.factor("link", collective["operation"], collective["gpus"][0]))
        for link in record["sharing"]["links"]:
            self.redraw(link, "capacity_gb_s", self.factor("link", None, link["gpus"][0]))
        return json.dumps(record, separators=(",", ":"))


def run_compare(paths, report):
    """Wall and CPU seconds, and the sum of the peak megabytes of all its processes."""
    started_s = perf_counter()
    with report.open("w") as stream:
        process = subprocess.Popen([sys.executable, "-m", "gpuproof", "compare", *paths, "--json"], stdout=stream)
        workers_mb = {}
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            workers_mb |= peaks_of_children_mb(process.pid)
            sleep(POLL_S)
    usage = ended[2]
    most_mb = usage.ru_maxrss * 1024 / 1e6 + sum(workers_mb.values())
    return perf_counter() - started_s, usage.ru_utime + usage.ru_stime, most_mb


def peaks_of_children_mb(pid):
    """The most that each has held so far, by its pid."""
    peaks_mb = {}
    # A thread or a child may end at any moment.
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{child}/status").read_text()):
                    peaks_mb[child] = int(peak[1]) * 1024 / 1e6
    return peaks_mb


# Each action is timed up to the layout that it causes.
PAGE_ACTIONS = """() => {
  const timed = action => {
    const started = performance.now();
    action();
    document.body.offsetHeight;
    return performance.now() - started;
  };
  const choose = (id, value, event) => () => {
    document.getElementById(id).value = value;
    document.getElementById(id).dispatchEvent(new Event(event));
  };
  return {
    "load": performance.getEntriesByType("navigation")[0].loadEventEnd,
    "filter by text": timed(choose("find", "gpu01", "input")),
    "clear the filter": timed(choose("find", "", "input")),
    "sort by a test": timed(choose("sort", "0", "change")),
    "show every row": timed(() => document.getElementById("all-rows").click()),
    "filter by verdict": timed(choose("show", "warn", "change")),
  };
}"""


def measure_reports(paths, page):
    command = [sys.executable, "-m", "gpuproof", "compare", *paths, "--html", page]
    card = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "80"}).stdout
    print(f"Report: {len(card.splitlines())} lines. Page: {page.stat().st_size / 1e6:.2f} MB")
    if chromium := shutil.which("chromium"):
        print("In Chromium:", ", ".join(f"{action} {ms:.0f} ms" for action, ms in time_page(chromium, page).items()))
    else:
        print("The page wasn't timed, since chromium isn't on PATH.")


def time_page(chromium, path):
    """The median milliseconds of each action."""
    from playwright.sync_api import sync_playwright

    runs = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        for _ in range(PAGE_RUNS):
            page = browser.new_page(offline=True)
            page.goto(path.as_uri())
            page.wait_for_function("() => performance.getEntriesByType('navigation')[0].loadEventEnd")
            runs.append(page.evaluate(PAGE_ACTIONS))
            page.close()
    return {action: median(run[action] for run in runs) for action in runs[0]}


def main(count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        template = noiseless_record(folder)
        faults = {f"gpu{number:04}": FAULTS[number // 10 % len(FAULTS)] for number in range(5, count, 10)}
        paths = [folder / f"gpu{number:04}.json" for number in range(count)]
        for number, path in enumerate(paths):
            path.write_text(Node(number, faults.get(path.stem)).record(template))
        print(f"Records of {paths[0].stat().st_size / 1000:.0f} kB, on {len(os.sched_getaffinity(0))} cores")
        for size in (count // 4, count // 2, count):
            wall_s, cpu_s, most_mb = run_compare(paths[:size], folder / "report")
            print(
                f"{size:>6} nodes: {wall_s:5.1f} s, {cpu_s:5.1f} s of CPU ({1000 * cpu_s / size:.1f} ms a node), "
                f"at most {most_mb:.0f} MB"
            )
        print(f"Targets: {TARGET_NODES:,} nodes in {TARGET_S} s, and {LARGE_FLEET_NODES:,} in {TARGET_MB:,} MB")
        measure_reports(paths, folder / "fleet.html")
        nodes = json.loads((folder / "report").read_text())["nodes"]
    found = {node["name"] for node in nodes if any(finding["id"] == "fleet-outlier" for finding in node["findings"])}
    missed = Counter(fault for name, fault in faults.items() if name not in found)
    accused = [node for node in nodes if node["verdict"] != "pass" and node["name"] not in faults]
    print(f"Slow nodes found: {len(faults) - missed.total()} of {len(faults)} (target: all) {dict(missed) or ''}")
    print(f"Healthy nodes accused: {len(accused)} of {count - len(faults)} (target: none)")
    for node in accused:
        print(node["name"], [finding["summary"] for finding in node["findings"] if finding["severity"] != "info"])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else TARGET_NODES)
