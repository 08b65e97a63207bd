"""What a job's log says went wrong, and who is named for it."""

import random
from pathlib import Path

import pytest

from gpuproof.analysis.assessment import judge
from gpuproof.errors import InputError
from gpuproof.readers import opening, prose_sieve, sieve
from gpuproof.readers.stem_search import StemSearch
from gpuproof.record.redact import redacted

SAMPLES = sorted(path.name for path in (Path(__file__).parent / "samples").glob("*.txt"))
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
STATUS = "n1:1:2 [0] transport/net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 192.0.2.2<39> with {}\n"
STUCK = "[Rank {}] ProcessGroupNCCL's watchdog got stuck for 480 seconds\n"
TIMEOUT, FAILED = "collective-timeout", "job-failed"


def timed_out(ranks, sequence=412, operation="ALLREDUCE", group=None, group_size=None, time="10:10:02"):
    text = ""
    for rank in ranks:
        start, own = f"[rank{rank}]:[E302 {time}.0 ProcessGroupNCCL.cpp:6]", rank % group_size if group_size else rank
        text += (
            f"{start} [Rank {own}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={sequence}, "
            f"OpType={operation}, NumelIn=64, NumelOut=64, Timeout(ms)=600000) ran for 600040 milliseconds.\n"
        )
        if group is not None:
            text += (
                f"{start} [PG ID 1 PG GUID {group}(name) Rank {own}]  failure detected by watchdog at work sequence "
                f"id: {sequence} PG status: last enqueued work: {sequence}, last completed work: {sequence - 1}\n"
            )
    return text


def told_to_dump(ranks, enqueued):
    return "".join(
        f"[rank{rank}]:[E302 10:10:03.0 ProcessGroupNCCL.cpp:7] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a "
        f"dump signal due to a collective timeout from  rank 0. Last enqueued NCCL work: {enqueued}, "
        f"last completed NCCL work: {enqueued}.This is most likely caused by incorrect usages.\n"
        for rank in ranks
    )


def nccl(*messages, host="n1"):
    return "".join(f"{host}:1:2 [0] NCCL INFO {message}\n" for message in messages)


