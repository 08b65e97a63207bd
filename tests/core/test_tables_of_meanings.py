"""Every row of the tables that say what a fault means, whether or not another test provokes it."""

import re
from itertools import chain

import pytest
from wording import flaws_of_finding, flaws_of_sentences

from gpuproof.analysis.assessment import judge
from gpuproof.analysis.events.kinds import EVENT_KINDS
from gpuproof.analysis.events.watch_events import WATCH_EVENTS
from gpuproof.analysis.figures import Figure, Yardstick
from gpuproof.analysis.finding_kinds import KINDS
from gpuproof.analysis.health.counter_limits import COUNTER_LIMITS
from gpuproof.analysis.ledger import Ledger
from gpuproof.analysis.rate_evaluator import evaluate
from gpuproof.analysis.rate_limits import RATE_LIMITS
from gpuproof.analysis.rulings import enter_rulings
from gpuproof.record.base import Origin
from gpuproof.record.events import Event
from gpuproof.record.record import Record

# By severity, finding, and part in the story of a crash.
EVENTS = {
    "fail compute-error hardware": "dcgm-wrong-results",
    "fail data-corruption": "dcgm-peer-corruption",
    "fail degraded-link": "dcgm-nvlink-down",
    "fail driver-error": "all-gpus-gone",
    "fail driver-error hardware": "nvidia-start-failed amdgpu-uncorrectable amdgpu-start-failed",
    "fail fabric-not-ready": "dcgm-fabric check-fabric-not-ready",
    "fail fabric-not-ready hardware": "fabric-manager-link-failed lspci-nvswitch-lost",
    "fail fabric-not-ready system": "fabric-manager-mismatch fabric-manager-aborted",
    "fail gpu-lost": "gpu-gone",
    "fail gpu-lost hardware": "amdgpu-lost pcie-link-down-on-gpu job-lost-gpu dcgm-gpu-lost lspci-gpu-lost",
    "fail hang hardware": "amdgpu-reset-failed",
    "fail host-error hardware": "mce-bad-memory mce-fatal",
    "fail host-error system": "kernel-panic",
    "fail link-errors hardware": "pcie-fatal-on-gpu",
    "fail memory-error": "amdgpu-worn-memory amd-bad-pages",
    "fail memory-error hardware": "amdgpu-bad-memory cuda-ecc dcgm-memory-worn-out dcgm-repair-pending "
    "dcgm-memory-error",
    "fail overheating hardware": "amdgpu-overheated",
    "fail power-brake": "dcgm-power-brake",
    "fail reset-required": "dcgm-reset-required",
    "info acs-enabled": "lspci-acs-unplaced",
    "info job-failed": "watched-job-interrupted",
    "info job-failed program": "amdgpu-page-fault",
    "info port-down network": "mlx5-link-dropped mlx5-link-down",
    "warn acs-enabled": "lspci-acs",
    "warn clock-collapse": "dcgm-slowdown",
    "warn degraded-link": "pcie-narrow-link dcgm-pcie-degraded nvlink-slow lspci-lost-lanes lspci-narrow "
    "lspci-narrow-slot lspci-older-generation lspci-uplink amd-xgmi-down",
    "warn driver-error": "inforom-corrupted dcgm-inforom",
    "warn driver-error system": "nvidia-gpus-taken nvidia-version-mismatch amdgpu-reset driver-mismatch",
    "warn fabric-not-ready system": "fabric-manager-exited fabric-manager-multicast cuda-not-ready nvls-failed",
    "warn hang hardware": "hip-exception",
    "warn hang system": "amdgpu-hang",
    "warn host-error": "pcie-uncorrected-elsewhere pcie-corrected-storm-elsewhere mce-uncorrected mce-pcie "
    "mce-corrected-storm",
    "warn host-error hardware": "pcie-fatal-elsewhere",
    "warn host-error system": "cpu-lockup",
    "warn host-limit system": "oom-kill cgroup-oom-kill",
    "warn job-failed consequence": "watched-job-failed",
    "warn link-errors": "pcie-uncorrected pcie-corrected-storm-on-gpu pcie-corrected-storm dcgm-pcie-errors "
    "dcgm-nvlink-errors lspci-uncorrectable amd-xgmi-error",
    "warn link-errors hardware": "pcie-fatal pcie-uncorrected-on-gpu pcie-link-down cuda-nvlink",
    "warn memory-error": "amdgpu-corrected-storm dcgm-memory-wear amd-deferred-error",
    "warn no-gpudirect": "no-gpudirect",
    "warn overheating": "dcgm-too-hot amd-hotspot",
    "warn port-down hardware": "mlx5-link-lost nccl-port-down",
    "warn port-errors": "mlx5-hot",
    "warn port-errors hardware": "mlx5-link-flapped mlx5-module-error mlx5-firmware-error nccl-port-fatal",
    "warn power-brake": "amd-prochot",
    "warn slow-compute": "dcgm-slow-compute",
    "warn slow-host-link": "dcgm-slow-copies",
    "warn slow-memory": "dcgm-slow-memory",
    "warn socket-fallback": "socket-fallback",
    "warn thermal-throttle": "amdgpu-throttled dcgm-thermal amd-thermal-throttle",
}
MEANINGS = {event: meaning for meaning, events in EVENTS.items() for event in events.split()}
_CAPITALS = re.compile(r"(?<![\w`-])[A-Z]{2,}[a-z]*\b|\b[a-z]+[A-Z]{2,}\b")
_COMMANDS = re.compile(r"`[^`]*`")
_NAMES = """
    ACS AER ASPM AWS BIOS BMC CPU CPUs CUDA DCGM DETAIL DIMM ECC EFA GB GDDR GPU GPUDirect GPUs INFO IOMMU MHz NCCL
    NUMA NVIDIA NVLS NVLink NVLinks NVML NVMe NVRM NVSwitch NVSwitches PCIe PROCHOT RCCL RDMA ROCm SHARP
    SXM TCP TFLOPS VM VMs
    WARN infoROM xGMI
"""
_SECTIONS_OF_THE_PAGE = (
    "collectives compute gpus health host machine memory network pairs sharing sizes telemetry together"
)


