"""Every format that is read, besides gpuproof's own records."""

from importlib import import_module

from gpuproof.readers import amd, diagnostics, jobs, kernel, network
from gpuproof.readers.reader import Document, Format, Reader
from gpuproof.readers.telemetry.table import QUERY_NAMES

_LOG = "telemetry.csv_log"
# Patterns take a while to compile, so a module is imported only for a file that has one of its phrases.
# In a long kernel log, only the lines that have one are shown to the other readers.
_REGISTRY: tuple[Format, ...] = (
    (
        "nvbandwidth",
        "tools.nvbandwidth.text",
        (
            "nvbandwidth version:",
            "gpu(column)",
            "_memcpy_",
            "_to_one_",
            "device_local_copy",
            "_latency_sm",
            "checking the pattern",
        ),
    ),
    ("nvbandwidth JSON", "tools.nvbandwidth.json", ('"nvbandwidth"',)),
    (
        "p2pBandwidthLatencyTest",
        "tools.p2p_test",
        ("gpu bandwidth latency test", "directional p2p=", "p2p connectivity matrix", "p2p=enabled latency", "d\\d "),
    ),
    ("bandwidthTest", "tools.bandwidth_test", ("[cuda bandwidth test]", "transfer size (bytes)", "bandwidthtest-")),
    (
        "nccl-tests",
        "tools.nccl.text",
        ("nthread ", "busbw", "avg bus bandwidth", "test starting", "nccl failure", " float ", " half ", "bfloat16"),
    ),
    (
        "gpu-burn",
        "tools.gpu_burn.text",
        ("proc'd:", "proc\u2019d:", "burning for ", "init a gpu test", "of it), using", " gpus:\n", ": faulty"),
    ),
    ("nvidia-smi topo", "tools.topology", ("gpu0",)),
    (
        "rocm-bandwidth-test",
        "tools.rocm_bandwidth",
        ("rocmbandwidthtest", "bandwidth gb/s", "directional benchmark result", "data path validation"),
    ),
    ("TransferBench", "tools.transferbench", ("transferbench v", "\\dst", "\\exe+dst", "executor: ")),
    ("nvidia-smi CSV log", _LOG, ("",)),
    ("nvidia-smi", "status.smi_table", ("|",)),
    ("nvidia-smi -L", "status.smi_list", ("gpu ", ", 0000", ",0000")),
    (
        "nvidia-smi -q",
        "status.smi_text",
        (
            *(":", "=nvsmi log=", "gpu", "uncorrectable", "pending", "remapping", "threshold", "slowdown"),
            *("unrepairable", "health", "fabric"),
        ),
    ),
    ("nvidia-smi -q -x", "status.smi_xml", ("<nvidia_smi_log",)),
    ("nvidia-smi dmon", "status.smi_dmon", ("gpu",)),
    ("dcgmi dmon", "status.dcgmi_dmon", ("entity", "gpu")),
    ("dcgm-exporter metrics", "status.dcgm_exporter", ("dcgm_",)),
    *kernel.FORMATS,
    *jobs.FORMATS,
    *diagnostics.FORMATS,
    *amd.FORMATS,
    *network.FORMATS,
    ("precheck JSON", "precheck", ("{",)),
    ("copy sweep CSV", "sweep", ("median",)),
)
FORMATS = tuple(name for name, _, _ in _REGISTRY)


def readers_of(document: Document) -> list[Reader]:
    """Those that have a part of the document to read. Only a log can be read from its start alone."""
    readers = []
    for _, module, phrases in _REGISTRY:
        if (document.whole or module == _LOG) and any(map(document.mentions, phrases)):
            reader = _reader_in(module)
            if reader.recognises(document):
                readers.append(reader)
    return readers


def phrases_of_others(reader: Reader) -> tuple[list[str], list[str]]:
    """Those without which no other reader recognises a line, and those that the others heed in any line."""
    signs, failures = list(QUERY_NAMES), set[str]()
    for _, module, phrases in _REGISTRY:
        if module != _LOG and (other := _reader_in(module)) is not reader:
            # Every line of a log has a colon.
            signs += [phrase.removesuffix("\n") for phrase in phrases if phrase != ":"]
            failures.update(other.failures)
    return signs, sorted(failures)


def _reader_in(module: str) -> Reader:
    reader: Reader = import_module(f"gpuproof.readers.{module}").READER
    return reader
