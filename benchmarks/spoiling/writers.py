"""A writer for each format that gpuproof reads."""

from collections.abc import Callable
from functools import partial

from spoiling import (
    amd_writers,
    diagnostic_writers,
    job_writers,
    kernel_writers,
    network_writers,
    write_benchmarks,
    write_monitors,
    write_nvbandwidth,
)
from spoiling.inputs import RECORD, Input
from spoiling.trial import MIB, Fault, Trial
from spoiling.writer import PEER_FAULTS, Writer, has_several_gpus, has_several_nvidia, is_amd

_HOST_FAULTS = (Fault.HOST_LINK, Fault.TO_GPU, Fault.FROM_GPU)
_MATRIX_FAULTS = (*_HOST_FAULTS, *PEER_FAULTS, Fault.GONE)
_SIZE_FAULTS = (Fault.LARGEST_SIZES, Fault.LARGE_SIZES)
_LOG_FAULTS = (Fault.HEAT, Fault.LOW_CLOCK, Fault.NARROW_LINK, Fault.LOW_LIMIT, Fault.ECC, Fault.GONE)


def _benchmark_then_messages(trial: Trial) -> str:
    """A healthy machine prints no error messages, so something else must be in the file."""
    return write_benchmarks.bandwidth_test(trial) + write_monitors.error_messages(trial)


def _saved_record(write: Callable[[Trial], str], trial: Trial) -> str:
    return Input("", "", {"output.txt": write(trial)}).as_record().text


_benchmark = partial(Writer, is_benchmark=True)
_status = partial(Writer, needs_benchmark=True)
_NCCL_FAULTS = (*_SIZE_FAULTS, Fault.IN_PLACE)
WRITERS = (
    _benchmark("nvbandwidth", write_nvbandwidth.as_text, _MATRIX_FAULTS),
    _benchmark("nvbandwidth JSON", write_nvbandwidth.as_json, _MATRIX_FAULTS),
    # Its staged copies are the only sign of a host link.
    _benchmark("p2pBandwidthLatencyTest", write_benchmarks.p2p_test, _MATRIX_FAULTS, has_several_nvidia),
    _benchmark("bandwidthTest", write_benchmarks.bandwidth_test, _HOST_FAULTS),
    _benchmark(
        "bandwidthTest",
        partial(write_benchmarks.bandwidth_test, shmoo=True),
        (*_HOST_FAULTS, *_SIZE_FAULTS),
        variant="shmoo",
    ),
    _benchmark("nccl-tests", write_benchmarks.nccl_tests, _NCCL_FAULTS, has_several_gpus),
    _benchmark(
        "nccl-tests",
        partial(write_benchmarks.nccl_tests, smallest=512 * MIB),
        _NCCL_FAULTS,
        has_several_gpus,
        variant="large sizes",
    ),
    _benchmark("gpu-burn", write_benchmarks.gpu_burn, (Fault.SLOW_STRETCH, Fault.GONE)),
    _benchmark("rocm-bandwidth-test", write_benchmarks.rocm_bandwidth_test, _MATRIX_FAULTS, is_amd),
    _benchmark("TransferBench", write_benchmarks.transferbench, _MATRIX_FAULTS, is_amd, names_model=False),
    _benchmark("precheck JSON", write_benchmarks.precheck, (*_HOST_FAULTS, *PEER_FAULTS)),
    _benchmark("copy sweep CSV", write_benchmarks.copy_sweep, (*_HOST_FAULTS, *_SIZE_FAULTS), names_model=False),
    Writer("nvidia-smi CSV log", write_monitors.csv_log, _LOG_FAULTS),
    Writer("nvidia-smi -q", write_monitors.smi_query, _LOG_FAULTS),
    Writer("nvidia-smi -q -x", write_monitors.smi_xml, _LOG_FAULTS),
    Writer("nvidia-smi dmon", write_monitors.smi_dmon, (Fault.HEAT, Fault.LOW_CLOCK, Fault.GONE), names_model=False),
    Writer("dcgmi dmon", write_monitors.dcgmi_dmon, _LOG_FAULTS, names_model=False),
    _status("nvidia-smi", write_monitors.smi_table, (Fault.LOW_LIMIT, Fault.ECC, Fault.GONE)),
    _status("nvidia-smi topo", write_benchmarks.topology, (Fault.FEWER_NVLINKS,), has_several_nvidia),
    _status("nvidia-smi -L", write_benchmarks.gpu_list, (Fault.FEWER_NVLINKS,), has_several_nvidia),
    _status("dcgm-exporter metrics", write_monitors.dcgm_exporter, (Fault.ECC, Fault.CAPPED)),
    _status("rocm-smi JSON", write_monitors.rocm_smi, (Fault.CAPPED,), is_amd),
    _status("rocm-smi RAS counters", write_monitors.rocm_ras, (Fault.ECC,), is_amd),
    _status("kernel log", write_monitors.kernel_log, (Fault.ECC,)),
    Writer("GPU error messages", _benchmark_then_messages, (Fault.ECC,)),
    *kernel_writers.WRITERS,
    *job_writers.WRITERS,
    *diagnostic_writers.WRITERS,
    *amd_writers.WRITERS,
    *network_writers.WRITERS,
    _benchmark(RECORD, partial(_saved_record, write_nvbandwidth.as_text), _MATRIX_FAULTS, variant="of nvbandwidth"),
    Writer(RECORD, partial(_saved_record, write_monitors.csv_log), _LOG_FAULTS, variant="of a log"),
)
