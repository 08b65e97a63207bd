"""All that is said of the samples once they are cut, damaged, or made to show a fault."""

import re
from pathlib import Path

import pytest
from approved.lines import judgement_lines, news, record_lines
from readers.diagnostics import test_dcgm_diag as dcgm
from readers.diagnostics import test_lspci as lspci
from readers.diagnostics import test_nvlink as nvlink
from readers.kernel import test_fabric_manager as manager
from readers.kernel import test_subsystems as kernel

import gpuproof

SAMPLES = Path(__file__).parents[1] / "readers/samples"


def before(words, ending=""):
    return lambda text: text[: text.rindex(words)] + ending


def starting_at(words):
    return lambda text: text[text.index(words) :]


def swapped(old, new):
    def swap(text):
        assert re.search(old, text)
        return re.sub(old, new, text)

    return swap


def between(first="", last=""):
    return lambda text: first + text + last


def one_test(title, rows="\n    0    1\n 0  25.10  25.20\n"):
    return between(
        last=f"\nRunning {title}.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s){rows}\nSUM {title} 50.30\n"
    )


XID = "[ 900.0] NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus.\n"
EDITS = {
    "nvbandwidth.txt": {
        "stops in a test": before("memcpy local"),
        "shortened in a test": before("memcpy local", "...\n"),
        "lacks its last sum": before("SUM device_local"),
        "lacks the way back": before("memcpy CE GPU(row) <-> GPU(column) Write2"),
        "a sum without its matrix": between(last="SUM host_to_all_memcpy_ce 44.30\n"),
        "only sums": swapped(r"(?s)Running.*", "SUM host_to_device_memcpy_ce 50.30\nSUM all_to_host_memcpy_ce 44.30\n"),
        "titles alone": swapped(r"(?m)^(Running|SUM) .*\n", ""),
        "a rate is N/A": swapped("25.20", "N/A"),
        "a cell is damaged": swapped("24.01", "24.O1"),
        "an unknown test": one_test("host_to_moon_memcpy_ce"),
        "a broadcast": one_test("multinode_device_to_device_broadcast_one_to_all_sm"),
        "a bisection of other ranks": one_test("multinode_bisect_write_ce", "\n    0\n 0  25.10\n"),
        "waived": between(last="Waiving device_to_device_memcpy_read_tma.\nWaived:\n"),
        "corrupt": between(last="Running host_to_all_memcpy_ce.\nInvalid value when checking the pattern at <0x7f>\n"),
        "a small buffer": swapped("rack7", "NOTE: You have chosen a buffer size that is smaller than the default"),
        "a chosen buffer": between("$ ./nvbandwidth -b 64\n"),
        "before version 0.8": swapped("v0.8", "v0.6"),
        "no Fabric Manager": between(
            last="[CUDA_ERROR_SYSTEM_NOT_READY] system not yet initialized in expression cuInit\n"
        ),
        "crashed": between(last="Segmentation fault (core dumped)\n"),
    },
    "nvbandwidth.json": {
        "cut": before('"name"'),
        "a matrix is short": swapped(r', \["46.6", "N/A"\]', ""),
        "an error": swapped(r'"Passed"\s+},', '"Error"},'),
        "waived": swapped(r'"Passed"\s+},', '"Waived"},'),
    },
    "nccl.txt": {
        "no result": swapped(r"(?s) +67108864 +16777216.*", ""),
        "stops early": before("   268435456 "),
        "shortened": before("   268435456 ", "...\n"),
        "no footer": before("# Out of"),
        "no table": swapped(r"(?m)^ +\d.*\n", ""),
        "a damaged row": swapped("6391.3", "63g1.3"),
        "wrong values": swapped(r"22\.10( +)0", r"22.10\g<1>7"),
        "out of bounds": swapped(": 0 OK", ": 2 FAILED"),
        "failed": before("   268435456 ", "rack7: Test NCCL failure common.cu:1 'unhandled system error'\n"),
        "settings and a version": between(
            "$ NCCL_ALGO=Ring NCCL_PROTO=LL NCCL_DEBUG=VERSION ./all_reduce_perf\n", "NCCL version 2.21.5\n"
        ),
        "only buses": swapped(r"\[0000:(..):00\]", r"[0x\1]"),
        "another operation": swapped("all_reduce_perf", "sendrecv_perf"),
        "on chosen GPUs": between("$ CUDA_VISIBLE_DEVICES=4,6 ./all_reduce_perf\n"),
    },
    "gpu_burn.txt": {
        "no work": before("20.0%"),
        "stops": before("100.0%"),
        "no verdicts": before("Tested"),
        "called faulty": swapped("GPU 1: OK", "GPU 1: FAULTY"),
        "errors": swapped(r"errors: 0 - 0( +temps: 66)", r"errors: 0 - 9\1"),
        "died": swapped(r"200 \(40200 (.*errors: 0) - 0", r"-1 (0 \1 - 0  (DIED!)"),
        "mixed models": swapped("GPU 1: NVIDIA L40S", "GPU 1: NVIDIA L4"),
        "doubles": swapped("FLOATS", "DOUBLES"),
        "tensor cores": swapped("FLOATS", "FLOATS, using Tensor Cores"),
    },
    "bandwidth_test.txt": {
        "stops under a title": before(" PINNED"),
        "no result line": before(" Device to Device"),
        "a sum": swapped("1 Device", "2 Device"),
        "a damaged rate": swapped("26.2", "26.2.1"),
        "in MB/s": lambda text: re.sub(r"(\d+)\.(\d)", r"\1\g<2>00.0", text.replace("(GB/s)", "(MB/s)")),
        "failed": swapped("PASS", "FAIL"),
    },
    "p2p.txt": {
        "an excerpt": before("Bidirectional"),
        "cut in a matrix": before("51.10"),
    },
    "rocm_bandwidth.txt": {
        "stops under a title": before("D/D"),
        "a far CPU is slow": swapped("20.000", "5.000"),
        "no devices": starting_at("Inter-Device"),
    },
    "transferbench.txt": {"a damaged row": swapped("48.20", "48.2O"), "cut": before("GPU 01")},
    "topo.txt": {"cut": before("GPU1\tSYS")},
    "nvidia-smi-q.txt": {
        "cut": before("GPU Power Readings"),
        "a GPU is missing": swapped(r"(Attached GPUs +): 2", r"\1: 3"),
        "a GPU is lost": swapped("33 C", "GPU is lost"),
        "a reading failed": swapped("33 C", "Unknown Error"),
        "a reading is damaged": swapped("33 C", "3x C"),
    },
    "nvidia-smi-q.xml": {"cut": before("<temperature>")},
    "nvidia-smi.txt": {
        "ERR!": swapped("N/A   34C", "ERR!  34C"),
        "cut": before("N/A   34C"),
        "a lost GPU": between("Unable to determine the device handle for GPU 0000:C1:00.0: Unknown Error\n"),
    },
    "nvidia-smi-list.txt": {"a slice": between(last="  MIG 1g.10gb     Device  0: (UUID: MIG-aaaa)\n")},
    "nvidia-smi-dmon.txt": {"a damaged row": swapped(" 320 ", " 3z0 "), "another column": swapped(" enc ", " xid ")},
    "dcgmi-dmon.txt": {
        f"the column {name}": swapped(r"(?s)EDVTL(.*)0\n", rf"{name}\g<1>5\n")
        for name in ("EDVL2", "NLCRC", "GPURECOV", "FMFRC")
    },
    "dcgm-exporter.txt": {
        "cut": before('DCGM_FI_DEV_POWER_USAGE{gpu="1"'),
        "damaged": swapped("} 41", "} 4x"),
        "with times": lambda text: "".join(re.sub(r"(?m)(\} \S+)$", rf"\1 {ms}", text) for ms in (1000000, 1030000)),
        "counted Xids": between(last='DCGM_EXP_XID_ERRORS_COUNT{gpu="1",xid="31"} 3\n'),
    },
    "amd-smi-metric.txt": {
        "throttled": lambda text: re.sub(".*VIOLATION.*\n", "", text.replace("STATUS: N/A", "STATUS: THROTTLED")),
        "a hot hotspot": swapped(r"EDGE: N/A(\s+)HOTSPOT: 71", r"EDGE: 60 C\1HOTSPOT: 110"),
        "only a hotspot": swapped("HOTSPOT: 71", "HOTSPOT: 90"),
        "damaged": swapped("702 W", "7O2 W"),
    },
    "amd-smi-metric.json": {"cut": before('"throttle"')},
    "amd-smi-monitor.txt": {"a short row": swapped("132 MHz", "")},
    "amd-smi.txt": {"cut": before("|   1")},
    "rocm-smi.txt": {"a damaged row": swapped("130.0W", "1z0")},
    "rocm-smi.json": {"cut": before('"system"')},
    "kernel-log.txt": {
        "an unknown command": between(last="$ boardcheck\nboard 0: 12 V\n$ echo $?\n1\n"),
    },
}
CASES = {f"{name}: {what}": (name, edit) for name, edits in EDITS.items() for what, edit in edits.items()}


