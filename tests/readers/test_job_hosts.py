"""A job's log beside the files of its hosts, however they were saved."""

import shutil

import pytest

import gpuproof
from gpuproof.errors import InputError
from gpuproof.record.store import dump_record

TIME_OUT = (
    "[rank{0}]:[E314 10:12:11.123456789 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum=47, OpType=ALLREDUCE, NumelIn=64, NumelOut=64, Timeout(ms)=600000) ran for 600012 "
    "milliseconds before timing out.\n"
)
JOB_LOG = "".join(TIME_OUT.format(rank) for rank in range(16) if rank != 3)
JOINED = "".join(
    f"node{7 + rank // 8}:40:75 [{rank % 8}] NCCL INFO comm 0x5 rank {rank} nRanks 16 nNodes 2 localRanks 8\n"
    for rank in range(16)
)
LOST = "NVRM: Xid (PCI:0000:4c:00): 79, pid=1, name=python, GPU has fallen off the bus.\n"
QUIET = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.95.05\n"
STORY = "GPU 3 of node7 fell off the bus at 10:02:11; 10 minutes later the other 15 ranks timed out waiting for rank 3"


def dmesg(line):
    return f"[Sat Mar 14 10:02:11 2026] {line}"


def gpus_of(digit):
    rows = [f"{n}, NVIDIA H100 80GB HBM3, 00000000:{0x49 + n:X}:00.0, GPU-{digit}{n}, 40\n" for n in range(8)]
    return "index, name, pci.bus_id, uuid, temperature.gpu\n" + "".join(rows)


IN_FOLDERS = {
    "train.log": JOB_LOG,
    "node7/dmesg.txt": dmesg(LOST),
    "node7/gpus.csv": gpus_of(7),
    "node8/dmesg.txt": dmesg(QUIET),
    "node8/gpus.csv": gpus_of(8),
}
LAYOUTS = {
    "a folder for each host": IN_FOLDERS,
    "only subfolders": {name.replace("train", "job/train"): text for name, text in IN_FOLDERS.items()},
    "deep folders": {name.replace("/", "/var/log/"): text for name, text in IN_FOLDERS.items()},
    "hosts in the files' names": {
        name.replace("/", "-"): text for name, text in (IN_FOLDERS | {"train.log": JOINED + JOB_LOG}).items()
    },
    "hosts only in the files' names": {name.replace("/", "-"): text for name, text in IN_FOLDERS.items()},
    "hosts in the lines": {
        "train.log": JOB_LOG,
        "a/journal": f"Mar 14 10:02:11 node7 kernel: {LOST}",
        "a/gpus.csv": gpus_of(7),
        "b/journal": f"Mar 14 10:02:11 node8 kernel: {QUIET}",
        "b/gpus.csv": gpus_of(8),
    },
}


