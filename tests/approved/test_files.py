"""All that is read from each format, and all that is said of it."""

import shlex
from pathlib import Path

import pytest
from approved.lines import brief, diagnosis_lines, judgement_lines, record_lines
from cases.test_made_up_cases import CASES
from readers import test_job_logs as logs

import gpuproof

TESTS = Path(__file__).parents[1]
SAMPLES = TESTS / "readers/samples"
ANALYSED_CASES = {
    case["case"]: shlex.split(case["commands"][0])[1:]
    for case in CASES
    if len(case["commands"]) == 1 and case["commands"][0].startswith("analyze")
}


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_samples(approved, monkeypatch, name):
    monkeypatch.chdir(SAMPLES)
    assessment = gpuproof.analyze(name)
    approved(line.replace(f"{name}:", ":") for line in [*record_lines(assessment.record), *judgement_lines(assessment)])


@pytest.mark.parametrize("case", ANALYSED_CASES)
def test_cases(approved, monkeypatch, case):
    monkeypatch.chdir(TESTS / "cases/inputs" / case)
    words, files, options = iter(ANALYSED_CASES[case]), [], {}
    for word in words:
        if word.startswith("--"):
            options[word.removeprefix("--")] = next(words)
        else:
            files.append(word)
    try:
        approved(judgement_lines(gpuproof.analyze(*files, **options)))
    except gpuproof.InputError as refusal:
        approved([f"refused: {refusal}"])


@pytest.mark.parametrize(
    "name",
    [
        *("crash", "host-copy-sweep.csv", "pcie-8gpu-precheck.json", "t4-training-telemetry.csv"),
        *("records/h100-check.json", "records/h200-check.json"),
    ],
)
def test_examples(approved, monkeypatch, examples, name):
    monkeypatch.chdir(examples)
    assessment = gpuproof.analyze(name)
    diagnosis = assessment.diagnosis
    approved([*judgement_lines(assessment), *diagnosis_lines(diagnosis), *map(brief, diagnosis.summaries)])


def ended(how):
    return f"E0302 10:12:00.000000 7 torch/distributed/elastic/multiprocessing/api.py:869] {how}\n"


KEY_ERROR = "[rank3]: KeyError: 'label'\n"
JOB_LOGS = {name: text for name, (text, _) in logs.HANGS.items()} | {
    "only a watchdog is stuck": logs.STUCK.format(6),
    "a rank fails, and the others wait": KEY_ERROR + logs.timed_out(range(3)),
    "a rank fails after its time-out": logs.timed_out(range(4)) + KEY_ERROR,
    "many scattered ranks wait": logs.timed_out(range(0, 20, 2)),
    "two ranks never entered": logs.timed_out([0, 1], group=0) + logs.told_to_dump([2, 3], 411),
    "one never entered, and one names its group": logs.timed_out([0], group=0)
    + logs.timed_out([1, 2])
    + logs.told_to_dump([3], 400),
    "one is far behind, and one names its group": logs.timed_out([0], group=0)
    + logs.timed_out([1, 2])
    + logs.timed_out([3], sequence=100),
    "two ranks are killed": logs.summary(3, -9) + logs.summary(4, -9),
    "one is killed, and one raises": logs.summary(1, -9) + KEY_ERROR,
    "a segmentation fault": logs.summary(3, -11),
    "an exit code": logs.summary(3, 1),
    "a signal without a name": logs.summary(3, -31),
    "a summary that is cut": "torch.distributed.elastic\nRoot Cause (first observed failure):\n[0]:\n",
    "torchrun's line": ended("failed (exitcode: -7) local_rank: 2 (pid: 77) of binary: python"),
    "spawn's line": "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGKILL\n",
    "the launcher is stopped": ended("SignalException: Process 77 got signal: 15"),
    "Slurm's OOM killer": logs.nccl(logs.IB) + "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.\n",
    "a mismatch": "[rank1]: RuntimeError: Detected mismatch between collectives on ranks. Rank 1 is running\n",
    "a lost peer": "[rank1]: RuntimeError: Connection closed by peer [192.0.2.2]:5\n",
    "a launch failure": "[rank3]: RuntimeError: CUDA error: unspecified launch failure\n",
    "retries run out": logs.STATUS.format("status=12") + logs.STATUS.format("status=5"),
    "retries run out on two hosts": logs.STATUS.format("status=12") + "n2" + logs.STATUS.format("status=12")[2:],
    "retries run out on three hosts": "".join(f"n{n}" + logs.STATUS.format("status=12")[2:] for n in range(3)),
    "transfers are flushed": logs.STATUS.format("status=5"),
    "transfers to a dead rank": KEY_ERROR + logs.STATUS.format("status=12"),
    "sockets between hosts": logs.nccl(logs.SOCKET) + logs.joined([0], 16),
    "no GPUDirect": logs.nccl(logs.IB, logs.CHANNEL + "IB/1"),
    "an ECC error is repeated without its tag": logs.joined([1], 2) + f"[rank1]: {logs.ECC}\n" * 2 + f"{logs.ECC}\n",
    "a corrupt infoROM": "Mar  2 10:00:00 n3 sh[4]: WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n" * 2,
    "no devices": "No devices were found\n",
}


@pytest.mark.parametrize("name", JOB_LOGS)
def test_job_logs(approved, monkeypatch, tmp_path, name):
    monkeypatch.chdir(tmp_path)
    Path("job.log").write_text(JOB_LOGS[name])
    approved(judgement_lines(gpuproof.analyze("job.log")))
