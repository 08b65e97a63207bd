"""A line for each row of the kernel readers' tables, so that no spelling of a fault goes untested."""

import pytest

from gpuproof.readers.kernel import amdgpu, host_trouble, machine_checks, mlx5, nvrm, pci_tree, pcie_errors, pcie_limits
from gpuproof.readers.kernel.signs import topic_of

AMD, MCE, APEI = "amdgpu 0000:05:00.0: amdgpu: ", "mce: [Hardware Error]: ", "{1}[Hardware Error]: "
PORT, CARD = "pcieport 0000:3a:02.0: ", "mlx5_core 0000:0c:00.0"
FATAL = PORT + "PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer"
BANK = MCE + "CPU 3: Machine Check: 0 Bank 5: {}00000000000108"
GPU, DISK = (
    "pci 0000:3b:00.0: [10de:2330] type 00 class 0x030200",
    "pci 0000:3b:00.0: [144d:a80a] type 00 class 0x010802",
)
BRIDGE = "pci 0000:3a:02.0: PCI bridge to [bus 3b-3c]"
NO_CALLBACK = "nvidia 0000:3b:00.0: AER: can't recover (no error_detected callback)"
STORM = 25


def each(start, *messages):
    return [[start + message] for message in messages]


# By what they give: the kind of event or the Xid, and the device.
LOGS = {
    ("amdgpu-lost", "0000:05:00"): each(AMD, "device lost from bus!"),
    ("amdgpu-bad-memory", "0000:05:00"): each(
        AMD,
        "2 uncorrectable hardware errors detected in umc block",
        "1 new deferred hardware errors detected in umc block",
    ),
    ("amdgpu-uncorrectable", "0000:05:00"): each(
        AMD,
        "1 uncorrectable hardware errors detected in gfx block",
        "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        "Poison is consumed by client 10, kick off gpu reset flow",
        "RAS poison consumption, unmap queue flow succeeded: client id 10",
    ),
    ("amdgpu-corrected-storm", "0000:05:00"): [
        [AMD + "300 new correctable hardware errors detected in umc block"],
        [AMD + "7 correctable hardware errors detected in umc block"] * STORM,
    ],
    ("amdgpu-worn-memory", "0000:05:00"): each(
        AMD, "Saved bad pages 130 reaches threshold value 128", "RAS records:130 exceed threshold:128"
    ),
    ("amdgpu-start-failed", "0000:05:00"): [
        [AMD + "Fatal error during GPU init"],
        ["amdgpu: probe of 0000:05:00.0 failed with error -110"],
        ["amdgpu 0000:05:00.0: probe with driver amdgpu failed with error -110"],
    ],
    ("amdgpu-reset-failed", "0000:05:00"): each(
        AMD,
        "GPU reset(1) failed",
        "GPU reset end with ret = -110",
        "GPU Recovery Failed: -110",
        "ASIC reset failed with error, -110 for drm dev, 0000:05:00.0",
    ),
    ("amdgpu-hang", "0000:05:00"): each(
        AMD,
        "ring sdma0 timeout, signaled seq=1, emitted seq=2",
        "qcm fence wait loop timeout expired",
        "MES might be in unrecoverable state, issue a GPU reset",
        "MES failed to respond to msg=REMOVE_QUEUE",
    ),
    ("amdgpu-overheated", "0000:05:00"): each(
        AMD, "ERROR: GPU over temperature range(SW CTF) detected!", "ERROR: GPU HW Critical Temperature Fault(aka CTF)!"
    ),
    ("amdgpu-throttled", "0000:05:00"): each(AMD, "WARN: GPU thermal throttling temperature reached"),
    ("amdgpu-page-fault", "0000:05:00"): each(
        AMD, "[gfxhub0] retry page fault (src_id:0 ring:0 vmid:3)", "GPU fault detected: 146 0x0000480c"
    ),
    ("amdgpu-reset", "0000:05:00"): [
        [AMD + "GPU reset begin!", AMD + detail]
        for detail in ("GPU reset(1) succeeded!", "[Hardware Error]: Accelerator Check Architecture events logged")
    ],
    ("mce-bad-memory", None): [
        ["EDAC MC0: 1 UE memory read error on DIMM_A1", "EDAC skx MC0: HANDLING MCE MEMORY ERROR"],
        ["mce: Uncorrected hardware memory error in user-access at 1f00"],
        ["MCE: Killing python:77 due to hardware memory corruption fault at 7f00"],
        ["Memory failure: 0x1f00: recovery action for dirty LRU page: Failed"],
        ["[Hardware Error]: Deferred error, no action required."],
        [
            APEI + "event severity: recoverable",
            APEI + " Error 0, type: recoverable",
            APEI + "  section_type: memory error",
        ],
    ],
    ("mce-fatal", None): [
        *([BANK.format(status), MCE + "TSC 0 ADDR 1f"] for status in ("be", "fe")),
        ["Kernel panic - not syncing: Fatal local machine check"],
        [MCE + "Machine check: Processor context corrupt"],
        [
            "[Hardware Error]: System Fatal error.",
            "[Hardware Error]: Load Store Unit Ext. Error Code: 0, a parity error",
        ],
        ["[Hardware Error]: Uncorrected, software containable error."],
        [APEI + "event severity: fatal", APEI + " Error 0, type: fatal", APEI + "  error_type: 2, a failure"],
    ],
    ("mce-uncorrected", None): [
        *([BANK.format(status)] for status in ("ae", "ee")),
        [APEI + " Error 0, type: recoverable", APEI + "  section_type: general processor error"],
    ],
    ("mce-corrected-storm", None): [
        ["mce: CMCI storm detected: switching to poll mode"],
        ["EDAC MC0: 500 CE memory read error on DIMM_A1"],
        *([BANK.format(status)] * STORM for status in ("8c", "9c", "cc", "dc")),
        ["[Hardware Error]: Corrected error, no action required."] * STORM,
        [APEI + "event severity: corrected"] * STORM,
    ],
    ("cgroup-oom-kill", None): each(
        "", "Memory cgroup out of memory: Killed process 7 (python)", "oom-kill:constraint=CONSTRAINT_MEMCG,task=python"
    ),
    ("oom-kill", None): each(
        "",
        "Out of memory: Kill process 77 (python) score 900 or sacrifice child",
        "Out of memory (oom_kill_allocating_task): Killed process 77 (python)",
        "oom-kill:constraint=CONSTRAINT_NONE,task=python",
        "python invoked oom-killer: gfp_mask=0x100cca, order=0",
    ),
    ("cpu-lockup", None): each(
        "watchdog: ", "BUG: soft lockup - CPU#3 stuck for 22s!", "Watchdog detected hard LOCKUP on cpu 3"
    ),
    ("kernel-panic", None): each("", "Kernel panic - not syncing: Fatal exception"),
    ("mlx5-link-lost", "eth2"): [[f"{CARD} eth2: Link up", f"{CARD} eth2: Link down"]],
    ("mlx5-link-lost", "mlx5_2"): [[f"{CARD} mlx5_2: Port: 1 Link ACTIVE", f"{CARD} mlx5_2: Port: 1 Link DOWN"]],
    ("mlx5-module-error", "0000:0c:00"): each(CARD, ": Port module event[error]: module 0, Cable error, Bus stuck"),
    ("mlx5-hot", "0000:0c:00"): each(CARD, ": temp_warn:171: High temperature on sensors with bit set 0 1"),
    ("mlx5-firmware-error", "0000:0c:00"): each(
        CARD,
        ": poll_health:9: device's health compromised - reached miss count",
        ": print_health_info:423: Health issue observed, firmware internal error",
        ": poll_health:9: Fatal error 1 detected",
        ": wait_func:1: DESTROY_MKEY(0x202) timeout. Will cause a leak of a command resource",
    ),
    ("pcie-fatal", "0000:3a:02.0"): [
        [
            FATAL,
            PORT + "  device [8086:2030] error status/mask=00004000/00000000",
            PORT + "AER: device recovery failed",
        ],
        [FATAL, "pci 0000:3a:02.0:   device [8086:2030] error status/mask=00004000/00000000", "AER: can't find device"],
        [PORT + "AER: Uncorrected (Fatal) error received: 0000:3a:02.0"],
        [PORT + "DPC: ERR_FATAL detected"],
    ],
    ("pcie-uncorrected", "0000:3a:02.0"): each(
        PORT,
        "PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=Transaction Layer",
        "AER: Multiple Uncorrectable (Non-Fatal) error message received from 0000:00:00.0",
        "AER: aer_uncor_severity: 0x00062030",
        "DPC: unmasked uncorrectable error detected",
    ),
    ("pcie-corrected-storm", "0000:3a:02.0"): [
        [PORT + "PCIe Bus Error: severity=Corrected, type=Physical Layer"] * STORM,
        [PORT + "AER: Correctable error message received from 0000:3a:02.0"] * STORM,
    ],
    ("pcie-link-down", "0000:3a:02.0"): [
        [PORT + "pciehp: Slot(4): Card not present", PORT + "pciehp: Slot(4): Link Up"]
    ],
    ("pcie-fatal-on-gpu", "0000:3b:00"): [
        [FATAL, NO_CALLBACK],
        [FATAL, "nvidia 0000:3b:00.0: device has no AER-aware driver"],
        [FATAL, "amdgpu 0000:3b:00.0: PCI error: detected callback, state(2)!!"],
        *(
            [shows_gpu, BRIDGE, FATAL]
            for shows_gpu in (
                GPU,
                "pci 0000:3b:00.0: [1002:74a1] type 00 class 0x120000",
                "NVRM: GPU at PCI:0000:3b:00: GPU-aaaa",
                "nvidia 0000:3b:00.0: enabling device (0140 -> 0142)",
                "amdgpu 0000:3b:00.0: enabling device (0140 -> 0142)",
            )
        ),
    ],
    ("pcie-fatal-elsewhere", "0000:3b:00"): [
        [DISK, BRIDGE, FATAL],
        [FATAL, "nvme 0000:3b:00.0: frozen state error detected, reset controller"],
        [FATAL, "mlx5_core 0000:3b:00.0: mlx5_pci_err_detected Device state = 2 health sensors: 1"],
    ],
    ("pcie-narrow-link", "0000:3b:00"): [
        [
            GPU,
            "pci 0000:3b:00.0: 126.028 Gb/s available PCIe bandwidth, limited by 32.0 GT/s PCIe x4 link "
            "at 0000:3a:02.0 "
            "(capable of 504.112 Gb/s with 32.0 GT/s PCIe x16 link)",
        ]
    ],
    ("nvidia-start-failed", "0000:3b:00"): each(
        "",
        "NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x24:0x72:1568)",
        "NVRM: GPU 0000:3b:00.0: rm_init_adapter failed, device minor number 1",
        "nvidia: probe of 0000:3b:00.0 failed with error -1",
        "nvidia 0000:3b:00.0: probe with driver nvidia failed with error -1",
    ),
    ("nvidia-start-failed", None): each("NVRM: ", "The NVIDIA probe routine failed for 1 device(s)."),
    ("nvidia-version-mismatch", None): each("NVRM: ", "API mismatch: the client has the version 570.86.15, but"),
    ("nvidia-gpus-taken", None): [
        [
            "NVRM: loading NVIDIA UNIX x86_64 Kernel Module",
            "NVRM: The NVIDIA probe routine was not called for 8 device(s).",
        ]
    ],
    (48, "0000:3b:00"): each("NVRM: ", "Xid (PCI:0000:3b:00): 48, pid=77, Double bit error"),
    (79, "0000:3b:00"): [
        ["NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."],
        [
            "NVRM: The NVIDIA GPU 0000:3b:00.0",
            "NVRM: (PCI ID: 10de:2330) installed in this system has",
            "NVRM: fallen off the bus",
        ],
    ],
}
HARMLESS = [AMD + "0 uncorrectable hardware errors detected in umc block"]
DAMAGED = ["NVRM: Xid (PCI:0000:3b"]
ROWS = [
    pytest.param(given, lines, id=f"{given[0]}-{n}") for given, logs in LOGS.items() for n, lines in enumerate(logs)
]


