"""Host lists, wrong usage, and the exit status of the documented prolog."""

import subprocess
from pathlib import Path

import pytest

from gpuproof.errors import InputError
from gpuproof.fleet.slurm import _count_gpus
from gpuproof.hostlist import expand, fold


@pytest.mark.parametrize(
    ("typed", "hosts"),
    [
        ("gpu[008-010]", ["gpu008", "gpu009", "gpu010"]),
        ("gpu[1-3]!gpu2", ["gpu1", "gpu3"]),
        ("r[1-2]n[1,3]", ["r1n1", "r1n3", "r2n1", "r2n3"]),
        (" a1, a2\r\n\r\na2\ta[3, 4],\n", ["a1", "a2", "a3", "a4"]),
        ("root@127.0.0.[1-2]", ["root@127.0.0.1", "root@127.0.0.2"]),
    ],
)
def test_host_lists_expand_and_fold_back(typed, hosts):
    assert expand(typed) == hosts
    assert expand(fold(hosts)) == hosts


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("-v", "not a host name"),
        ("../gpu1", "not a host name"),
        ("gpu1;true", "not a host name"),
        ("gpu%s[1-2]", "not a host"),
        ("gpu[1-", "not a host list"),
        ("gpu[5-1]", "not a host list"),
        (" , ", "names no host"),
        ("gpu[1-999999999]", "more than 100,000"),
        ("r[1-999]n[1-999]", "more than 100,000"),
    ],
)
def test_a_wrong_host_list_is_refused(typed, cause):
    with pytest.raises(InputError, match=cause):
        expand(typed)


def test_names_that_are_no_hosts_fold_as_they_are():
    assert fold(["n2", "old copy [1]", "n1", "n3"]) == "n[1-3],old copy [1]"


@pytest.mark.parametrize(
    ("resources", "count"),
    [("gpu:8", 8), ("gpu:a100:4(S:0,1),gpu:t4:2(S:1),shard:8", 6), ("gpu:3090:2", 2), ("(null)", 0), ("mps:100", 0)],
)
def test_slurms_gpu_counts(resources, count):
    assert _count_gpus(resources) == count


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "either --ssh"),
        (["--ssh", "127.0.0.1", "--slurm", "127.0.0.1"], "either --ssh"),
        (["--ssh", "127.0.0.1", "--resume"], "Name its folder"),
        (["--ssh", "127.0.0.1", "--only", "lynks"], "lynks"),
        (["--ssh", "127.0.0.1", "--parallel", "0"], "1 or more"),
        (["--ssh", "127.0.0.1", "--command", "'open"], "quotes"),
        (["--ssh", "127.0.0.1", "--expect", "absent.toml"], "absent.toml"),
        (["--ssh", "127.0.0.1", "--timeout", "soon"], "soon"),
        (["--ssh", "127.0.0.1", "--command", ""], "is empty"),
        (["--ssh", "127.0.0.1", "-o", "run", "--html", "run"], "the same file"),
        (["--ssh", "127.0.0.1"], "no ssh on this machine"),
    ],
)
def test_wrong_usage_starts_nothing(cli, monkeypatch, options, cause):
    monkeypatch.setenv("PATH", "")
    outcome = cli("fleet", *options)
    assert (outcome.status, list(Path().iterdir())) == (2, [])
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("stand_in", "drains", "keeps_files"),
    [
        ("{check} t4-2gpu", False, False),
        ("{check} {faulty}", True, True),
        ("exit 1", False, True),
        ("exit 2", False, True),
        ("exit 3", False, True),
        ("kill -KILL $$", False, True),
    ],
)
def test_the_prolog_drains_only_on_a_failure(prolog, nodes, node_file, tmp_path, stand_in, drains, keeps_files):
    faulty = node_file("t4-2gpu", fault=[{"kind": "bad-memory", "gpus": [1]}])
    script = prolog(stand_in.format(check=f'exec {nodes.gpuproof} "$@" --simulate', faulty=faulty))

    done = subprocess.run(["/bin/bash", "-c", script], env={"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0,1"})

    assert (done.returncode, (tmp_path / "gpuproof-7.err").exists()) == (drains, keeps_files)
