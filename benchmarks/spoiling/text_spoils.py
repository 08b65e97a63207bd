"""Spoils that need only a file's text: a cut, an error after it, or a rerun beside it."""

import random
import re
from collections.abc import Iterator

from spoiling.inputs import CUT, ERROR, GONE, RUN, Input, Spoil

# A command, and what it printed.
_ERRORS = (
    ("./stress --all", "Segmentation fault (core dumped)"),
    ("./stress --all", "Bus error (core dumped)"),
    ("./vendor_diag", "GPU 1 voltage regulator ........ FAIL"),
    ("./fieldiag.sh --level1", "Final Result: FAILED"),
    ("./acceptance.sh", "3 of 12 checks failed"),
    ("./acceptance.sh", "FATAL: board self-test did not complete"),
    ("./memtest", "Mismatch at 0x7f3a00001000: expected 0xaaaaaaaa, got 0xaaaaaaab"),
    ("dcgmi diag -r 3", "| Memory Bandwidth          | Fail - GPU: 0                                  |"),
    ("python train.py", "RuntimeError: CUDA error: unspecified launch failure"),
    ("python train.py", "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=81, OpType=ALLREDUCE)"),
    ("python train.py", "terminate called after throwing an instance of 'std::runtime_error'\nAborted"),
    ("python train.py", "Memory access fault by GPU node-2 on address 0x7f0000. Reason: Unknown."),
    ("srun ./next_test", "srun: error: task 3: Exited with exit code 1"),
    ("ipmitool sel list", "  1f | 03/02/2026 | 10:04:11 | Critical Interrupt #0x05 | Bus Fatal Error | Asserted"),
    ("dmesg | tail -1", "[ 8812.004411] pcieport 0000:17:01.0: AER: Uncorrected (Fatal) error received"),
    ("nvidia-smi -L", "Failed to initialize NVML: Unknown Error"),
)
_LOST_GPUS = (
    ("dmesg | tail -1", "[ 9120.551200] NVRM: Xid (PCI:0000:18:00): 79, pid=0, GPU has fallen off the bus."),
    ("nvidia-smi -L", "Unable to determine the device handle for GPU0000:18:00.0: Unknown Error"),
    ("dmesg | tail -1", "[ 9120.551200] amdgpu 0000:18:00.0: amdgpu: device lost from bus!"),
)
_PROMPTS = ("$ ", "# ", "ops@localhost:~$ ", "[root@localhost ~]# ")
_RATE = re.compile(r"\d+\.\d+")
_MATRIX_ROW = re.compile(r"\s*(?:\d\d?|[CG]PU \d+ +->)(?:\s+(?:\d+\.\d+|N/A))+\s*")
COLLECTIVE_ROW = re.compile(r"\s*\d+\s+\d+\s+[a-z]\w+\s.*\d\.\d.*\s*")
_ANNOUNCEMENT = re.compile(r"Running \w+_memcpy_\w+\.|\s*Transfer Size \(Bytes\)")
_EARLY_BURN_REPORT = re.compile(r"[2-7]\d\.\d%\s+proc'd")
_PERFTEST_ROW = re.compile(r" \d+ +5000 ")
_SWEEP_ROW = re.compile(r".*,[hd]2[hd],")


def _after(text: str, more: str) -> str:
    return f"{text.rstrip()}\n{more}\n"


def appended_errors(healthy: Input, rng: random.Random) -> Iterator[Spoil]:
    bare, prompted, apart = rng.sample(_ERRORS, 3)
    yield Spoil(ERROR, f"followed by {bare[1]!r}", healthy.with_text(_after(healthy.text, bare[1])))
    session = f"{rng.choice(_PROMPTS)}{prompted[0]}\n{prompted[1]}"
    yield Spoil(ERROR, f"followed by {session!r}", healthy.with_text(_after(healthy.text, session)))
    yield Spoil(ERROR, f"beside a file with {apart[1]!r}", healthy.with_file("errors.txt", f"{apart[1]}\n"))
    command, output = rng.choice(_LOST_GPUS)
    lost = rng.choice([output, f"{rng.choice(_PROMPTS)}{command}\n{output}"])
    yield Spoil(GONE, f"followed by {lost!r}", healthy.with_text(_after(healthy.text, lost)))


