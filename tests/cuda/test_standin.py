"""The stand-in rejects what hardware would punish, so that passing on it means something."""

import json
import subprocess
import sys

from standin import run
from standin.run import StandIn

# Each is run with GPU `a` current, and with `s` a stream of it. `x` and `y` are 1 MiB on `a` and on `b`.
MISUSES = {
    "call(cu.cuEventRecord, s.events(1)[0], t.handle)": "another context",
    "s.record(t.events(1)[0])": "another context",
    "finish([s, t], ''); s.seconds_between(s._end, t._end)": "events of two devices",
    "s.copy(x + 16, host, 2**20)": "out of range",
    "s.fill(x + 2**20, 16, Pattern(1))": "out of range",
    "s.fill(x + 8, 16, Pattern(1))": "misaligned",
    "s.launch('copy', y, x, 1024)": "peer that isn't enabled",
    "s.copy(y, x, 1024)": "peer that isn't enabled",
    "s.fill(id(None), 16, Pattern(1))": "pageable",
    "s.pass_gate(2**60); a.allocate(1, owner)": "behind a closed gate",
    "s.pass_gate(2**60); s.launch('chase', x, 1, 16, blocks=1, threads=1)": "first launch",
    "s.pass_gate(2**60); s.copy(x, id(None), 8)": "pageable copy",
    "s.pass_gate(2**60); [s.copy(x, host, 8) for _ in range(32)]": "too many operations",
    "[each.pass_gate(2**60) for each in streams]": "hardware queues",
    "u = Stream(a); Cublas().open(u); u.copy(x, host, 8)": "among matrix products",
    "s.follow(t.events(2)[1])": "never recorded",
    "a.call(cu.cuMemFree, host)": "not the start of such an allocation",
    "call(cu.cuCtxSetCurrent, 0); call(cu.cuMemAlloc, 8)": "no context is current",
    "Nccl().join(a, UniqueId(), 0, 1)": "ncclGetUniqueId didn't make",
    "Nccl().call('ncclSend', x, 4, 7, 0, alone(a), int(s.handle))": "ncclSend between nodes",
    "Nccl().call('ncclAllGather', x + 16, x, 8, 7, alone(a), int(s.handle))": "buffers that overlap",
    "Nccl().call('ncclAllGather', x, x, 8, 7, alone(b), int(s.handle))": "another rank's GPU",
    "a.close()": "a leak",
}
_SCRIPT = """
import json, sys
from contextlib import ExitStack
from gpuproof.node.cuda import stream
from gpuproof.node.cuda.deadline import DriverError
from gpuproof.node.cuda.devices import Devices
from gpuproof.node.cuda.driver import call, cu, current, start_cuda
from gpuproof.node.cuda.kernels import Pattern
from gpuproof.node.cuda.libraries import Cublas, Nccl, UniqueId
from gpuproof.node.cuda.stream import Stream, finish

stream.GATE_TIMEOUT_S = 1000
start_cuda()
devices, owner = Devices({0: 0, 1: 1}, lambda: None), ExitStack()
devices.open([0, 1])
a, b, s, t = devices[0], devices[1], devices.stream(0), devices.stream(1)
streams = [devices.stream(0, number) for number in range(9)]
x, y, host = a.allocate(2**20, owner), b.allocate(2**20, owner), a.pin(2**21)
alone = lambda device: Nccl().join(device, Nccl().new_unique_id(), 0, 1)
for misuse in sys.argv[1:]:
    a.gate.value = 0
    a.enter()
    try:
        exec(misuse)
        print(json.dumps(misuse))
    except DriverError:
        pass
    current.gpus, a.gate.value = (), 2**60
    if misuse != sys.argv[-1]:
        finish(streams, "")
"""


def test_misuse_is_rejected(tmp_path):
    standin = StandIn(tmp_path, "nvswitch-8gpu")
    done = subprocess.run(
        [sys.executable, "-c", _SCRIPT, *MISUSES], env=standin.environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("", "")
    for words, violation in zip(MISUSES.values(), standin.violations(), strict=True):
        assert words in violation


def test_people_can_run_any_command_on_it(tmp_path):
    check = [sys.executable, "-m", "gpuproof", "check", "--only", "memory", "--json", "--no-html"]
    done = subprocess.run(
        [sys.executable, run.__file__, "t4-2gpu", "--", *check], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "pass")
    assert "stand-in" in done.stderr