def unknown_names(*texts):
    """Hardware and tools are spelt one way throughout."""
    return {word for text in texts for word in _CAPITALS.findall(_COMMANDS.sub("", text))} - set(_NAMES.split())


def test_every_event_has_a_meaning_here():
    assert MEANINGS.keys() == EVENT_KINDS.keys()


@pytest.mark.parametrize("kind", MEANINGS)
def test_an_event_gives_its_finding(kind):
    event = Event(kind=kind, bus_id="0000:3b:00", message="words", origin=Origin(file="log", line=7))
    judgement = judge(Record(events=[event]))
    (finding,) = judgement.findings
    roles = [happening.role.name.lower() for happening in judgement.ledger.happenings]
    assert " ".join([finding.severity, finding.id, *roles]) == MEANINGS[kind]
    assert finding.evidence.endswith(' at 0000:3b:00: "words" (log:7).')
    assert unknown_names(finding.summary, finding.next_step, judgement.story.summary) == set()
    for happening in judgement.ledger.happenings:
        assert "0000:3b:00" in happening.clause or kind in WATCH_EVENTS
        assert not flaws_of_sentences(f"Then {happening.clause}.") and not unknown_names(happening.clause)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_kind_of_finding_is_fit_to_print(kind):
    assert not list(flaws_of_finding(kind.finding("warn", [0], "measured", "Slow.", "Seen.")))
    for advice in (kind.amd_advice, kind.board_advice):
        assert advice == "" or not flaws_of_sentences(advice)
    assert not unknown_names(kind.brief, kind.expected, kind.advice, kind.amd_advice, kind.board_advice)
    assert re.fullmatch(r"[a-z\d_ -]*", kind.tool)
    assert not re.search("nvidia-smi|Fabric Manager|Xid|NVLink", kind.amd_advice)
    assert "reseat" not in kind.board_advice.lower()
    assert set(kind.sections.split()) <= set(_SECTIONS_OF_THE_PAGE.split())


@pytest.mark.parametrize("measure", RATE_LIMITS, ids=lambda measure: measure.label)
def test_each_limit_of_a_rate_can_be_told(measure):
    """What is told meets the watch of `wording.py`."""
    for limit in RATE_LIMITS[measure]:
        reference = 1 if limit.against == Yardstick.FIXED else 1000
        for share in filter(None, (limit.fail, limit.warn, limit.doubt, limit.proof)):
            figure = Figure(measure, (0, 1), 0.99 * share * reference, None, frozenset(limit.when), None, 0)
            figure.yardsticks[limit.against] = reference
            ledger = Ledger()
            enter_rulings(ledger, evaluate([figure]))
            told = [text for each in ledger.findings for text in (each.summary, each.next_step, each.brief)]
            told += [omission.text for omission in ledger.not_checked()]
            assert measure.show(figure.value) in told[0]
            assert not unknown_names(*told)
            assert [each.id for each in ledger.findings] in ([], [measure.kind.id])


@pytest.mark.parametrize("limit", list(chain(*COUNTER_LIMITS)), ids=lambda limit: limit.counter)
def test_a_counters_problem_is_fit_to_print(limit):
    problem = limit.problem
    assert not flaws_of_sentences(problem.summary.format("GPU 0"))
    assert not unknown_names(problem.summary, problem.advice)
