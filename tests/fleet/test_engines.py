"""The command lines of ssh and srun, and what is made of their replies. Nothing here opens a connection."""

import subprocess

import pytest

import gpuproof
from gpuproof.api import fleet as api
from gpuproof.fleet import collect
from gpuproof.fleet.ending import Ending
from gpuproof.fleet.launch import HostReply
from gpuproof.fleet.slurm import Slurm
from gpuproof.fleet.ssh import Ssh
from gpuproof.record.inventory import Gpu
from gpuproof.record.record import Record
from gpuproof.record.run import Incident, Step
from gpuproof.record.store import dump_record
from gpuproof.record.workloads import MemoryTest


def test_ssh_never_prompts_and_the_users_settings_come_first():
    command = Ssh(["-o", "ConnectTimeout=5"]).command("gpu1", ["gpuproof"], 60)
    assert command[:3] == ["ssh", "-o", "ConnectTimeout=5"]
    assert "BatchMode=yes" in command


def test_srun_asks_for_the_whole_node_and_the_users_options_come_last(monkeypatch):
    nodes = "NodeName=gpu1 CPUTot=64 Gres=gpu:h100:8(S:0-1) Reason=NodeName=other\n"
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, nodes))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    command = Slurm(["--immediate=3600"]).command("gpu1", ["gpuproof"], 900)
    assert {"--gres=gpu:8", "--cpus-per-task=64", "--exclusive", "--time=16", "--nodelist=gpu1"} <= set(command)
    assert command.index("--immediate=3600") > command.index("--immediate=60")


def test_in_an_allocation_a_step_asks_for_what_the_job_has_on_its_node(monkeypatch):
    answers = {
        "nodes": "".join(f"NodeName=gpu{number} Gres=gpu:h100:8(S:0-1)\n" for number in range(1, 5)),
        "7": "JobId=7 JobName=x\n   NumNodes=4 NumCPUs=4\n"
        "     Nodes=gpu[1-2] CPU_IDs=0 Mem=9 GRES=gpu:h100:3(IDX:0,2-3)\n"
        "     Nodes=gpu3 CPU_IDs=0 Mem=9 GRES=gpu:1(IDX:5)\n"
        "     Nodes=gpu4 CPU_IDs=0 Mem=9 GRES=\n",
    }
    monkeypatch.setattr(subprocess, "run", lambda words, **_: subprocess.CompletedProcess(words, 0, answers[words[-1]]))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_CPU_BIND", "mask_cpu:0x1")
    commands = [Slurm().command(f"gpu{number}", ["gpuproof"], 900) for number in range(1, 5)]
    asked = [[word for word in command if word.startswith(("--gres", "CUDA"))] for command in commands]
    assert asked == [["--gres=gpu:3"], ["--gres=gpu:3"], ["--gres=gpu:1"], ["CUDA_VISIBLE_DEVICES="]]
    assert {"--overlap", "SLURM_CPU_BIND"} <= set(commands[0])
    answers["7"] += "   TresPerJob=gres:gpu:7\n"
    assert "--gpus=3" in Slurm().command("gpu1", ["gpuproof"], 900)


@pytest.fixture
def answer(monkeypatch, tmp_path):
    """Run or resume a fleet of one node that gives this record. The result is the node."""
    monkeypatch.setattr(Ssh, "needs", ())

    def run(record, *, stopped=None, status=0, **options):
        ending = Ending(status, cause=Ssh().explain(status, b""), stopped=stopped)
        reply = HostReply("gpu1", dump_record(record).encode() if record else b"", ending)
        monkeypatch.setattr(collect, "run_all", lambda _engine, _commands, keep, **_limits: keep(reply))
        return gpuproof.check_fleet("gpu1", tmp_path / "run", **{"resume": True} | options).nodes[0]

    return run


def measured(bad_words=0, **fields):
    memory = [MemoryTest(gpu=0, gb_s=250, bad_words=bad_words)]
    return Record(gpus=[Gpu(index=0, model="Tesla T4")], memory=memory, **fields)


def test_a_check_that_was_stopped_never_passes(answer):
    assert answer(measured(), stopped="timeout").verdict == "incomplete"
    assert answer(measured()).verdict == "pass"


def test_a_node_that_no_longer_answers_keeps_what_it_had_measured(answer):
    answer(measured(steps=[Step(name="soak")]))
    node = answer(None, status=255)
    assert node.figures
    assert "unreachable" in node.obstacles[-1]


def test_a_missing_driver_is_named_and_resumed_and_costs_no_earlier_figures(answer):
    no_driver = Record(steps=[Step(name="inventory", status="failed", reason="No NVIDIA driver was found.")])
    assert "No NVIDIA driver" in answer(no_driver, status=3).obstacles[0]
    answer(measured(steps=[Step(name="soak")]))
    node = answer(no_driver, status=3)
    assert node.figures
    assert "No NVIDIA driver" in node.obstacles[-1]


def test_a_long_soak_gets_more_time(monkeypatch, tmp_path):
    plans = []
    monkeypatch.setattr(Ssh, "needs", ())
    monkeypatch.setattr(api, "collect", lambda _hosts, plan, *_: plans.append(plan))
    gpuproof.check_fleet("gpu1", tmp_path / "run", soak_s=3600)
    assert plans[0].timeout_s == 3600 + 900


FORCE = {"resume": False, "overwrite": True}
NO_DRIVER = Record(steps=[Step(name="inventory", status="failed", reason="No NVIDIA driver was found.")])


@pytest.mark.parametrize(
    "failing", [measured(bad_words=3), Record(incidents=[Incident(kind="hang", step="inventory", detail="No answer.")])]
)
def test_only_a_retest_with_a_verdict_replaces_a_failing_record(answer, failing):
    assert answer(failing).verdict == "fail"
    for retest, how in ((None, {"status": 255}), (NO_DRIVER, {"status": 3}), (measured(), {"stopped": "timeout"})):
        node = answer(retest, **how, **FORCE)
        assert node.verdict == "fail"
        assert any("earlier record was kept" in text for text in node.obstacles)
    assert answer(measured(), **FORCE).verdict == "pass"


def test_a_failing_record_outlives_a_retest_that_is_killed(answer, monkeypatch, tmp_path):
    answer(measured(bad_words=3))
    monkeypatch.setattr(api, "collect", lambda *_: None)
    assert gpuproof.check_fleet("gpu1", tmp_path / "run", overwrite=True).verdict == "fail"


def test_a_second_run_is_kept_out_of_the_folder(answer, tmp_path):
    def start_another(_):
        with pytest.raises(gpuproof.InputError, match="Another run"):
            gpuproof.check_fleet("gpu1", tmp_path / "run", overwrite=True)

    assert answer(measured(bad_words=3), resume=False, progress=start_another).verdict == "fail"


def test_the_order_is_kept_in_each_record_and_needed_to_resume(answer, tmp_path):
    assert answer(measured(), ordered="1xL4").verdict == "fail"
    assert gpuproof.compare(tmp_path / "run").verdict == "fail"
    with pytest.raises(gpuproof.InputError, match="--ordered=1 x L4"):
        answer(measured())


def test_with_redact_the_user_is_told_that_the_folder_keeps_names(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Ssh, "needs", ())
    monkeypatch.setattr(api, "collect", interrupt)
    assert "keeps real host names" in cli("fleet", "--ssh", "gpu1", "--redact").err
    assert "FOLDER keep them" in " ".join(cli("fleet", "--help").out.split())
