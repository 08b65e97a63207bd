import csv
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import pytest
from standin.run import StandIn
from telemetry.logs import finding, findings, mentions

import gpuproof
from gpuproof.api import watch as watch_api
from gpuproof.api.nodes import open_sensors
from gpuproof.errors import UnavailableError
from gpuproof.report.headline import headline_of

WATCH = [sys.executable, "-m", "gpuproof", "watch"]
FAST = ["--simulate", "t4-2gpu", "--interval", "20ms", "-o", "log.csv"]
COUNTS_SIGNALS = """
import signal, sys
caught = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, frame: (caught.append(number), print("caught", flush=True)))
print("ready", flush=True)
sys.stdin.readline()
sys.exit(10 + len(caught))
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(path):
    with Path(path).open(newline="") as stream:
        return list(csv.DictReader(stream))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def started(*arguments, program=WATCH, **options):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([*program, *arguments], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def use_sensors(monkeypatch, before_reading):
    """The simulated sensors, with a call before each round."""
    sensors = open_sensors("t4-2gpu")
    read = sensors.read_sensors
    monkeypatch.setattr(sensors, "read_sensors", lambda gpus: (before_reading(), read(gpus))[1])
    monkeypatch.setattr(watch_api, "open_sensors", lambda simulate: sensors)


def test_the_log_is_plain_csv_that_reads_back_as_simulated(cli, examples):
    watched = cli("watch", *FAST, "--duration", "200ms", "--json")
    reference = (examples / "t4-training-telemetry.csv").read_text().splitlines()[2].split(",")
    assert list(rows_of("log.csv")[0])[:11] == [*reference, "name", "uuid"]
    again = cli("analyze", "log.csv", "--json").json
    assert again["simulated"]
    assert [again[key] for key in ("verdict", "findings", "telemetry")] == [
        watched.json[key] for key in ("verdict", "findings", "telemetry")
    ]


@pytest.mark.parametrize(("kind", "found"), [("poor-cooling", "thermal-throttle"), ("falls-off-bus", "gpu-lost")])
def test_faults_show_under_watch(kind, found):
    Path("node.toml").write_text(f'gpu = "Tesla T4"\ngpus = 2\n[[fault]]\nkind = "{kind}"\ngpus = [1]\n')
    with gpuproof.watch(simulate="node.toml", interval_s=0.02) as recording:
        wait_until(lambda: len(rows_of(recording.path)) > 10)
    assert findings(recording.assessment)[found] == [1]


def test_slow_readings_dont_shift_the_schedule(monkeypatch):
    from gpuproof.probes import watch as recorder

    now_s, taken_s = [0.0], []

    class Queue:
        def put(self, request):
            pass

        def get(self, timeout):
            if timeout is None:
                return
            now_s[0] += timeout
            raise recorder.Empty

    def read_slowly():
        taken_s.append(now_s[0])
        now_s[0] += 2.3 if len(taken_s) == 3 else 0.3

    monkeypatch.setattr(recorder, "monotonic", lambda: now_s[0])
    monkeypatch.setattr(recorder, "SimpleQueue", Queue)
    use_sensors(monkeypatch, read_slowly)
    with gpuproof.watch(duration_s=7.5) as recording:
        recording.wait()
    assert taken_s == pytest.approx([0, 1, 2, 5, 6, 7, 7.5])


def test_marks_name_the_phases_and_survive_in_the_log():
    names = ["load", '=train, "fast"']
    with gpuproof.watch("log.csv", simulate="t4-2gpu", interval_s=60) as recording:
        for count, name in enumerate(names, start=2):
            time.sleep(0.01)
            recording.mark(name)
            wait_until(lambda count=count: len(rows_of("log.csv")) == 2 * count)
        time.sleep(0.01)
    assert rows_of("log.csv")[-1]["phase"].startswith("'=")
    for assessment in (recording.assessment, gpuproof.analyze("log.csv")):
        assert [phase.name for phase in assessment.diagnosis.phases] == ["start-up", *names]


def test_redaction_covers_the_log():
    with gpuproof.watch("log.csv", simulate="t4-2gpu", redact=True, gpus=[1]) as recording:
        recording.run(["true", "secret"])
    assert {row["index"] for row in rows_of("log.csv")} == {"1"}
    assert "GPU-" not in Path("log.csv").read_text()
    assert "secret" not in recording.assessment.record.model_dump_json()


def test_a_failing_recorder_leaves_the_block_alone_and_never_passes(monkeypatch):
    rounds = iter(range(5))
    use_sensors(monkeypatch, lambda: next(rounds))
    with gpuproof.watch(interval_s=0.01) as recording:
        assert recording.wait(60)
    assert (recording.assessment.verdict, recording.assessment.diagnosis.summaries[0].samples) == ("incomplete", 5)
    assert mentions(recording.assessment, "The recording stopped early")


def test_a_hung_driver_holds_up_nothing(monkeypatch):
    reader, writer = os.pipe()
    monkeypatch.setattr(watch_api, "DRIVER_WAIT_S", 0.05)
    use_sensors(monkeypatch, lambda: os.read(reader, 1))
    with gpuproof.watch() as recording:
        pass
    os.close(writer)
    assert mentions(recording.assessment, "The driver gave no answer")


def test_the_blocks_own_error_passes_through():
    with pytest.raises(ZeroDivisionError), gpuproof.watch(simulate="t4-2gpu") as recording:
        raise ZeroDivisionError
    assert recording.assessment.simulated


def test_without_a_driver_a_job_still_runs_and_watching_alone_exits_3(cli, monkeypatch):
    def no_driver(simulate):
        raise UnavailableError("No driver.")

    monkeypatch.setattr(watch_api, "open_sensors", no_driver)
    around = cli("watch", "--", "sh", "-c", "exit 7")
    assert (around.status, "being recorded. No driver." in around.err) == (7, True)
    alone = cli("watch", "--json")
    assert (alone.status, alone.json["verdict"]) == (3, "incomplete")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--", "sh", "-c", "exit 130"], 130),
        (["--", "no-such-command"], 127),
        (["--", "./old.csv"], 126),
        (["-o", "/dev/full", "--", "sh", "-c", "exit 5"], 5),
        (["-o", "log.csv", "--", "rm", "log.csv"], 0),
        (["-o", "/dev/null", "--duration", "30ms", "--interval", "10ms"], 0),
        (["-o", "old.csv", "--", "touch", "ran"], 2),
        (["--gpus", "5", "--", "touch", "ran"], 2),
        (["--interval", "1ms", "--", "touch", "ran"], 2),
    ],
)
def test_exit_status(cli, arguments, status):
    Path("old.csv").write_text("precious")
    assert cli("watch", "--simulate", "t4-2gpu", *arguments).status == status
    assert (Path("old.csv").read_text(), Path("ran").exists()) == ("precious", False)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGPIPE])
def test_it_reports_and_then_dies_by_the_signal_that_ended_the_job(number):
    with started(*FAST, "--json", "--", "sh", "-c", f"kill -{number} $$") as process:
        err = process.communicate(timeout=60)[1]
    assert process.returncode == -number
    assert json.loads(err)["telemetry"]


def test_ctrl_c_stops_a_shell_loop_around_it():
    job = shlex.join([*WATCH, *FAST, "--force", "--", "sh", "-c", "echo ready; exec cat"])
    loop = ["bash", "-c", f"for run in 1 2; do {job}; done"]
    with started(program=loop) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        process.wait(60)
        out, err = process.communicate()
    assert (process.returncode, out, "Log: log.csv" in err) == (-signal.SIGINT, "", True)


def test_in_python_a_signal_is_only_a_status():
    with gpuproof.watch(simulate="t4-2gpu") as recording:
        assert recording.run(["sh", "-c", "kill -TERM $$"]) == 143
    assert recording.job_signal == signal.SIGTERM


def test_the_job_keeps_its_streams_and_gets_each_signal_once():
    with started(*FAST, "--json", "--", sys.executable, "-c", COUNTS_SIGNALS) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.stdout.readline() == "caught\n"
        # Held still, gpuproof can't send a second copy so soon that the two would count as one.
        process.send_signal(signal.SIGSTOP)
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "caught\n"
        process.send_signal(signal.SIGCONT)
        time.sleep(0.6)
        out, err = process.communicate("go on\n", timeout=60)
    assert (process.returncode, out) == (12, "")
    assert json.loads(err)["telemetry"]


def test_after_kill_9_every_row_is_analysed_and_the_job_lives_on():
    with started(*FAST, "--", "sh", "-c", "echo ready; read line; echo $line") as process:
        process.stdout.readline()
        wait_until(lambda: len(rows_of("log.csv")) > 10)
        process.kill()
        assert process.communicate("alive\n", timeout=60)[0] == "alive\n"
    summaries = gpuproof.analyze("log.csv").diagnosis.summaries
    assert sum(each.samples for each in summaries) == len(rows_of("log.csv"))


def test_alone_on_a_terminal_it_shows_a_table_until_ctrl_c():
    ours, theirs = pty.openpty()
    with started(*FAST, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        shown = b""
        while b"Ctrl-C" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        report = process.communicate(timeout=60)[0]
    os.close(ours)
    os.close(theirs)
    assert all(text in shown for text in (b"SIMULATED", b"Tesla T4", b"power cap"))
    assert "Heat and power" in report


def test_through_nvml(tmp_path):
    stand_in = StandIn(tmp_path / "machine", "t4-2gpu")
    with started(
        "--interval", "50ms", "--duration", "200ms", "-o", "log.csv", "--json", env=stand_in.environment
    ) as run:
        report = json.loads(run.communicate(timeout=60)[0])
    row = rows_of("log.csv")[0]
    assert (row["name"], row["power.limit"], report["simulated"]) == ("Tesla T4", "70", False)
    assert abs(datetime.strptime(row["timestamp"], "%Y/%m/%d %H:%M:%S.%f") - datetime.now()).total_seconds() < 120
    assert stand_in.violations() == []


def with_fault(kind, extra=""):
    Path("node.toml").write_text(f'gpu = "Tesla T4"\ngpus = 2\n{extra}\n[[fault]]\nkind = "{kind}"\ngpus = [1]\n')
    return "node.toml"


@pytest.mark.parametrize(
    ("script", "ending"), [("exit 3", "exited with status 3"), ("kill -9 $$", "was killed by signal 9 (SIGKILL)")]
)
@pytest.mark.parametrize("duration_s", [None, 0.02])
def test_a_failed_job_is_told_now_and_later_and_blames_no_gpu(script, ending, duration_s):
    with gpuproof.watch("log.csv", simulate="t4-2gpu", interval_s=0.01, duration_s=duration_s) as recording:
        recording.wait(60 if duration_s else 0)
        recording.run(["sh", "-c", script])
    for assessment in (recording.assessment, gpuproof.analyze("log.csv")):
        assert (assessment.verdict, findings(assessment)["job-failed"]) == ("warn", [])
        assert headline_of(assessment).startswith(f"The job {ending} at ")
        assert "the driver logged no Xid, and no error counter rose" in finding(assessment, "job-failed").evidence


def test_ctrl_c_is_told_but_is_no_failure():
    with gpuproof.watch(simulate="t4-2gpu") as recording:
        recording.run(["sh", "-c", "exit 130"])
    assert recording.assessment.verdict == "pass"
    assert "The job exited with status 130." in headline_of(recording.assessment)


def test_counters_that_rose_are_told_now_and_later():
    with gpuproof.watch("log.csv", simulate=with_fault("link-errors")) as recording:
        recording.run(["sh", "-c", "sleep 0.05; exit 1"])
    for assessment in (recording.assessment, gpuproof.analyze("log.csv")):
        assert re.search(r"PCIe replays rose by [\d,]+ on GPU 1", finding(assessment, "job-failed").evidence)


def test_what_the_driver_withholds_is_not_called_clean():
    with gpuproof.watch(simulate=with_fault("link-errors", 'missing = ["xids", "counters"]')) as recording:
        recording.run(["false"])
    evidence = finding(recording.assessment, "job-failed").evidence
    assert "Xids couldn't be watched, and error counters couldn't be read" in evidence


def test_a_log_that_broke_off_never_passes_later_and_keeps_the_jobs_end(monkeypatch):
    rounds = iter(range(5))
    use_sensors(monkeypatch, lambda: next(rounds))
    with gpuproof.watch("log.csv", interval_s=0.01) as recording:
        recording.wait(60)
        recording.run(["false"])
    for assessment in (recording.assessment, gpuproof.analyze("log.csv")):
        assert (assessment.verdict, len(assessment.record.events)) == ("incomplete", 1)


def test_a_log_without_its_end_or_with_a_damaged_note_says_so():
    with gpuproof.watch("log.csv", simulate="t4-2gpu", interval_s=60) as recording:
        recording.run(["false"])
    text = Path("log.csv").read_text()
    Path("cut.csv").write_text("".join(text.splitlines(keepends=True)[:3]))
    Path("damaged.csv").write_text(text.replace("exit_status=1", "exit_st"))
    assert mentions(gpuproof.analyze("cut.csv"), "The recording has no end")
    assert gpuproof.analyze("damaged.csv").verdict == "incomplete"


def test_a_log_passes_only_with_its_end():
    with gpuproof.watch("log.csv", simulate="t4-2gpu", interval_s=0.01) as recording:
        wait_until(lambda: len(rows_of("log.csv")) > 80)
    Path("cut.csv").write_text("".join(Path("log.csv").read_text().splitlines(keepends=True)[:-2]))
    assert (recording.assessment.verdict, gpuproof.analyze("cut.csv").verdict) == ("pass", "incomplete")


def test_through_nvml_an_xid_is_the_cause_of_the_jobs_failure(tmp_path):
    stand_in = StandIn(tmp_path / "machine", "t4-2gpu")
    job = ["sh", "-c", "echo ready; read line; exit 1"]
    with started("--interval", "20ms", "-o", "log.csv", "--", *job, env=stand_in.environment) as run:
        run.stdout.readline()
        stand_in.lose(1)
        report = " ".join(run.communicate("\n", timeout=60)[1].split())
    assert (run.returncode, stand_in.violations()) == (1, [])
    for text in (report, headline_of(gpuproof.analyze("log.csv"))):
        assert re.search("GPU 1 fell off the bus at .*the job exited with status 1", text)
    assert not any(name.startswith("cu") for name in stand_in.ledger())
