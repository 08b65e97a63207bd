"""What is said of files that can't be read, alone or beside one that can."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest

import gpuproof
from gpuproof.readers import archives, folders, json_limits, opening
from gpuproof.readers.foreign import KNOWN_FORMATS

SAMPLES = Path(__file__).parents[1] / "readers/samples"
SOUND, SMI, JOB = ((SAMPLES / name).read_text() for name in ("nccl.txt", "nvidia-smi-q.txt", "job-log.txt"))
RECORD = '{"format":"gpuproof-record","version":2}\n'
SWEEP = "data_size,direction,time_stats_bandwidth_median\n"


def tar(*members):
    """A member is a name and its text, or None for a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in members:
            info = tarfile.TarInfo(name)
            info.size, info.type = (0, tarfile.SYMTYPE) if text is None else (len(text), tarfile.REGTYPE)
            info.linkname = "elsewhere" if text is None else ""
            archive.addfile(info, io.BytesIO((text or "").encode()))
    return packed.getvalue()


def zip_with(**fields):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a.txt", SOUND)
        archive.writestr("b.txt", SOUND)
        for name, value in fields.items():
            setattr(archive.getinfo("b.txt"), name, value)
    return packed.getvalue()


def precheck(**keys):
    return {"in": json.dumps({"bandwidth_unit": "GB/s"} | keys, indent=1)}


