"""Hosts that are all this machine, behind an `ssh` that only runs a script for each. Their flows use loopback."""

import os
import shlex
import sys
import time
from pathlib import Path

import gpuproof

PYTHON = ["env", f"PYTHONPATH={Path(gpuproof.__file__).parents[1]}", sys.executable]
GPUPROOF = [*PYTHON, "-m", "gpuproof"]
QUICK_AGENT = [*PYTHON, str(Path(__file__).with_name("quick_agent.py"))]
GREET = f"""echo '{{"gpuproof_agent":"{gpuproof.__version__}"}}'"""
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
[ -e "${0%/*}/$2" ] || { echo "ssh: Could not resolve hostname $2" >&2; exit 255; }
echo $$ >"${0%/*}/$2.pid"
exec sh "${0%/*}/$2"
"""


class LocalHosts:
    def __init__(self, folder, monkeypatch):
        self._folder = folder / "hosts"
        self._folder.mkdir()
        (self._folder / "ssh").write_text(SSH)
        (self._folder / "ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{self._folder}:{os.environ['PATH']}")

    def add(self, *hosts, mishap=None, before=""):
        """`mishap` is as in quick_agent.py, and `before` is shell code that runs first."""
        agent = shlex.join([*QUICK_AGENT, *([mishap] if mishap else []), "agent"])
        for host in hosts:
            (self._folder / host).write_text(f"{before}\nexec {agent}\n")

    def running(self):
        return [file.stem for file in sorted(self._folder.glob("*.pid")) if is_running(int(file.read_text()))]


def is_running(pid):
    """One that nobody has waited for yet holds nothing."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition, what, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