def joined(ranks, size):
    nodes = -(-size // 8)
    return "".join(nccl(f"comm 0x5 rank {r} nRanks {size} nNodes {nodes} MNNVL 0", host=f"n{r // 8}") for r in ranks)


def summary(rank, status, prefix=""):
    lines = ["Root Cause (first observed failure):", "[0]:", "  time      : 2025-03-02_10:12:00", "  host      : n9"]
    lines += [f"  rank      : {rank} (local_rank: 1)", f"  exitcode  : {status} (pid: 7)", "  error_file: <N/A>"]
    return "".join(f"{prefix}{line}\n" for line in lines)


def but(count, *missing):
    return [rank for rank in range(count) if rank not in missing]


@pytest.fixture
def named(read):
    return lambda *texts: {finding.id: finding.parts for finding in judge(read(*texts)).findings}


HANGS = {
    "one is silent": (timed_out(but(8, 5)), [5]),
    "the first is silent": (timed_out([1, 2, 3]), [0]),
    "the last is silent": (joined(range(8), 8) + timed_out(range(7)), [7]),
    "the last may not exist": (timed_out(range(7)), []),
    "one of two": (joined(range(2), 2) + timed_out([0]), [1]),
    "one rank's own file": (joined([0], 2) + timed_out([0]), []),
    "an excerpt": (timed_out([0, 1, 2, 4]), []),
    "several are silent": (timed_out(but(8, 3, 6)), []),
    "a host is silent": (joined(range(16), 16) + timed_out(range(8)), range(8, 16)),
    "one host's own file": (joined(range(8), 16) + timed_out(range(8)), []),
    "one host's file is missing": (joined(range(8, 512), 512) + timed_out(range(8, 512)), []),
    "all alike": (joined(range(8), 8) + timed_out(range(8)), []),
    "one never entered": (timed_out([0, 1], group=0) + told_to_dump([2], 411), [2]),
    "one entered, and was told": (timed_out([0, 1, 3], group=0) + told_to_dump([2], 412), []),
    "one never started": (timed_out([0], 1, group=0) + told_to_dump([1], -1), [1]),
    "another group's count": (timed_out([4, 5], group=3, group_size=2) + told_to_dump(range(4), 9), []),
    "one is in an earlier collective": (timed_out(but(8, 2)) + timed_out([2], 411), [2]),
    "one is ahead": (timed_out(but(8, 2)) + timed_out([2], 413), []),
    "two groups": (timed_out(range(4), 90, group=1) + timed_out([4, 5], 89, group=2, group_size=2), []),
    "sends are counted apart": (timed_out(range(3), operation="SEND") + timed_out([3], 411, "RECV"), []),
    "different collectives": (timed_out(but(8, 2)) + timed_out([2], operation="BROADCAST"), []),
    "a restart": (timed_out(but(8, 5)) + timed_out(but(8, 1), 90, time="14:00:00"), [5]),
    "a stuck watchdog": (timed_out([0, 1]) + STUCK.format(6), [6]),
    "several stuck watchdogs": (timed_out([0]) + STUCK.format(6) + STUCK.format(7), []),
    "the launcher blames a waiter": (timed_out(but(8, 5)) + summary(1, -6), [5]),
    "only told": (told_to_dump([2], 411) + summary(2, -6), []),
    "PyTorch 1.13": (
        "".join(
            f"[E ProcessGroupNCCL.cpp:821] [Rank {rank}] Watchdog caught collective operation timeout: "
            "WorkNCCL(OpType=ALLREDUCE, Timeout(ms)=1800000) ran for 1800123 milliseconds before timing out.\n"
            for rank in but(4, 2)
        ),
        [2],
    ),
}


@pytest.mark.parametrize(("text", "late"), HANGS.values(), ids=HANGS)
def test_only_a_rank_that_is_silent_or_behind_is_named(named, text, late):
    assert named(text) == {TIMEOUT: [f"rank{rank}" for rank in late]}


@pytest.mark.parametrize(
    "prefix", ["3: ", "\x1b[36m(Worker pid=1, ip=10.0.0.2)\x1b[0m ", "svc-1  | ", "node7: ", " 5%|#  | 5/99 [00:01]"]
)
def test_prefixes_are_harmless(named, prefix):
    text = "".join(prefix + line for line in timed_out(but(8, 5), group=0).splitlines(keepends=True))
    assert named(text) == {TIMEOUT: ["rank5"]}


@pytest.mark.parametrize(
    ("prefix", "host"),
    [("node7: ", "node7"), ("(A pid=1, ip=10.0.0.2) ", "10.0.0.2"), ("Mar  2 10:00:00 n3 python[4]: ", "n3")],
)
def test_a_prefix_gives_the_host(read, prefix, host):
    (event,) = read(f"node1: [rank0]: KeyError: 'a'\n{prefix}[rank9]: {ECC}\n").events
    assert (event.rank, event.host, event.gpu) == (9, host, None)


def test_the_files_of_one_job_combine(read):
    judgement = judge(read(*(joined([rank], 16) + timed_out([rank] * (rank != 13)) for rank in range(16))))
    (happening,) = judgement.ledger.happenings
    assert (judgement.verdict, judgement.findings[0].parts) == ("warn", ["rank13"])
    assert (happening.clause, happening.waited_s) == ("the other 15 ranks timed out waiting for rank 13 on n1", 600)


def test_different_collectives_are_the_program_s_fault(read):
    (finding,) = judge(read(HANGS["different collectives"][0])).findings
    assert "rank 2 was in collective 412, BROADCAST" in finding.evidence


def test_the_rank_that_failed_is_the_one_that_was_waited_for(read, sample):
    judgement = judge(read(sample("job-log.txt")))
    found = [(each.id, each.gpus, each.parts) for each in judgement.findings]
    assert (judgement.verdict, found) == ("fail", [("memory-error", [], ["rank2"]), (TIMEOUT, [], ["rank2"])])
    assert "rank 2 on rack8" in judgement.findings[1].summary


def test_redaction_hides_hosts_and_keeps_the_findings(read, sample):
    record = redacted(read(sample("job-log.txt") + STATUS.format("status=12")))
    assert not any(name in record.model_dump_json() for name in ("rack7", "rack8", "192.0.2.2"))
    assert {each.id for each in judge(record).findings} == {"memory-error", TIMEOUT, "network-error"}


@pytest.mark.parametrize(
    ("text", "verdict", "finding"),
    [
        (ECC, "fail", "memory-error"),
        ("  what():  CUDA error: uncorrectable NVLink error detected during the execution", "warn", "link-errors"),
        ("pynvml.NVMLError_GpuIsLost: GPU is lost", "fail", "gpu-lost"),
        ("RuntimeError: cudaGetDeviceCount(): Error 802: system not yet initialized", "warn", "fabric-not-ready"),
        ("n1:1:2 [2] transport/nvls.cc:2 NCCL WARN Cuda failure 1 'invalid argument'", "warn", "fabric-not-ready"),
        ("HW Exception by GPU node-2 (Agent handle: 0x55) reason :GPU Hang", "warn", "hang"),
        ("Failed to initialize NVML: Driver/library version mismatch", "warn", "driver-error"),
        (STATUS.format("error 12, opcode 0") + STATUS.format("status=5"), "warn", "network-error"),
        (STATUS.format("status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0)"), "warn", "network-error"),
        (STATUS.format("status=IBV_WC_WR_FLUSH_ERR(5)"), "incomplete", "network-error"),
        ("n1:1:2 [0] f:4 NCCL WARN NET/OFI Request 0x7f completed with error. RC: 103.", "warn", "network-error"),
        ("n1:1:2 [0] f:4 NCCL WARN NET/IB : mlx5_2:1 Got non-fatal async event: port error(10)", "warn", "port-down"),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "incomplete", FAILED),
        ("[rank1]: torch.AcceleratorError: CUDA error: device-side assert triggered", "incomplete", FAILED),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "incomplete", FAILED),
        ("n1:1:2 [2] transport/nvls.cc:2 NCCL WARN Cuda failure 2 'out of memory'", "incomplete", FAILED),
        ("n1:1:2 [0] f:4 NCCL WARN socketProgress: Connection closed by remote peer n2<5>", "incomplete", FAILED),
        ("[rank3]: KeyError: 'label'", "incomplete", FAILED),
        (summary(3, -9), "incomplete", FAILED),
    ],
)
def test_an_error_after_a_sound_benchmark(read, sample, text, verdict, finding):
    judgement = judge(read(sample("topo.txt") + sample("gpu_burn.txt"), f"{text}\n"))
    assert (judgement.verdict, [(each.id, each.gpus) for each in judgement.findings]) == (verdict, [(finding, [])])


