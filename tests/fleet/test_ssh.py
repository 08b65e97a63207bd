"""`fleet --ssh` against a real sshd."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from standin.world import is_alive

from gpuproof.fleet import handle, launch
from gpuproof.record.inventory import Gpu
from gpuproof.record.record import Record
from gpuproof.record.run import Incident, Step
from gpuproof.record.store import dump_record, parse_record
from gpuproof.record.workloads import MemoryTest

BAD_MEMORY = '[[fault]]\nkind = "bad-memory"\ngpus = [1]'


def by_name(outcome):
    return {node["name"]: node for node in outcome.json["nodes"]}


def verdicts(outcome):
    return {name: node["verdict"] for name, node in by_name(outcome).items()}


def printing(record):
    return f"printf %s {shlex.quote(dump_record(record))}"


def sound_record(uuid, **fields):
    memory = [MemoryTest(gpu=0, gb_s=250, tested_bytes=2**33, bad_words=0)]
    return Record(gpus=[Gpu(index=0, model="Tesla T4", uuid=uuid)], memory=memory, **fields)


def is_running(pid_file):
    return is_alive(pid_file.read_text().strip())


def test_every_kind_of_trouble_is_listed_with_its_cause_and_again_later(cli, sshd, nodes):
    nodes.add("gpu01", before="printf 'Welcome to \\033[1mgpu01 {'")
    nodes.add("gpu02", node=BAD_MEMORY)
    nodes.add("gpu-garbage", before="printf 'Disk quota \\377exceeded'; exit")
    nodes.add("gpu-cut", before="""printf '{"format":"gpuproof-record","gpus":[{'; exit""")
    nodes.add("gpu-newer", before="""echo '{"format":"gpuproof-record","version":99}'; exit""")
    nodes.add("gpu-no-driver", before="echo 'gpuproof: No NVIDIA driver.' >&2; exit 3")
    nodes.add("stranger1")
    causes = {
        "gpu-garbage": "not with a record",
        "gpu-cut": "damaged record",
        "gpu-newer": "from a newer gpuproof",
        "gpu-no-driver": "No NVIDIA driver",
        "gpu-bare": "isn't on the node's PATH",
        "down1": "Connection refused",
        "stranger1": "Host key verification failed",
    }

    outcome = cli("fleet", "--ssh", f"gpu[01-02] {','.join(causes)}", sshd, *nodes.options, "--json")

    assert outcome.status == 1
    assert verdicts(outcome) == {"gpu01": "pass", "gpu02": "fail"} | dict.fromkeys(causes, "incomplete")
    for host, cause in causes.items():
        assert cause in by_name(outcome)[host]["not_checked"][0]
    assert "stranger1" not in nodes.started()
    assert "0 of 9 nodes" in outcome.err
    assert "gpu02: fail" in outcome.err
    assert cli("compare", "run", "--json").json == outcome.json

    redacted = cli("compare", "run", "--json", "--redact").out
    assert not [secret for secret in ("gpu0", "down1", "127.0.0.1", "it's") if secret in redacted]

    Path("run/gpu01.json").unlink()
    assert verdicts(cli("compare", "run", "--json"))["gpu01"] == "incomplete"


def test_a_node_killed_mid_run_is_incomplete_and_alone_is_resumed(cli, sshd, nodes):
    nodes.add("gpu1")
    nodes.add("gpu2", before="kill -KILL $$")
    nodes.add("gpu3", node=BAD_MEMORY)
    command = ("fleet", "--ssh", "gpu[1-3]", sshd, *nodes.options, "--json")

    first = cli(*command)
    assert verdicts(first) == {"gpu1": "pass", "gpu2": "incomplete", "gpu3": "fail"}
    assert first.json["retest"] == "gpu[2-3]"
    assert "died during the check" in by_name(first)["gpu2"]["not_checked"][0]

    nodes.add("gpu2")
    assert "--resume" in cli(*command).err
    assert "same ones" in cli(*command, "--resume", "--gpus", "0").err
    assert verdicts(cli(*command, "--resume")) == {"gpu1": "pass", "gpu2": "pass", "gpu3": "fail"}
    assert nodes.started() == ["gpu1", "gpu2", "gpu2", "gpu3"]


def test_a_timeout_stops_the_remote_check_and_keeps_what_it_found(cli, sshd, nodes, tmp_path, wait_until):
    corrupt = Incident(kind="data-corruption", gpus=[0], step="links", detail="Bytes differ.")
    partial = sound_record("GPU-1", steps=[Step(name="links")], incidents=[corrupt])
    nodes.add("gpu1", before=f"stop() {{ {printing(partial)}; exit; }}; trap stop TERM; while :; do sleep 0.1; done")
    nodes.add("gpu2", before=f"echo $$ >{tmp_path}/pid; exec sleep 600")

    outcome = cli("fleet", "--ssh", "gpu[1-2]", sshd, *nodes.options, "--json", "--timeout", "4s")

    assert verdicts(outcome) == {"gpu1": "fail", "gpu2": "incomplete"}
    assert "ran out of time" in by_name(outcome)["gpu2"]["not_checked"][0]
    wait_until(lambda: not is_running(tmp_path / "pid"), "the remote check has gone", 5)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_its_records_and_leaves_nothing_running(cli, sshd, nodes, tmp_path, wait_until, stop):
    nodes.add("gpu1", before=f"{printing(sound_record('GPU-1'))}; exit")
    nodes.add("gpu2", before=f"echo $$ >{tmp_path}/pid; exec sleep 600")
    command = [*shlex.split(nodes.gpuproof), "fleet", "--ssh", "gpu[1-3]", sshd, *nodes.options, "--parallel", "1"]
    run = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        # A shell starts its background jobs, as CI may start the tests, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text(), "gpu2 runs")

    run.send_signal(stop)
    errors = run.communicate()[1]

    if stop == signal.SIGINT:
        assert (run.returncode, "--resume -o run" in errors) == (3, True)
    wait_until(lambda: not is_running(tmp_path / "pid"), "the remote check has gone", 5)
    assert verdicts(cli("compare", "run", "--json")) == {"gpu1": "pass", "gpu2": "incomplete", "gpu3": "incomplete"}


def test_a_check_that_ignores_the_stop_does_not_hold_up_the_run(cli, sshd, nodes, monkeypatch):
    monkeypatch.setattr(handle, "STOP_GRACE_S", 0.2)
    # It ends once its output has nowhere to go.
    nodes.add("gpu1", before="trap '' TERM; while echo waiting; do sleep 0.1; done; exit")

    outcome = cli("fleet", "--ssh", "gpu1", sshd, *nodes.options, "--json", "--timeout", "2s")

    assert "ran out of time" in by_name(outcome)["gpu1"]["not_checked"][0]


def test_a_node_that_prints_without_end_is_cut_off(cli, sshd, nodes, monkeypatch):
    monkeypatch.setattr(launch, "MAX_OUTPUT_BYTES", 10_000)
    nodes.add("gpu1", before="exec yes")

    outcome = cli("fleet", "--ssh", "gpu1", sshd, *nodes.options, "--json")

    assert "was cut off" in by_name(outcome)["gpu1"]["not_checked"][0]


def test_two_names_for_one_machine_pass_only_when_they_lead_to_two(cli, sshd, nodes):
    for host in ("gpu1", "gpu2", "gpu3"):
        nodes.add(host, before=f"{printing(sound_record('GPU-1'))}; exit")
    fleet = ("fleet", sshd, *nodes.options, "--json", "--ssh")

    assert verdicts(cli(*fleet, "gpu[1-2]")) == {"gpu1": "incomplete", "gpu2": "incomplete"}
    nodes.add("gpu2", before=f"{printing(sound_record('GPU-2'))}; exit")
    assert verdicts(cli(*fleet, "gpu[1-2]", "--resume")) == {"gpu1": "pass", "gpu2": "pass"}
    assert cli(*fleet, "gpu[1-3]", "--resume").json["retest"] == "gpu[1,3]"


def test_one_shared_gpu_shows_two_names_to_be_one_machine(cli, sshd, nodes):
    both = sound_record("GPU-1")
    both.gpus.append(Gpu(index=1, model="Tesla T4", uuid="GPU-2"))
    for host, record in (("gpu1", sound_record("GPU-1")), ("gpu2", both)):
        nodes.add(host, before=f"{printing(record)}; exit")
    outcome = cli("fleet", sshd, *nodes.options, "--json", "--ssh", "gpu[1-2]")
    assert verdicts(outcome) == {"gpu1": "incomplete", "gpu2": "incomplete"}


def test_expectations_are_applied_here_and_stay_in_the_record(cli, sshd, nodes, tmp_path):
    nodes.add("gpu1", before=f'echo "$@" >{tmp_path}/asked; {printing(sound_record("GPU-1"))}; exit')
    Path("good.toml").write_text('[[part]]\nmodel = "T4"\nmeasures = {"Memory (GB/s)" = 280}')

    outcome = cli("fleet", "--ssh", "gpu1", sshd, *nodes.options, "--json", "--expect", "good.toml", "--strict")

    assert (outcome.status, verdicts(outcome)) == (1, {"gpu1": "warn"})
    assert "good.toml" not in (tmp_path / "asked").read_text()
    assert cli("analyze", "run/gpu1.json", "--json").json["findings"][0]["id"] == "fleet-outlier"
    assert "--expect=good.toml" in cli("fleet", "--ssh", "gpu1", sshd, *nodes.options, "--resume").err


def test_force_checks_some_nodes_again_among_the_rest(cli, sshd, nodes):
    for host in ("gpu1", "gpu2"):
        nodes.add(host, before=f"{printing(sound_record(host))}; exit")
    cli("fleet", "--ssh", "gpu[1-2]", sshd, *nodes.options)
    nodes.add("gpu2", before="exit 9")

    outcome = cli("fleet", "--ssh", "gpu2", sshd, *nodes.options, "--json", "--force")

    assert verdicts(outcome) == {"gpu1": "pass", "gpu2": "incomplete"}
    assert not parse_record(Path("run/gpu2.json").read_text(), "gpu2").gpus
