"""`gpuproof network --transport tcp` with real traffic, among 12 rate-limited hosts in network namespaces. Needs root.

It must read a port's rate within 10%, name a slow port and a thin uplink within 60 s, and raise no alarm on sound
hosts. Each run shuffles the hosts under their three switches. The records of runs that miss are kept in FOLDER.

python benchmarks/network_hosts.py [--healthy RUNS] [--faulty RUNS] [--seed N] [--keep FOLDER]
"""

import argparse
import json
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from network.hosts_rig import command_on
from network.local_hosts import GPUPROOF

HOSTS = [f"h{number}" for number in range(1, 13)]
HOSTS_PER_SWITCH = 4
PORT_MBIT_S, SLOW_PORT_MBIT_S = 100, 40
FULL_UPLINK_MBIT_S = HOSTS_PER_SWITCH * PORT_MBIT_S
THIN_UPLINK_MBIT_S = PORT_MBIT_S
MOST_S, MOST_RATE_ERROR = 60, 0.1


def draw(generator, faults):
    """The hosts' shape, and the findings that are right for it."""
    hosts = generator.sample(HOSTS, len(HOSTS))
    groups = [hosts[start : start + HOSTS_PER_SWITCH] for start in range(0, len(hosts), HOSTS_PER_SWITCH)]
    switches = [{"hosts": group, "uplink": FULL_UPLINK_MBIT_S} for group in groups]
    shape = {"port": PORT_MBIT_S, "slow_ports": {}, "switches": switches}
    expected = []
    if "port" in faults:
        shape["slow_ports"][hosts[-1]] = SLOW_PORT_MBIT_S
        expected.append(("slow-port", [f"{hosts[-1]}/rail0"]))
    if "uplink" in faults:
        switches[0]["uplink"] = THIN_UPLINK_MBIT_S
        expected.append(("slow-uplink", sorted(groups[0])))
    return shape, expected


def measure(shape, record):
    options = ["--transport", "tcp", "--command", shlex.join(GPUPROOF), "--json", "-o", record]
    command = command_on(shape, *GPUPROOF, "network", "--ssh", ",".join(HOSTS), *options)
    started_s = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.monotonic() - started_s


def worst_rate_error(shape, record):
    """Of each port's median flow among those that no slower port and no thin uplink held back."""
    port_mbit_s = {host: shape["slow_ports"].get(host, PORT_MBIT_S) for host in HOSTS}
    behind_thin_uplink = set()
    for switch in shape["switches"]:
        if switch["uplink"] < FULL_UPLINK_MBIT_S:
            behind_thin_uplink.update(switch["hosts"])
    read_mbit_s = defaultdict(list)
    for flow in json.loads(record.read_text())["network"]["flows"]:
        ends = {flow["src_node"], flow["dst_node"]}
        if len(ends & behind_thin_uplink) != 1:
            read_mbit_s[min(sorted(ends), key=port_mbit_s.get)].append(flow.get("gb_s", 0) * 8000)
    return max(abs(median(rates) / port_mbit_s[host] - 1) for host, rates in read_mbit_s.items())


def try_once(name, shape, expected, keep):
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "record.json")
        report, seconds = measure(shape, record)
        found = [(each["id"], sorted(each["parts"])) for each in report["findings"] if each["severity"] != "info"]
        rate_error = worst_rate_error(shape, record)
        is_right = sorted(found) == sorted(expected) and (bool(expected) or report["verdict"] == "pass")
        is_met = is_right and seconds <= MOST_S and rate_error <= MOST_RATE_ERROR
        rounds = len(json.loads(record.read_text())["network"]["rounds"])
        print(
            f"{'ok  ' if is_met else 'MISS'} {name:<20} {report['verdict']:<10} {seconds:3.0f} s, {rounds:2} rounds, "
            f"rates within {rate_error:.1%}" + ("" if is_right else f"; found {found}, not {expected}"),
            flush=True,
        )
        if keep and not is_met:
            keep.mkdir(exist_ok=True)
            shutil.copy(record, keep / f"{name}.json")
            (keep / f"{name}.shape").write_text(json.dumps(shape))
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--healthy", type=int, default=20)
    parser.add_argument("--faulty", type=int, default=2, help="for each of: a port, an uplink, both")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    generator = random.Random(options.seed)
    cases = [("port",), ("uplink",), ("port", "uplink")] * options.faulty + [()] * options.healthy
    met = 0
    for number, faults in enumerate(cases, 1):
        name = f"{options.seed}-{number}-{'-'.join(faults) or 'healthy'}"
        met += try_once(name, *draw(generator, faults), options.keep)
    print(f"{met} of {len(cases)} runs met all targets.")
    return 0 if met == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
