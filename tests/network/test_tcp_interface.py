"""Which interface is chosen, on a host in a network namespace."""

import json
import subprocess

import pytest
from network import hosts_rig
from network.local_hosts import PYTHON

SCRIPT = """
import json, subprocess, sys
from gpuproof.errors import UnavailableError
from gpuproof.node.network.tcp_interface import choose_interface
for change, name in json.loads(sys.argv[1]):
    subprocess.run(change, shell=True, check=True)
    try:
        interface = choose_interface(name)
        print(interface.name, interface.address, interface.gbit_s())
    except UnavailableError as error:
        print(error)
"""
RAISE_SECOND = "ip link set far up; until ip link show second | grep -q 'state UP'; do sleep 0.05; done"
STEPS = [
    ("true", None, "rail0 10.77.0.1 10.0"),
    ("true", "lo", "lo 127.0.0.1 None"),
    ("ip link add second up type veth peer name far", None, "The node has no default route. Name an interface"),
    ("true", "far", "The interface far is down."),
    (RAISE_SECOND, "second", "The interface second has no IP address."),
    ("ip addr add fd77::1/64 dev second nodad; ip -6 route add default dev second", None, "second fd77::1"),
    ("ip route add default dev rail0 metric 50", None, "rail0 10.77.0.1"),
    ("ip addr add 10.78.0.1/24 dev second; ip route add default dev second metric 7", None, "second 10.78.0.1"),
]


def test_the_default_route_decides_or_else_the_only_interface():
    if not hosts_rig.is_possible():
        pytest.skip("needs root, ip and tc")
    steps = json.dumps([step[:2] for step in STEPS])
    shape = {"port": 100, "switches": [{"hosts": ["h1"]}]}
    command = hosts_rig.command_on(shape, "ip", "netns", "exec", "h1", *PYTHON, "-c", SCRIPT, steps)

    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

    expected = [step[2] for step in STEPS]
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected
