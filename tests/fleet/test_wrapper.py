"""`fleet --ssh` through a program of the user's own that stands in for ssh."""

import os
from pathlib import Path

import pytest

import gpuproof
from gpuproof.fleet.launch import run_all
from gpuproof.fleet.ssh import Ssh


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """Put an ssh on PATH that runs the remote command here. `before` is shell code that runs first."""

    def write(before=""):
        program = tmp_path / "bin" / "ssh"
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\n{before}\nfor command; do :; done\nexec sh -c "$command"\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    return write


def test_an_ssh_that_passes_on_no_input_does_not_stop_the_checks(cli, ssh, nodes):
    ssh("exec </dev/null")
    nodes.add("gpu1")
    assert cli("fleet", "--ssh", "gpu1", *nodes.options).status == 0


def test_hosts_that_simulate_the_same_node_are_compared_as_machines(cli, ssh, nodes):
    ssh()
    options = ["--command", nodes.gpuproof, "--simulate", "t4-2gpu", "--only", "memory", "--json"]
    (cohort,) = cli("fleet", "--ssh", "gpu[1-2]", *options).json["cohorts"]
    assert [measure["name"] for measure in cohort["measures"]] == ["Memory"]


def test_the_last_words_of_ssh_are_redacted_by_every_command(cli, ssh, nodes):
    ssh("echo 'ssh: no route from bastion' >&2; exit 255")
    outcome = cli("fleet", "--ssh", "gpu1", *nodes.options, "--redact")
    assert "bastion" in Path("run/gpu1.json").read_text()
    for shown in (outcome, cli("analyze", "run/gpu1.json", "--redact")):
        assert shown.status == 3
        assert "bastion" not in shown.out + shown.err


def test_nodes_that_fail_alike_share_an_entry(cli, ssh, nodes):
    ssh('for word; do host=$last; last=$word; done; echo "Could not resolve $host." >&2; exit 255')
    outcome = cli("fleet", "--ssh", "gpu[1-3]", *nodes.options)
    assert "gpu[1-3]: The node was unreachable" in outcome.out
    assert outcome.out.endswith("\nRetest: gpu[1-3]\n")


def test_resuming_replaces_no_file_of_the_users(cli, ssh, nodes):
    ssh("exit 255")
    cli("fleet", "--ssh", "gpu1", *nodes.options)
    Path("run/gpu2.json").write_text("mine")
    outcome = cli("fleet", "--ssh", "gpu[1-2]", *nodes.options, "--resume")
    assert (outcome.status, Path("run/gpu2.json").read_text()) == (2, "mine")


def test_the_api_takes_a_list_of_hosts_and_a_command_as_text(ssh, tmp_path):
    ssh()
    fleet = gpuproof.check_fleet(["gpu1", "gpu2"], tmp_path / "run", command="sh -c 'echo \"$@\"' -", soak_s=90)
    assert fleet.retest == ["gpu1", "gpu2"]
    assert '"check --soak=90.000s -o -"' in fleet.nodes[0].obstacles[0]


def test_a_reply_that_ctrl_c_cuts_into_is_not_lost(ssh):
    ssh()
    replies = []

    def keep(reply):
        replies.append(reply)
        if len(replies) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_all(Ssh(), {"gpu1": ["echo", "record"]}, keep, parallel=1, timeout_s=60)
    assert [(reply.output, reply.ending.stopped) for reply in replies] == [(b"record\n", None)] * 2
