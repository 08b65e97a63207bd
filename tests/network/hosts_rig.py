"""Run COMMAND beside hosts that are joined by real, rate-limited links, in namespaces that end with it. Needs root.

usage: python hosts_rig.py SHAPE COMMAND...

SHAPE is JSON, with rates in Mbit/s each way:
    {"port": 100, "slow_ports": {"h3": 40}, "switches": [{"hosts": ["h1", "h2"], "uplink": 200}, {"hosts": ["h3"]}]}

Each host has one interface, rail0. COMMAND finds an `ssh` on its PATH that runs a command on one of these hosts.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
host=$2; shift 2
[ -e "/run/netns/$host" ] || { echo "ssh: Could not resolve hostname $host" >&2; exit 255; }
exec ip netns exec "$host" sh -c "$*"
"""
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
PRIVATE = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def command_on(shape, *command):
    """What runs `command` beside such hosts."""
    return [*PRIVATE, sys.executable, __file__, "--inside", json.dumps(shape), *map(str, command)]


def is_possible():
    """It takes root, iproute2, and a kernel with veth, bridges and tbf."""
    shape = {"port": 100, "switches": [{"hosts": ["h1"]}]}
    try:
        return subprocess.run(command_on(shape, "true"), capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def run(line):
    subprocess.run(line.split(), check=True)


def limit(device, mbit_s, host=None):
    if mbit_s:
        tc = f"tc -n {host}" if host else "tc"
        run(f"{tc} qdisc add dev {device} root tbf rate {mbit_s}mbit burst 128k latency 20ms")


def build(shape):
    run("ip link add spine up type bridge")
    host_count = 0
    for number, switch in enumerate(shape["switches"]):
        run(f"ip link add leaf{number} up type bridge")
        run(f"ip link add up{number} master leaf{number} up type veth peer name down{number}")
        run(f"ip link set down{number} master spine up")
        limit(f"up{number}", switch.get("uplink"))
        limit(f"down{number}", switch.get("uplink"))
        for host in switch["hosts"]:
            host_count += 1
            run(f"ip netns add {host}")
            run(f"ip link add to-{host} master leaf{number} up type veth peer name rail0 netns {host}")
            run(f"ip -n {host} addr add 10.77.0.{host_count}/24 dev rail0")
            run(f"ip -n {host} link set rail0 up")
            run(f"ip -n {host} link set lo up")
            mbit_s = shape.get("slow_ports", {}).get(host, shape["port"])
            limit("rail0", mbit_s, host)
            limit(f"to-{host}", mbit_s)


def run_inside(shape, command):
    os.environ["PATH"] = f"/run/bin:{SEARCH_PATH}"
    run("mount -t tmpfs rig /run")
    build(shape)
    ssh = Path("/run/bin/ssh")
    ssh.parent.mkdir()
    ssh.write_text(SSH)
    ssh.chmod(0o755)
    return subprocess.run(command).returncode


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    # Only the first process of new namespaces may rearrange them.
    if sys.argv[1] == "--inside" and os.getpid() == 1:
        sys.exit(run_inside(json.loads(sys.argv[2]), sys.argv[3:]))
    os.execvp("unshare", command_on(json.loads(sys.argv[1]), *sys.argv[2:]))
