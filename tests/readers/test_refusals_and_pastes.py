"""Each phrase with which a tool gives up, and each mark of a paste that must change nothing."""

import pytest

from gpuproof.readers.pasted import clean

CRASHES = [
    *("Segmentation fault", "Floating point exception (core dumped)", "terminate called after throwing"),
    *("an illegal memory access was encountered", "unspecified launch failure", "Memory access fault by GPU node-2"),
    *("Bus error", "Aborted", "Killed", "^C", "srun: task 0: Exited with exit code 1", "STEP 5 CANCELLED AT 10:00"),
    *("rank 0 exited on signal 9", "One process exited with non-zero status"),
]
FAILURES = {
    "nvbandwidth": ["[CUDA_ERROR_X] in expression cuInit(0)", "ERROR: no such test"],
    "nccl": [
        *("Test NCCL failure a.cu:1", "Test CUDA failure a.cu:1", "Test HIP failure a.cu:1", "Error: no devices"),
        *(".. rack7 pid 100: Test failure a.cu:1", "rack7: Test timeout (60 s)"),
    ],
    "gpu_burn": ["Couldn't init a GPU test: no memory", "Failure during compute: error", "No clients are alive!"],
    "bandwidth_test": ["CUDA error at a.cu:1 code=2", "Result = FAIL", "cudaGetDeviceCount returned 3"],
    "transferbench": ["[ERROR] Unable to allocate memory", "Encountered HIP error (out of memory) at line 1"],
    "p2p": ["Cuda failure a.cu:1: 'no memory'", *CRASHES],
}


@pytest.mark.parametrize(("tool", "line"), [(tool, line) for tool, lines in FAILURES.items() for line in lines])
def test_a_tool_that_gives_up_is_unfinished(read, sample, tool, line):
    omissions = read(f"{sample(f'{tool}.txt')}{line}\n").omissions
    unfinished = [omission.text for omission in omissions if omission.blocks_pass and not omission.leaves_warn]
    assert [f' failed: "{line}". ' in text for text in unfinished] == [True]


@pytest.mark.parametrize(
    "name",
    [
        *("NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE"),
        *("NCCL_IB_DISABLE", "NCCL_NET", "NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS"),
    ],
)
def test_settings_that_change_the_path_of_a_collective(read, sample, name):
    (collective,) = read(f"$ {name}=1 NCCL_DEBUG=WARN ./all_reduce_perf\n{sample('nccl.txt')}").collectives
    assert collective.settings == {name: "1"}


@pytest.mark.parametrize("name", ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_variables_that_choose_gpus(read, sample, name):
    assert [gpu.index for gpu in read(f"$ export {name}=4,6\n$ ./nvbandwidth\n{sample('nvbandwidth.txt')}").gpus] == [
        4,
        6,
    ]


@pytest.mark.parametrize(
    ("program", "operation"),
    {
        "all_gather": "all-gather",
        "alltoall": "all-to-all",
        "alltoallv": "all-to-all",
        "reduce_scatter": "reduce-scatter",
        "ReduceScatter": "reduce-scatter",
        "AllGather": "all-gather",
        "AllReduce": "all-reduce",
        "some_other": "some-other",
    }.items(),
)
def test_the_programs_of_nccl_tests(read, sample, program, operation):
    assert read(sample("nccl.txt").replace("all_reduce", program)).collectives[0].operation == operation


def test_invisible_characters():
    assert clean("a\xa0b\u2007c\u202fd\u200be\ufefff\0g") == "a b c defg"


@pytest.mark.parametrize("fence", ["```", "```text", "~~~", "~~~console", "<pre>", "</code>"])
def test_fences_leave_their_line_empty(fence):
    assert clean(f"above\n{fence}\nbelow\n") == "above\n\nbelow\n"
