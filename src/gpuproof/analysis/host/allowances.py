"""Whether a job may use enough of the host: CPUs, memory, /dev/shm and locked memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpuproof.analysis.card import Result
from gpuproof.analysis.finding_kinds import HOST_LIMIT
from gpuproof.analysis.host import host_limits as limit
from gpuproof.analysis.ledger import Ledger
from gpuproof.analysis.subjects import Subject
from gpuproof.record.finding import Severity
from gpuproof.record.host_tests import HostLimits
from gpuproof.record.inventory import Gpu
from gpuproof.text import count_of, join_with_and
from gpuproof.units import format_size

_CPUS, _MEMORY, _SHARED_MEMORY, _LOCKED_MEMORY = "Usable CPUs", "Usable memory", "/dev/shm", "Locked memory"


@dataclass(frozen=True)
class _Allowance:
    """One resource in one check, with the words for when it falls short."""

    label: str
    share: float
    """Of the least that a job needs."""
    measured: str
    least: str
    brief: str
    summary: str
    evidence: str
    advice: str
    severity: Severity = "warn"


def judge_allowances(ledger: Ledger, checks: Sequence[tuple[HostLimits, Sequence[Gpu]]]) -> None:
    """Each check's limits come with the GPUs that they had to serve. The tightest of each resource counts."""
    seen = [each for limits, gpus in checks for each in _allowances(limits, gpus) if each]
    results, unread = [], []
    for label in (_CPUS, _MEMORY, _SHARED_MEMORY, _LOCKED_MEMORY):
        if alike := [each for each in seen if each.label == label]:
            tightest = min(alike, key=lambda each: (not _is_fault(each), each.share, each.summary))
            results.append(_enter(ledger, tightest))
        else:
            unread.append(label[0].lower() + label[1:])
    if results:
        ledger.judged(Subject.HOST_LIMITS, [], "reported", *results)
    if unread:
        ledger.unjudged(Subject.HOST_LIMITS, [], f"The host's {join_with_and(unread)}, which couldn't be read.")
    if not any(each.label == _CPUS and _is_fault(each) for each in seen):
        _note_hidden_quota(ledger, [limits for limits, _ in checks])


def name_cpus(cpus: float) -> str:
    return f"{round(cpus, 2):g} CPU{'' if cpus == 1 else 's'}"


def name_room(room_bytes: int | str) -> str:
    return room_bytes if isinstance(room_bytes, str) else format_size(room_bytes)


def _is_fault(allowance: _Allowance) -> bool:
    return allowance.share < 1 and allowance.severity != "info"


def _enter(ledger: Ledger, allowance: _Allowance) -> Result:
    if allowance.share < 1:
        words = allowance.summary, allowance.evidence, allowance.advice
        finding = HOST_LIMIT.finding(allowance.severity, [], "reported", *words)
        finding.brief, finding.measured = allowance.brief, allowance.measured
        finding.expected = f"at least {allowance.least}"
        ledger.report(Subject.HOST_LIMITS, finding)
    if _is_fault(allowance):
        return Result(allowance.measured, remark=f"needs {allowance.least}", label=allowance.label, shows_fault=True)
    return Result(allowance.measured, label=allowance.label)


def _allowances(limits: HostLimits, gpus: Sequence[Gpu]) -> list[_Allowance | None]:
    return [_cpus(limits, gpus), _memory(limits, gpus), _shared_memory(limits), _locked_memory(limits)]


def _cpus(limits: HostLimits, gpus: Sequence[Gpu]) -> _Allowance | None:
    if (usable := limits.usable_cpus) is None:
        return None
    least = limit.LEAST_CPUS_PER_GPU * max(1, len(gpus))
    is_quota = usable == limits.cpu_quota
    cause = "A cgroup's CPU quota sets this." if is_quota else "That is all that the machine, or its cpuset, allows."
    return _Allowance(
        _CPUS,
        usable / least,
        name_cpus(usable),
        name_cpus(least),
        "too few CPUs",
        f"Jobs may use only {name_cpus(usable)}" + (f" for {count_of(len(gpus), 'GPU')}." if gpus else "."),
        f"The GPUs will sit idle while data is loaded and kernels are launched. {cause}",
        "Ask for more: `--cpus` in Docker, `--cpus-per-task` in Slurm, or the pod's CPU limit.",
    )