def told(text):
    Path("in").write_text(text)
    try:
        assessment = gpuproof.analyze("in")
    except gpuproof.InputError as refusal:
        return [f"refused: {refusal}"]
    held = [line for line in record_lines(assessment.record) if not line.startswith(("omissions:", "runs:"))]
    return [*held, *judgement_lines(assessment)]


def without_places(lines):
    return [re.sub(r"origin=\S+ ", "", line) for line in lines]


@pytest.mark.parametrize(("name", "edit"), CASES.values(), ids=CASES)
def test_edited_samples(approved, monkeypatch, tmp_path, name, edit):
    monkeypatch.chdir(tmp_path)
    text = (SAMPLES / name).read_text()
    lines = news(without_places(told(edit(text))), without_places(told(text)))
    approved(line for line in lines if not line.startswith(("sound:", "unjudged:", "telemetry:")))


NARROW = "16GT/s, Width x8 (downgraded)"
EXCERPTS = {
    "a GPU lost lanes": lspci.TOP + lspci.gpu("12") + lspci.gpu("13", NARROW),
    "a narrow GPU alone": lspci.gpu("12", NARROW),
    "a narrow slot": lspci.bridge("00:01.0", "Root", "12", "12", *["16GT/s, Width x8"] * 2) + lspci.gpu("12", NARROW),
    "an older generation": lspci.gpu("12", "8GT/s (downgraded), Width x16"),
    "an idle desktop": lspci.gpu("12", "2.5GT/s (downgraded), Width x8 (downgraded)", name=lspci.DESKTOP_GPU),
    "only a state": f"12:00.0 {lspci.SERVER_GPU}\n\t\tLnkSta:\tSpeed {NARROW}\n",
    "a narrow uplink": lspci.switch(uplink="16GT/s, Width x4"),
    "ACS on a switch": lspci.switch(downstream=lspci.ACS),
    "ACS somewhere": "$ lspci -vvv | grep ACSCtl\n" + lspci.ACS,
    "errors on the way": lspci.switch(root=lspci.errors("CmpltTO+ TLP+")),
    "someone's narrow link": "$ lspci -vv | grep Lnk\n" + lspci.link() + lspci.link(NARROW),
    "someone's errors": "$ lspci -vv | grep UESta\n" + lspci.errors("CmpltTO+") * 2,
    "not root": f"12:00.0 {lspci.SERVER_GPU}\n\tCapabilities: <access denied>\n",
    "a plain list": f"$ lspci -d 10de:\n12:00.0 {lspci.SERVER_GPU}\n13:00.0 {lspci.SERVER_GPU.replace('a1', 'ff')}\n",
    "a lost NVSwitch": "83:00.0 Bridge: NVIDIA Corporation Device 22a3 (rev ff)\n",
    "a laptop": "01:00.0 3D controller: NVIDIA Corporation GP107M [GeForce GTX 1050 Mobile] (rev ff)\n",
    "an inactive NVLink": nvlink.SOUND + nvlink.gpu(1, [nvlink.UP] * 11 + [nvlink.DOWN]),
    "a slow NVLink": nvlink.gpu(1, [nvlink.UP] * 11 + ["18 GB/s"]),
    "a cut list of NVLinks": nvlink.SOUND + nvlink.gpu(1, [nvlink.UP, nvlink.DOWN]),
    "no NVLink is up": nvlink.gpu(1) + nvlink.NONE_UP,
    "an NVLink of no GPU": "\t Link 3: <inactive>\n",
    "NVLink errors of unknown age": nvlink.counters(0, "CRC Errors: 3"),
    "NVLink errors grow": nvlink.counters(0, "CRC Errors: 3") + nvlink.counters(0, "CRC Errors: 5"),
    "DCGM's own error": dcgm.failing(dcgm.INTERNAL),
    "DCGM passes, and warns": dcgm.table(("GPU Memory", "Pass - All"), ("Warning", "Couldn't allocate 75% of memory")),
    "DCGM skips, and says why": dcgm.table(("GPU Memory", "Skip - All"), ("Warning", "ECC is off")),
    "DCGM gives no reason": dcgm.table(("GPU Memory", "Pass - GPUs: 0, 1"), ("", "Fail - GPU: 2")),
    "DCGM meets a program's Xid": dcgm.failing("Detected XID 13 for GPU 2"),
    "DCGM meets an SXid": dcgm.failing("Detected fatal NvSwitch SXID 20034"),
    "DCGM is cut": dcgm.table(("GPU Memory", "Pass - All")).removesuffix(dcgm.BORDER),
    "DCGM names no GPU": dcgm.BORDER + dcgm.row("Diagnostic", "Result") + dcgm.row("PCIe", "Pass - All") + dcgm.BORDER,
    "rocm-smi has words for a figure": '\n{"card0": {"Temperature (Sensor edge) (C)": "warm", "GPU use (%)": "9"}}\n',
    "DCGM can't start": '{"DCGM GPU Diagnostic": {"runtime_error": "Couldn\'t open the plugin directory"}}',
    "Fabric Manager is quiet": f"{manager.STARTED}\n",
    "Fabric Manager started again": f"{manager.MISMATCH}\n{manager.STARTED}\n",
    "Fabric Manager has nothing to do": f"{manager.NO_SWITCH}\n",
    "Fabric Manager is off": f"{manager.STATUS}inactive (dead)\n",
    "Fabric Manager has failed": f"{manager.STATUS}failed (Result: signal)\n",
    "Fabric Manager's version": f"{manager.MISMATCH}\n{manager.FAILED}\n",
    "a mismatch before a boot": kernel.dmesg([kernel.MISMATCH, kernel.BOOT]),
    "a few corrected errors": kernel.dmesg([kernel.CORRECTED, kernel.EDAC.format("2 CE")]),
    "a few corrected errors on a GPU": kernel.dmesg([kernel.AMD + "3 new correctable hardware errors detected"]),
    "a disk is pulled": kernel.dmesg([kernel.DISK, kernel.BRIDGE, kernel.SLOT + "Down"]),
    "half the lanes at boot": kernel.dmesg([kernel.GPU, kernel.LIMITED.format("16.0", 8)]),
    "an Xid that only its clean-up shows": XID.replace(
        "79, GPU has fallen off the bus.", "45, caused by previous Xid 48"
    ),
    "a lost GPU can't start": XID + "[ 950.0] NVRM: GPU 0000:1a:00.0: RmInitAdapter failed!\n",
}


@pytest.mark.parametrize("text", EXCERPTS.values(), ids=EXCERPTS)
def test_excerpts(approved, monkeypatch, tmp_path, text):
    monkeypatch.chdir(tmp_path)
    usual = ("sources:", "sound:", "unjudged:", "gap: The input shows no GPU at work")
    approved(line for line in told(text) if not line.startswith(usual) and "against the data sheet" not in line)