def reruns(healthy: Input, spoiled_text: str, change: str, rng: random.Random) -> Iterator[Spoil]:
    """The spoiled run comes before or after the good one."""
    texts = [healthy.text, spoiled_text]
    order = "second"
    if rng.random() < 0.5:
        texts, order = texts[::-1], "first"
    two_files = healthy.with_text(texts[0]).with_file("rerun.txt", texts[1])
    yield Spoil(RUN, f"in the {order} of two files, {change}", two_files)
    if not _is_document(healthy.text):
        yield Spoil(RUN, f"in the {order} of a file's two runs, {change}", healthy.with_text(_after(*texts)))


def bandwidth_matrices(lines: list[str]) -> list[list[int]]:
    """The numbers of each matrix's lines of figures. Latencies and the like are left out."""
    matrices: list[list[int]] = []
    rows = None
    for number, line in enumerate(lines):
        if re.search(r"(?i)latency|distance|access|weight", line):
            rows = None
        elif re.search(r"(?i)bandwidth.*GB/s", line):
            rows = []
            matrices.append(rows)
        elif rows is not None and _MATRIX_ROW.fullmatch(line) and _RATE.search(line):
            rows.append(number)
    return [rows for rows in matrices if rows]


def cuts(healthy: Input, rng: random.Random) -> Iterator[Spoil]:
    """Only where what remains shows that more was due. A log that ends early is just a shorter log."""
    text = healthy.text
    if _is_document(text):
        # A loop prints one XML document after another, and Ctrl-C may cut the last of a sound log.
        first_end = text.find("</nvidia_smi_log>") if text.startswith("<") else len(text)
        length = int(first_end * rng.uniform(0.3, 0.95))
        yield Spoil(CUT, f"cut after {length} characters", healthy.with_text(text[:length]))
        return
    lines = text.splitlines(keepends=True)
    for place, numbers in _places_to_cut(lines).items():
        if numbers:
            number = rng.choice(numbers)
            yield Spoil(CUT, f"cut {place}, after line {number + 1}", healthy.with_text("".join(lines[: number + 1])))
    if sweep_rows := _matching(_SWEEP_ROW, lines):
        number = rng.choice(sweep_rows[len(sweep_rows) // 2 :])
        yield Spoil(
            CUT, f"cut inside line {number + 1}", healthy.with_text("".join(lines[:number]) + lines[number][:30])
        )


def _places_to_cut(lines: list[str]) -> dict[str, list[int]]:
    inside_matrices = []
    for rows in bandwidth_matrices(lines):
        inside_matrices += rows[:-1]
    inside_collectives = []
    if any("maxBytes" in line for line in lines):
        rows = _matching(COLLECTIVE_ROW, lines)
        inside_collectives = [number for number in rows[len(rows) // 2 :] if number + 1 in rows]
    gpu_headings = _matching(re.compile(r"GPU 0000"), lines)
    attached = re.search(r"Attached GPUs\s*: (\d+)", "".join(lines[:20]))
    return {
        "inside a matrix": inside_matrices,
        "before the largest size": inside_collectives,
        "between a test's heading and its result": _matching(_ANNOUNCEMENT, lines)[2:],
        "before perftest's largest size": _matching(_PERFTEST_ROW, lines)[:-1],
        "in the middle of the burn": _matching(_EARLY_BURN_REPORT, lines),
        "before the last attached GPU": gpu_headings[1 : int(attached[1])] if attached else [],
    }


def _matching(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [number for number, line in enumerate(lines) if pattern.match(line)]


def _is_document(text: str) -> bool:
    """JSON or XML."""
    return text.startswith(("{", "<?xml"))