def _memory(limits: HostLimits, gpus: Sequence[Gpu]) -> _Allowance | None:
    if (usable_bytes := limits.usable_memory_bytes) is None:
        return None
    gpu_bytes = sum(gpu.memory_bytes or 0 for gpu in gpus)
    least_bytes = max(limit.LEAST_MEMORY_BYTES, limit.LEAST_MEMORY_SHARE * gpu_bytes)
    is_cgroup = usable_bytes == limits.memory_limit_bytes
    cause = "A cgroup's limit sets this." if is_cgroup else "That is all that the machine, or its cpuset, has."
    beside = f", beside {format_size(gpu_bytes)} on the GPUs" if gpu_bytes else ""
    return _Allowance(
        _MEMORY,
        usable_bytes / least_bytes,
        format_size(usable_bytes),
        format_size(least_bytes),
        "too little host memory",
        f"Jobs may use only {format_size(usable_bytes)} of host memory{beside}.",
        f"A job that loads or saves a large model through the CPU may be killed. {cause}",
        "Ask for more: `--memory` in Docker, `--mem` in Slurm, or the pod's memory limit.",
    )


def _shared_memory(limits: HostLimits) -> _Allowance | None:
    if (free_bytes := limits.shared_memory_bytes) is None:
        return None
    return _Allowance(
        _SHARED_MEMORY,
        _share(free_bytes, limit.LEAST_SHARED_MEMORY_BYTES),
        name_room(free_bytes),
        format_size(limit.LEAST_SHARED_MEMORY_BYTES),
        "a small /dev/shm",
        f"/dev/shm has only {name_room(free_bytes)} free.",
        "PyTorch's data loaders can die with a bus error, and NCCL may not start.",
        "Start the container with `--shm-size=8g`. In a pod, mount an emptyDir with medium Memory there.",
    )


def _locked_memory(limits: HostLimits) -> _Allowance | None:
    """It binds only RDMA, and not the memory that CUDA pins."""
    if (locked_bytes := limits.locked_memory_bytes) is None:
        return None
    devices = limits.rdma_devices or 0
    return _Allowance(
        _LOCKED_MEMORY,
        _share(locked_bytes if devices else "unlimited", limit.LEAST_LOCKED_MEMORY_BYTES),
        name_room(locked_bytes),
        format_size(limit.LEAST_LOCKED_MEMORY_BYTES),
        "a low limit on locked memory",
        f"Jobs may lock only {name_room(locked_bytes)} of memory, which is too little for RDMA.",
        f"Jobs across nodes will fail in ibv_reg_mr or ibv_create_qp. The node has {count_of(devices, 'RDMA device')}.",
        "Lift it: `--ulimit memlock=-1` in Docker, or memlock unlimited in /etc/security/limits.conf.",
        "warn" if devices >= limit.RDMA_DEVICES_OF_A_CLUSTER else "info",
    )


def _share(room_bytes: int | str, least_bytes: int) -> float:
    return float("inf") if isinstance(room_bytes, str) else room_bytes / least_bytes


def _note_hidden_quota(ledger: Ledger, all_limits: Sequence[HostLimits]) -> None:
    quotas = [(each.cpu_quota, each.allowed_cpus) for each in all_limits if each.cpu_quota and each.allowed_cpus]
    if hidden := [(quota, allowed) for quota, allowed in quotas if quota <= limit.QUOTA_NOTED_SHARE * allowed]:
        quota, allowed = min(hidden)
        finding = HOST_LIMIT.finding(
            "info",
            [],
            "reported",
            f"Jobs see {name_cpus(allowed)}, but a quota lets them use {round(quota, 2):g}.",
            "Libraries that start a thread for each CPU in sight will be throttled, and the GPUs will wait for them.",
            "Set OMP_NUM_THREADS and the number of data loaders by the quota.",
        )
        ledger.report(Subject.HOST_LIMITS, finding)
