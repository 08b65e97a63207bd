"""What each event in the output of DCGM, lspci and the like means."""

from functools import partial

from gpuproof.analysis import finding_kinds as kinds
from gpuproof.analysis.finding_kinds import REPLACE, RESET
from gpuproof.analysis.problems import Problem
from gpuproof.analysis.story.happenings import Role
from gpuproof.analysis.subjects import Subject

_dcgm = partial(Problem, Subject.DIAGNOSTIC)
_pcie = partial(Problem, Subject.PCIE)
_RETEST = f"{RESET} If DCGM fails it again, have the card replaced."
_NVLINKS = "See which link with `nvidia-smi nvlink -s` and `-e`. Reseat a bridge, or have the board serviced."

# fmt: off
DIAGNOSTIC_EVENTS: dict[str, Problem] = {
    "dcgm-memory-worn-out": _dcgm(kinds.MEMORY_ERROR, "fail", "DCGM finds the memory of {} beyond repair.", REPLACE,
        Role.HARDWARE, "DCGM found the memory of {} beyond repair"),
    "dcgm-repair-pending": _dcgm(kinds.MEMORY_ERROR, "fail", "Bad memory on {} stays unrepaired until a reset.", "",
        Role.HARDWARE, "DCGM found bad memory on {}"),
    "dcgm-memory-error": _dcgm(kinds.MEMORY_ERROR, "fail", "DCGM found memory errors on {}.", _RETEST,
        Role.HARDWARE, "DCGM found memory errors on {}"),
    "dcgm-memory-wear": _dcgm(kinds.MEMORY_ERROR, "warn",
        "DCGM reports memory errors on {} that were corrected, repaired or contained.",
        "Reset the GPU when it is idle, and run DCGM again. If the counts grow, have the card replaced."),
    "dcgm-wrong-results": _dcgm(kinds.COMPUTE_ERROR, "fail", "DCGM got wrong results from {}.", "",
        Role.HARDWARE, "DCGM got wrong results from {}"),
    "dcgm-thermal": _dcgm(kinds.THERMAL_THROTTLE, "warn", "Heat slowed {} during DCGM's test."),
    "dcgm-too-hot": _dcgm(kinds.OVERHEATING, "warn", "DCGM's test took {} past its limit of temperature."),
    "dcgm-power-brake": _dcgm(kinds.POWER_BRAKE, "fail", "The server pulled the power brake on {} during DCGM's test."),
    "dcgm-slowdown": _dcgm(kinds.CLOCK_COLLAPSE, "warn", "The hardware slowed {} down during DCGM's test.",
        "Heat or a weak power supply does this. Check the cooling, the power cables and the BMC's log."),
    "dcgm-pcie-errors": _dcgm(kinds.LINK_ERRORS, "warn", "DCGM counted PCIe replay errors on {}."),
    "dcgm-pcie-degraded": _dcgm(kinds.DEGRADED_LINK, "warn", "DCGM finds the PCIe link of {} narrow or slow."),
    "dcgm-nvlink-errors": _dcgm(kinds.LINK_ERRORS, "warn", "DCGM counted NVLink errors on {}.", _NVLINKS),
    "dcgm-nvlink-down": _dcgm(kinds.DEGRADED_LINK, "fail", "DCGM finds NVLinks down on {}.", _NVLINKS),
    "dcgm-peer-corruption": _dcgm(kinds.DATA_CORRUPTION, "fail", "DCGM's copies between {} and a peer arrived corrupt.",
        "Run no multi-GPU jobs on it. On PCIe, turn off ACS and the IOMMU and test again; else have it repaired."),
    "dcgm-slow-copies": _dcgm(kinds.SLOW_HOST_LINK, "warn", "Copies of {} were slower than DCGM demands."),
    "dcgm-slow-memory": _dcgm(kinds.SLOW_MEMORY, "warn", "The memory of {} was slower than DCGM demands."),
    "dcgm-slow-compute": _dcgm(kinds.SLOW_COMPUTE, "warn", "Matmuls on {} were slower than DCGM demands."),
    "dcgm-fabric": _dcgm(kinds.FABRIC_NOT_READY, "fail", "DCGM finds the NVLink fabric not ready for {}."),
    "dcgm-reset-required": _dcgm(kinds.RESET_REQUIRED, "fail", "DCGM says that the driver asks for a reset of {}."),
    "dcgm-gpu-lost": _dcgm(kinds.GPU_LOST, "fail", "DCGM can't reach {}, which fell off the bus.", "",
        Role.HARDWARE, "DCGM found {} off the bus"),
    "dcgm-inforom": _dcgm(kinds.DRIVER_ERROR, "warn", "DCGM finds the InfoROM of {} corrupt.",
        "Power-cycle the node. If it stays corrupt, have the vendor flash the InfoROM or replace the card."),

    "check-fabric-not-ready": Problem(Subject.HOST, kinds.FABRIC_NOT_READY, "fail",
        "CUDA can't start on {}, as the NVLink fabric isn't ready."),

    "nvlink-slow": Problem(Subject.NVLINKS, kinds.DEGRADED_LINK, "warn", "An NVLink of {} is slower than its others.",
        _NVLINKS),

    "lspci-gpu-lost": Problem(Subject.WORK, kinds.GPU_LOST, "fail",
        "`lspci` gets no answer from {}, which fell off the bus.", "", Role.HARDWARE, "lspci found {} off the bus"),
    "lspci-nvswitch-lost": _pcie(kinds.FABRIC_NOT_READY, "fail", "`lspci` gets no answer from {}, an NVSwitch.",
        "Power-cycle the node. If it happens again, have the GPU board serviced.",
        Role.HARDWARE, "lspci found {}, an NVSwitch, off the bus"),
    "lspci-lost-lanes": _pcie(kinds.DEGRADED_LINK, "warn", "The PCIe link of {} is narrower than those of like GPUs."),
    "lspci-narrow": _pcie(kinds.DEGRADED_LINK, "warn", "The PCIe link of {} is narrower than the card can do.",
        "See how many lanes the slot is wired for. If it has more, reseat the card or its riser."),
    "lspci-narrow-slot": _pcie(kinds.DEGRADED_LINK, "warn", "The slot of {} has fewer PCIe lanes than the card.",
        "Nothing is broken, but copies to and from the CPU are slower. Use a wider slot, if there is one."),
    "lspci-older-generation": _pcie(kinds.DEGRADED_LINK, "warn",
        "The PCIe link of {} runs at an older generation than the card can do.",
        "If the slot is that old, this is its limit. If not, check its BIOS setting, and run lspci again under load."),
    "lspci-uplink": _pcie(kinds.DEGRADED_LINK, "warn", "A PCIe link between {} and the CPU trained below its best.",
        "Power-cycle the node. If it stays so, have the switch's cable or riser checked."),
    "lspci-uncorrectable": Problem(Subject.LINK_COUNTERS, kinds.LINK_ERRORS, "warn",
        "Uncorrectable PCIe errors have occurred between {} and the CPU.",
        "Look for AER in `sudo dmesg` to see when. If they come back after a reboot, reseat the card or its riser."),
    "lspci-acs": Problem(Subject.HOST, kinds.ACS_ENABLED, "warn",
        "ACS is on for {}: a PCIe switch sends the GPUs' traffic round by the CPU."),
    "lspci-acs-unplaced": Problem(Subject.HOST, kinds.ACS_ENABLED, "info",
        "ACS is on for {}. That matters only on a PCIe switch with GPUs behind it."),
}
# fmt: on