def test_the_launcher_s_summary_gives_the_rank_its_host_and_the_signal(read):
    pairs = zip(summary(11, -9, "1: ").splitlines(), summary(0, -15, "0: ").splitlines(), strict=True)
    (finding,) = judge(read("".join(f"{one}\n{other}\n" for one, other in pairs))).findings
    assert (finding.summary, finding.parts) == ("Rank 11 on n9 was killed.", ["rank11"])
    assert "SIGKILL" in finding.evidence


def test_an_error_that_a_lost_gpu_also_gives_is_not_laid_to_the_program(read):
    (finding,) = judge(read("[rank3]: RuntimeError: CUDA error: unspecified launch failure\n")).findings
    assert (finding.id, "either the program or the GPU" in finding.summary) == (FAILED, True)


@pytest.mark.parametrize("metric", ["val_error: 3", "TopError: 0.31"])
def test_a_metric_is_no_exception(named, metric):
    assert named(nccl("Using network IB") + f"[rank3]: {metric}\n") == {}


def test_transfers_to_a_rank_that_had_failed_are_no_alarm(read):
    judgement = judge(read("[rank3]: KeyError: 'label'\n" + STATUS.format("status=12")))
    assert (judgement.verdict, {each.severity for each in judgement.findings}) == ("incomplete", {"info"})


SOCKET, IB = "Using network Socket", "Using network IB"
CHANNEL = "Channel 00/0 : 0[0] -> 8[0] [send] via NET/"
UNUSABLE = "transport/net_ib.cc:148 NCCL WARN NET/IB : Unable to open device mlx5_0\n"
DISABLED = "NET/{} : GPU Direct RDMA Disabled for HCA 0 'dev'"


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        (nccl(SOCKET), []),
        (nccl("NET/IB : No device found.") + nccl("NET/IB : No device found.", host="n2"), ["socket-fallback"]),
        (nccl("NET/IB : No device found.", "Using network Libfabric") + joined([0], 16), []),
        (nccl(SOCKET, "comm 0x5 rank 7 nranks 16 cudaDev 7 - Init START"), ["socket-fallback"]),
        (nccl(SOCKET, DISABLED.format("Socket")) + joined([0], 8), []),
        (UNUSABLE + nccl(SOCKET) + joined([0], 8), []),
        (UNUSABLE + nccl(SOCKET), ["socket-fallback"]),
        (nccl(SOCKET) + joined([0], 16), ["socket-fallback"]),
        (nccl(SOCKET) + nccl(SOCKET, host="n2"), ["socket-fallback"]),
        (nccl(CHANNEL + "Socket/0", DISABLED.format("Socket")), ["socket-fallback"]),
        (nccl("NET/Socket : Using [0]eth0", IB, CHANNEL + "IB/1(2)/GDRDMA", CHANNEL + "IB/1"), []),
        (nccl(CHANNEL + "AWS Libfabric/0/GDRDMA"), []),
        (nccl(IB, CHANNEL + "IB/1"), ["no-gpudirect"]),
        (nccl(IB, DISABLED.format("IB")), ["no-gpudirect"]),
        (nccl(IB, DISABLED.format("IB")) + joined([0], 8), []),
        (nccl("NET/Plugin: dlerror: no such file", "Cuda failure 'out of memory'"), []),
    ],
)
def test_a_slow_transport_matters_only_between_hosts(named, text, findings):
    assert list(named(text)) == findings