def dmesg(lines):
    return "".join(f"[{1000 + number}.000000] {line}\n" for number, line in enumerate(lines))


@pytest.mark.parametrize(("given", "lines"), ROWS)
def test_lines_give_their_event_and_are_wholly_understood(read, given, lines):
    record = read(dmesg(lines))
    found = [(event.kind, event.bus_id or event.port) for event in record.events]
    assert [*found, *((xid.code, xid.bus_id) for xid in record.xids)] == [given]
    assert [omission.text for omission in record.omissions] == []
    (logged,) = *record.events, *record.xids
    assert logged.moment.uptime_s == 999 + logged.origin.line
    assert (logged.message or "") in lines[logged.origin.line - 1]


def test_a_count_of_no_errors_is_understood_and_a_cut_xid_is_not(read):
    harmless, damaged = (read(dmesg(["Linux version 6.8.0", *lines])) for lines in (HARMLESS, DAMAGED))
    assert harmless.events == []
    assert [omission.text for omission in harmless.omissions] == [
        "The kernel log has no Xid line, which doesn't show that the GPUs work."
    ]
    assert [omission.blocks_pass for omission in damaged.omissions] == [True]


@pytest.mark.parametrize(
    "signs",
    [module.SIGNS for module in (amdgpu, host_trouble, machine_checks, mlx5, nvrm, pci_tree, pcie_errors, pcie_limits)],
    ids=lambda signs: signs[0].kind,
)
def test_every_sign_has_a_line(signs):
    lines = {*HARMLESS, *DAMAGED, *(line for logs in LOGS.values() for log in logs for line in log)}
    met = {topic.sign for line in lines if (topic := topic_of(line, line.lower(), signs))}
    assert [(sign.kind, sign.words) for sign in signs if sign not in met] == []