FILES = {
    "nothing": {},
    "an empty file": {"in": ""},
    "prose": {"in": "Hello there\n"},
    "an image": {"in": b"\x89PNG\r\n\x1a\n" + b"\0" * 9},
    "a damaged gzip file": {"in": gzip.compress(SOUND.encode())[:-20]},
    "a report": {"in": '{"verdict": "pass"}'},
    "two records": {"in": RECORD * 2},
    "an empty folder": {"in/.hidden": SOUND},
    "a folder of prose": {"in/a": "Hello\n", "in/b": "there\n"},
    "a folder of folders": {"in/a/x": SOUND, "in/b/x": SOUND},
    "an archive of folders": {"in": tar(("a/x", SOUND), ("b/x", SOUND))},
    "an image beside a run": {"in/a": SOUND, "in/b": b"\x89PNG\r\n\x1a\n" + b"\0" * 9},
    "two machines": {"in/a": SMI, "in/b": SMI.replace("GPU-aaaa", "GPU-bbbb")},
    "two machines in one file": {"in": SMI + SMI.replace("GPU-aaaa", "GPU-bbbb")},
    "two machines beside a job": {"in/a": SMI, "in/b": SMI.replace("GPU-aaaa", "GPU-bbbb"), "in/train.log": JOB},
    "two hosts in one log": {"in": "".join(f"{host}: {line}\n" for host in ("n1", "n2") for line in SMI.splitlines())},
    "a link in an archive": {"in": tar(("a", SOUND), ("b", None))},
    "a name twice": {"in": tar(("a", SOUND), ("a", SOUND))},
    "a name above the archive": {"in": tar(("a", SOUND), ("../b", SOUND))},
    "a cut archive": {"in": tar(("a", SOUND), ("b", SMI))[:3000]},
    "an archive in an archive": {"in": tar(("a", SOUND), ("b", tar(("c", "text")).decode()))},
    "a link in a zip": {"in": zip_with(external_attr=0o120777 << 16)},
    "an encrypted member": {"in": zip_with(flag_bits=1)},
    "an unknown packing": {"in": zip_with(compress_type=99)},
    "too many GPUs": {"in": SOUND.replace("device  1", "device  9999")},
    "deep JSON": {"in": '{"nvbandwidth": {"a": ' + "[" * 64},
    "a sweep without sizes": {"in": SWEEP.replace("data_size", "bytes")},
    "a sweep with a damaged row": {"in": f"{SWEEP}1073741824,h2d,0.04\n1073741824,sideways,0.04\n"},
    "a precheck in other units": precheck(bandwidth_unit="MB/s"),
    "a precheck with a short matrix": precheck(gpus=[0, 1], p2p_read_one_pair_at_a_time=[[None, 50]]),
    "a precheck with a short row": precheck(p2p_read_one_pair_at_a_time=[[None, 50], [50]]),
    "a precheck with a pair of one": precheck(concurrent_pairs={"set": {"1-1": 50}}),
    "a precheck with a pair of three": precheck(concurrent_pairs={"set": {"0-1-2": 50}}),
    "a precheck with a short subset": precheck(host_subsets={"0,1": {"gpu_to_host": [50]}}),
    "a precheck with a short sweep": precheck(buffer_MiB=[1, 2], buffer_sweep={"0-1": [50]}),
    "a precheck with a caveat and another key": precheck(caveat="It was cut.", colour="red"),
    "a log without a header": {"in": "2026/03/14 09:00:00.000, 0, 98, 65\n" * 5},
    "a log with only a header": {"in": "timestamp, index, power.draw [W]\n"},
    "a log with an unknown sensor": {"in": "index, power.draw [W], fan.errors, room\n" + "0, 250, 3, 21\n" * 5},
    "a log with a damaged row": {
        "in": "index, power.draw [W], temperature.gpu\n" + "0, 250, 60\n" * 30 + "0, 2\n0, 250, 60\n"
    },
    "a log with impossible readings": {"in": "index, power.draw [W], temperature.gpu\n0, 250, 60\n0, 250, 6000\n"},
    "a log with no index": {"in": "power.draw [W], temperature.gpu\n" + "250, 60\n" * 5},
    "a log with a lost GPU": {
        "in": "index, power.draw [W], temperature.gpu\n0, 250, 60\n0, [GPU is lost], [GPU is lost]\n"
    },
    "a log with unread times": {"in": "timestamp, index, power.draw [W]\n" + "soon, 0, 250\n" * 5},
}
LIMITS = {
    "files": (folders, "MAX_FILES", 1, {"in/a": SOUND, "in/b": SOUND}),
    "members": (archives, "MAX_MEMBERS", 1, {"in": tar(("a", SOUND), ("b", SOUND))}),
    "a tar's size": (archives, "MAX_UNPACKED_BYTES", len(SOUND), {"in": tar(("a", SOUND), ("b", SOUND))}),
    "a zip's size": (archives, "MAX_UNPACKED_BYTES", len(SOUND), {"in": zip_with()}),
    "values": (json_limits, "MAX_VALUES", 3, precheck(gpus=[0, 1, 2])),
    "a line": (opening, "MAX_LINE_BYTES", 2**20, {"in": "a" * 3 * 2**20}),
    "a record's size": (opening, "MAX_TEXT_BYTES", 2**20, {"in": RECORD + " " * 3 * 2**20}),
    "unpacked text": (opening, "MAX_COPIED_BYTES", 2**20, {"in": gzip.compress((b"a" * 9999 + b"\n") * 400)}),
}


@pytest.fixture
def told(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def analyze(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            omissions = gpuproof.analyze("in").record.omissions
        except gpuproof.InputError as refusal:
            return [f"refused: {refusal}".replace(KNOWN_FORMATS, "FORMATS")]
        weights = {(False, False): "note", (True, True): "gap", (True, False): "unfinished"}
        return [f"{weights[each.blocks_pass, each.leaves_warn]}: {each.origin}: {each.text}" for each in omissions]

    return analyze


@pytest.mark.parametrize("files", FILES.values(), ids=FILES)
def test_unreadable_files(approved, told, files):
    approved(told(files))


@pytest.mark.parametrize(("module", "name", "limit", "files"), LIMITS.values(), ids=LIMITS)
def test_limits_of_reading(approved, told, monkeypatch, module, name, limit, files):
    monkeypatch.setattr(module, name, limit)
    approved(told(files))