def test_a_bare_traceback_is_a_failed_job_unless_it_stands_in_another_log(read, named):
    traceback = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\nKeyError: 'a'\n"
    assert (named(traceback), judge(read(traceback)).verdict) == ({FAILED: []}, "incomplete")
    assert named(f"[   12.500000] NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.95.05\n{traceback}") == {}
    with pytest.raises(InputError, match="no known format"):
        read("Traceback (most recent call last):\n")


def test_silence_is_doubted_in_a_log_that_may_be_an_excerpt(read):
    def summary_of(text):
        return judge(read(text)).findings[0].summary

    assert summary_of(timed_out(but(8, 5))).endswith("rank 5, if the log is whole.")
    assert summary_of(joined(range(8), 8) + timed_out(but(8, 5))).endswith("rank 5 on n0.")
    assert "doesn't show which rank" in summary_of(timed_out(range(5)) + "[...]\n" + timed_out([6, 7]))


ROUTINE = (
    "step {n} | loss 0.{n} | val_error 0.{n} | gpu health ok\n",
    "\rEpoch 1: {n}%|███ | {n}/900 [00:12<10:11]",
    "n1:1:2 [0] NCCL INFO AllReduce: opCount {n} comm 0x5 [nranks=8]\n",
    "UserWarning: step {n}: ImportError: no plug-in\n",
)
TOLD = (
    *(text for text, _ in HANGS.values() if len(text) < 10_000),
    *(f"[rank1]: {ECC}\n" * 3, f"\x1b[31m{ECC}\x1b[0m\n", STATUS.format("status=12"), summary(3, -9)),
    *("Traceback (most recent call last):\nImportError: none\n", nccl(SOCKET, CHANNEL + "Socket/0")),
)


@pytest.fixture
def as_very_long(monkeypatch):
    def shrink(block_bytes):
        monkeypatch.setattr(opening, "HEAD_BYTES", 100)
        monkeypatch.setattr(opening, "BLOCK_BYTES", block_bytes)
        monkeypatch.setattr(sieve, "READ_IN_FULL_CHARACTERS", 100)
        monkeypatch.setattr(prose_sieve, "_TOOL_LINES", 100)

    return shrink


def routine(chance, line_count):
    return "".join(chance.choice(ROUTINE).format(n=chance.randrange(999)) for _ in range(line_count)) + "\n"


@pytest.mark.parametrize("seed", range(len(SAMPLES) * 2))
def test_a_very_long_log_gives_the_findings_of_a_short_one(read, sample, as_very_long, seed):
    chance = random.Random(seed)
    parts = [*chance.sample(TOLD, 3), *[sample(SAMPLES[seed // 2])] * (seed % 2)]
    text = "".join(routine(chance, chance.randrange(20, 300)) + part for part in chance.sample(parts, len(parts)))
    short = judge(read(text))
    as_very_long(chance.choice([8000, 20_000]))
    long = judge(read(text))
    assert long.findings == short.findings
    assert (long.verdict, long.record.sources) == (short.verdict, short.record.sources)
    assert long.record.rank_reports == short.record.rank_reports


def test_a_very_long_log_s_routine_lines_and_repeats_are_not_held(read, as_very_long, monkeypatch):
    as_very_long(20_000)
    monkeypatch.setattr(sieve, "MAX_HELD_LINES", 50)
    (event,) = read("step 1\n" * 9000 + f"{ECC}\n" * 500 + routine(random.Random(0), 3000)).events
    assert (event.origin.line, event.count) == (9001, 500)


def test_rows_far_below_their_header_are_held(read, as_very_long):
    text = "A title\n" * 20 + "# gpu    pwr  gtemp\n# Idx      W      C\n" + "    0    250     60\n" * 3000
    as_very_long(4000)
    assert read(text).telemetry[0].samples.sum() == 3000


@pytest.mark.parametrize(("line", "verdict"), [("a step\n", "incomplete"), (nccl("AllReduce"), "pass")])
def test_text_that_was_only_searched_allows_no_pass(read, sample, as_very_long, line, verdict):
    as_very_long(4000)
    assert judge(read(line * 2000 + sample("nccl.txt"))).verdict == verdict


def test_a_stem_is_found_in_any_case_at_any_offset():
    search = StemSearch(["error", "nccl warn "])
    for offset in range(9):
        assert search.offsets_in(b"." * offset + b"ErroR").tolist() == [offset]
        assert search.offsets_in(b"." * offset + b"NCCL WARN NCCL INFO").tolist() == [offset]