@pytest.fixture
def saved(tmp_path):
    def save(files):
        for name, text in files.items():
            (path := tmp_path / "crash" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return tmp_path / "crash"

    return save


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_story_names_the_gpu_and_its_host(cli, saved, layout):
    report = cli("analyze", saved(LAYOUTS[layout]), "--json").json
    assert report["verdict"] == "fail"
    assert report["headline"].startswith(STORY)
    parts = {finding["id"]: finding["parts"] for finding in report["findings"]}
    assert parts == {"gpu-lost": ["node7/gpu3"], "collective-timeout": ["rank3"]}
    assert [entry["moment"]["time"][11:19] for entry in report["timeline"]] == ["10:02:11", "10:12:11"]


def test_an_archive_and_a_saved_record_tell_the_same(cli, saved, tmp_path):
    folder = saved(IN_FOLDERS)
    (tmp_path / "job.json").write_text(dump_record(gpuproof.analyze(folder).record))
    for path in (shutil.make_archive(tmp_path / "sent", "gztar", folder), tmp_path / "job.json"):
        assert cli("analyze", path, "--json").json["headline"].startswith(STORY)


def test_a_report_that_is_saved_beside_the_logs_is_no_evidence(cli, saved):
    folder = saved({"train.log": JOB_LOG})
    first = cli("analyze", folder, "--json").json
    saved({"report.txt": cli("analyze", folder).out})
    assert cli("analyze", folder, "--json").json == first


def test_the_same_fault_on_two_hosts_is_two_events(cli, saved):
    report = cli("analyze", saved(IN_FOLDERS | {"node8/dmesg.txt": dmesg(LOST)}), "--json").json
    assert [entry["host"] for entry in report["timeline"]] == ["node7", "node8", None]
    assert "node8/dmesg.txt:1\n" in cli("analyze", saved({})).out


def test_last_weeks_graver_xid_hides_no_fault_at_the_time_of_the_crash(cli, saved):
    old = "[Sat Mar  7 09:00:00 2026] NVRM: Xid (PCI:0000:4c:00): 48, pid=1, An uncorrectable double bit error\n"
    new = dmesg("NVRM: Xid (PCI:0000:4c:00): 119, pid=1, Timeout after 6s of waiting for RPC response from GPU3 GSP!\n")
    headline = cli("analyze", saved(IN_FOLDERS | {"node7/dmesg.txt": old + new}), "--json").json["headline"]
    assert "hardware or firmware of GPU 3 of node7 at 10:02:11; 10 minutes later " in headline


def test_the_ticket_names_the_hosts_and_the_card(saved):
    ticket = gpuproof.analyze(saved(IN_FOLDERS)).to_ticket()
    assert "Host: node7, node8" in ticket
    assert "GPU 3 of node7: GPU-73, bus 00000000:4C:00.0" in ticket


@pytest.mark.parametrize("form", [["--json"], ["--verbose"], ["--ticket"]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_redaction_covers_every_host(cli, saved, layout, form):
    text = cli("analyze", saved(LAYOUTS[layout]), "--redact", *form).out
    assert "fell off the bus" in text
    assert [name for name in ("node7", "node8", "GPU-73") if name in text] == []


def test_with_quiet_hosts_nothing_points_at_hardware(cli, saved):
    folder = saved(IN_FOLDERS | {"node7/dmesg.txt": dmesg(QUIET)})
    assert cli("analyze", folder, "--json").json["headline"].endswith("Nothing here points at hardware.")
    assert "--ticket" not in cli("analyze", folder).out
    assert "may be in our program" in gpuproof.analyze(folder).to_ticket()


def test_without_a_job_in_trouble_hosts_are_for_compare(saved):
    with pytest.raises(InputError, match="gpuproof compare"):
        gpuproof.analyze(saved(IN_FOLDERS | {"train.log": JOINED}))


def headline(cli, folder):
    return cli("analyze", folder, "--json").json["headline"]


def test_one_hosts_gpus_do_not_name_anothers(cli, saved):
    files = {"train.log": JOB_LOG, "all.txt": f"node7: {dmesg(LOST)}node8: {dmesg(QUIET)}"}
    assert headline(cli, saved(files | {"node8/gpus.csv": gpus_of(8)})).startswith(
        "The GPU at 0000:4c:00 of node7 fell"
    )


@pytest.mark.parametrize("header", ["index, name, pci.bus_id, uuid\n", ""])
def test_a_query_of_addresses_names_the_gpu(cli, saved, header):
    row = "3, NVIDIA H100 80GB HBM3, 00000000:4C:00.0, GPU-12345678-aaaa-bbbb-cccc-1234567890ab\n"
    folder = saved({"train.log": JOB_LOG, "dmesg.txt": dmesg(LOST), "gpus.csv": header + row})
    assert headline(cli, folder).startswith("GPU 3 fell off the bus")
    assert "gpus.csv" not in " ".join(gpuproof.analyze(folder).not_checked)


def test_a_fatal_pcie_error_fails_once_another_file_shows_the_gpu(cli, saved):
    fatal = dmesg("pcieport 0000:10:01.0: AER: Uncorrected (Fatal) error received: 0000:4c:00.0\n")
    report = cli("analyze", saved({"dmesg.txt": fatal, "gpus.csv": gpus_of(7)}), "--json").json
    assert (report["verdict"], report["findings"][0]["gpus"]) == ("fail", [3])


def test_a_rotated_log_does_not_hide_the_latest_event(cli, saved):
    files = {"a.log": f"Mar 10 01:00:00 node7 kernel: {LOST}", "b.log": f"Mar 14 10:02:11 node7 kernel: {LOST}"}
    assert "bus at 10:02:11; 10 minutes later" in headline(cli, saved(files | {"train.log": JOB_LOG}))


def test_the_tools_of_several_hosts_in_one_file_do_not_stop_the_story(saved, sample):
    gathered = "".join(f"{'-' * 16}\n{host}\n{'-' * 16}\n{sample('nvidia-smi.txt')}" for host in ("node7", "node8"))
    folder = saved({"train.log": JOB_LOG, "dmesg.txt": dmesg(LOST), "smi.txt": gathered})
    assessment = gpuproof.analyze(folder)
    assert assessment.verdict == "fail"
    assert "several hosts" in " ".join(assessment.not_checked)
    assert "node8" not in " ".join(gpuproof.analyze(folder, redact=True).not_checked)


def test_a_quiet_excerpt_is_a_kernel_log_by_its_name(saved):
    folder = saved({"dmesg.txt": dmesg("docker0: port 1 entered blocking state\n")})
    assert [source.format for source in gpuproof.analyze(folder).record.sources] == ["kernel log"]


def test_redaction_keeps_two_hosts_that_logged_the_same_apart(cli, saved):
    folder = saved({"train.log": JOB_LOG, "node7/dmesg.txt": dmesg(LOST), "node8/dmesg.txt": dmesg(LOST)})
    assert len({entry["host"] for entry in cli("analyze", folder, "--redact", "--json").json["timeline"]}) == 3


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        (
            "n8:1:3 [0] transport/net_ib.cc:1698 NCCL WARN NET/IB : Got completion from peer secret<4455> with "
            "status=12 opcode=0 len=0 vendor err 129 (Recv) localGid fe80::a288:c2ff:fe12:3456",
            "the retries ran out",
        ),
        ("[rank1]: RuntimeError: no route to secret:29500", "RuntimeError"),
        (dmesg("Out of memory: Killed process 44 (secret) total-vm:9kB, anon-rss:8kB, UID:21417"), "Killed process"),
        (dmesg("watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [secret:44]"), "soft lockup"),
    ],
)
def test_redaction_covers_what_the_logs_say(cli, saved, line, kept):
    folder = saved({"log.txt": line + "\n"})
    text = cli("analyze", folder, "--redact", "--json").out + dump_record(gpuproof.analyze(folder, redact=True).record)
    assert kept in text
    assert [word for word in ("secret", "fe80", "UID:21417") if word in text] == []


LSPCI = (
    "10:01.0 PCI bridge: Intel Corporation Device 352a (rev 04)\n"
    "\tBus: primary=10, secondary=4c, subordinate=4c, sec-latency=0\n"
    "4c:00.0 3D controller: NVIDIA Corporation GH100 [H100 SXM5 80GB] (rev a1)\n"
)


@pytest.mark.parametrize(
    ("source", "verdict"), [("4c:00.0", "fail"), ("10:01.0", "fail"), ("10:01.1", "warn"), ("5d:00.0", "warn")]
)
def test_lspci_shows_whether_a_fatal_pcie_error_was_on_the_way_to_a_gpu(saved, source, verdict):
    fatal = dmesg(f"pcieport 0000:10:01.0: AER: Uncorrected (Fatal) error received: 0000:{source}\n")
    result = gpuproof.analyze(saved({"dmesg.txt": fatal, "lspci.txt": LSPCI}))
    assert (result.verdict, result.redacted().verdict) == (verdict, verdict)
    assert ("4c:00.0" in result.findings[0].summary) == (verdict == "fail")


def test_a_fault_on_the_late_ranks_host_goes_before_an_earlier_one_elsewhere(cli, saved):
    earlier = dmesg(LOST).replace("10:02:11", "10:02:01")
    folder = saved(IN_FOLDERS | {"train.log": JOINED + JOB_LOG, "node8/dmesg.txt": earlier})
    assert cli("analyze", folder, "--json").json["headline"].startswith(STORY)


@pytest.mark.parametrize("line", [dmesg(LOST), f"[ 5120.000000] {LOST}"])
def test_a_fault_on_a_host_that_only_waited_is_not_called_the_cause(cli, saved, line):
    files = {"train.log": JOINED + JOB_LOG, "node7/dmesg.txt": dmesg(QUIET), "node8/dmesg.txt": line}
    report = cli("analyze", saved(IN_FOLDERS | files), "--json").json
    first, second = report["headline"].split(". ")
    assert first.endswith("timed out waiting for rank 3 on node7")
    assert second.startswith("GPU 3 of node8 fell off the bus") and second.endswith("so it may be unrelated.")
    assert report["verdict"] == "fail"
