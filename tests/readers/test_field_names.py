"""Each name under which a tool has printed a figure, with the figure that it must give."""

import numpy as np
import pytest

from gpuproof.readers.amd import smi_fields as amd_fields
from gpuproof.readers.diagnostics.dcgm_errors import kinds_of
from gpuproof.readers.status import dcgm_fields, smi_fields


def figures_of(record):
    """Of its only GPU: details, counters, the last of each sensor and reason, and Xids."""
    (gpu,) = record.gpus
    found = gpu.model_dump(exclude_defaults=True, exclude={"index", "origin"})
    for look in record.health:
        found |= look.model_dump(exclude_defaults=True, exclude={"gpu", "origin"})
    for series in record.telemetry:
        found |= {name: float(channel.mean[-1]) for name, channel in series.channels.items()}
        found |= {name: float(shares[-1]) for name, shares in series.reasons.items()}
    for link in ("pcie_max", "pcie_loaded"):
        found |= {f"{link}_{name}": value for name, value in found.pop(link, {}).items()}
    return found


def each_name(table):
    rows = [(name, *row) for names, *row in table for name in names.split(", ")]
    return pytest.mark.parametrize(("name", "printed", "figure", "value"), rows, ids=[row[0] for row in rows])


# The heading of `dcgmi dmon`, then the exporter's names.
DCGM = [
    ("TMPTR, GPU_TEMP, GPU_TEMP_CELSIUS", 61, "temperature_c", 61),
    ("MMTMP, MEMORY_TEMP, MEMORY_TEMP_CELSIUS", 71, "memory_temperature_c", 71),
    ("GTLIMIT, GPU_TEMP_LIMIT, GPU_TEMP_MARGIN_CELSIUS", 25, "temperature_margin_c", 25),
    ("SDTMP, SLOWDOWN_TEMP, GPU_TEMP_SLOWDOWN_CELSIUS", 89, "slowdown_c", 89),
    ("SHTMP, SHUTDOWN_TEMP, GPU_TEMP_SHUTDOWN_CELSIUS", 92, "shutdown_c", 92),
    ("POWER, POWER_USAGE, BOARD_POWER_WATTS, POWINST, POWER_USAGE_INSTANT, BOARD_POWER_RAW_WATTS", 250, "power_w", 250),
    ("EPLMT, ENFORCED_POWER_LIMIT, BOARD_POWER_LIMIT_ENFORCED_WATTS", 300, "power_limit_w", 300),
    ("PMLMT, POWER_MGMT_LIMIT, BOARD_POWER_LIMIT_REQUESTED_WATTS", 300, "power_limit_w", 300),
    ("PMDEF, POWER_MGMT_LIMIT_DEF, BOARD_POWER_LIMIT_DEFAULT_WATTS", 400, "default_power_limit_w", 400),
    ("TOTEC, TOTAL_ENERGY_CONSUMPTION", 5000, "energy_j", 5),
    ("SMCLK, SM_CLOCK", 1410, "clock_mhz", 1410),
    ("SMMAX, MAX_SM_CLOCK", 1980, "max_clock_mhz", 1980),
    ("MMCLK, MEM_CLOCK", 1593, "memory_clock_mhz", 1593),
    ("FANSP, FAN_SPEED", 40, "fan_percent", 40),
    ("GPUTL, GPU_UTIL", 45, "utilisation_percent", 45),
    ("GRACT, PROF_GR_ENGINE_ACTIVE, PROF_GR_ENGINE_UTIL_RATIO", 0.5, "utilisation_percent", 50),
    ("MCUTL, MEM_COPY_UTIL", 30, "memory_utilisation_percent", 30),
    ("DRAMA, PROF_DRAM_ACTIVE, PROF_DRAM_UTIL_RATIO", 0.25, "memory_utilisation_percent", 25),
    ("FBUSD, FB_USED", 4000, "memory_used_mib", 4000),
    ("FBTTL, FB_TOTAL", 81920, "memory_total_mib", 81920),
    ("DVCCTR, CLOCK_THROTTLE_REASONS, CLOCKS_EVENT_REASONS", 0x40, "reason_bits", 0x40),
    ("PCILG, PCIE_LINK_GEN", 3, "pcie_generation", 3),
    ("PCILW, PCIE_LINK_WIDTH", 8, "pcie_lanes", 8),
    ("PCIMG, PCIE_MAX_LINK_GEN", 4, "pcie_max_generation", 4),
    ("PCIMW, PCIE_MAX_LINK_WIDTH", 16, "pcie_max_lanes", 16),
    ("XIDER, XID_ERRORS, XID_ERROR", 79, "xid", 79),
    ("ESVTL, ECC_SBE_VOL_TOTAL", 3, "ecc_corrected", 3),
    ("EDVTL, ECC_DBE_VOL_TOTAL, EDVDV, ECC_DBE_VOL_DEV", 3, "ecc_uncorrected", 3),
    ("EDATL, ECC_DBE_AGG_TOTAL, EDADV, ECC_DBE_AGG_DEV", 3, "ecc_uncorrected_lifetime", 3),
    ("CRMPS, CORRECTABLE_REMAPPED_ROWS, ROW_REMAP_CORRECTABLE_TOTAL", 3, "rows_remapped_corrected", 3),
    ("URMPS, UNCORRECTABLE_REMAPPED_ROWS, ROW_REMAP_UNCORRECTABLE_TOTAL", 3, "rows_remapped_uncorrected", 3),
    ("ECCTHRSRM, THRESHOLD_SRM, SRAM_EXCEEDED", 1, "sram_threshold_exceeded", 1),
    ("RPCTR, PCIE_REPLAY_COUNTER, PCIE_REPLAY_TOTAL", 3, "pcie_replays", 3),
    ("TVIOL, THERMAL_VIOLATION", 2e9, "thermal_slowdown_s", 2),
    ("CLKEPBSNS, CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS", 2e9, "power_brake_s", 2),
    ("RPSBE, RETIRED_SBE, PAGE_RETIRED_SBE_TOTAL, RPDBE, RETIRED_DBE, PAGE_RETIRED_DBE_TOTAL", 3, "pages_retired", 3),
    ("RRP, ROW_REMAP_PENDING, RPPEN, RETIRED_PENDING, PAGE_RETIRED_PENDING", 1, "remap_pending", 1),
    ("RRF, ROW_REMAP_FAILURE, ROW_REMAP_FAILED", 1, "remap_failed", 1),
    ("MEMUNR, MEMORY_UNREPAIRABLE_FLAG, MEMORY_UNREPAIRABLE", 1, "remap_failed", 1),
    ("NFELT, NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, NVLINK_CRC_FLIT_ERROR_TOTAL", 3, "nvlink_errors", 3),
    ("NDELT, NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, NVLINK_CRC_DATA_ERROR_TOTAL", 3, "nvlink_errors", 3),
    ("NRELT, NVLINK_REPLAY_ERROR_COUNT_TOTAL, NVLINK_REPLAY_ERROR_TOTAL", 3, "nvlink_errors", 3),
    ("NRCLT, NVLINK_RECOVERY_ERROR_COUNT_TOTAL, NVLINK_RECOVERY_ERROR_TOTAL", 3, "nvlink_errors", 3),
]


@each_name(DCGM)
def test_dcgms_names(name, printed, figure, value):
    columns = dcgm_fields.translate({name.lower(): np.array([float(printed)])})
    assert {column: float(values[0]) for column, values in columns.items()} == {figure: pytest.approx(value)}


def test_dcgm_has_no_other_names():
    assert {name.lower() for names, *_ in DCGM for name in names.split(", ")} == dcgm_fields.FIELD_NAMES


@pytest.mark.parametrize("blank", [0x7FFFFFF0, 2**47])
def test_only_dcgms_16_blanks_are_missing(blank):
    counts = dcgm_fields.translate({"rpctr": blank + np.array([-1.0, 0, 15, 16])})["pcie_replays"]
    assert np.isnan(counts).tolist() == [False, True, True, False]


def test_dcgms_first_field_with_a_value_wins_and_counts_add_up():
    first, second = np.array([np.nan, 2, np.nan]), np.array([3, 4, np.nan])
    columns = dcgm_fields.translate({"eplmt": first, "pmlmt": second, "rpsbe": first, "rpdbe": second})
    np.testing.assert_array_equal(columns["power_limit_w"], [3, 2, np.nan])
    np.testing.assert_array_equal(columns["pages_retired"], [3, 6, np.nan])


REASONS, COUNTERS, POWER = "Clocks Event Reasons", "Clocks Event Reasons Counters", "GPU Power Readings"
SMI = [
    ("Serial Number", "1650", "serial", "1650"),
    ("VBIOS Version", "92.00.11", "vbios", "92.00.11"),
    ("ECC Mode/Current", "Disabled", "ecc_enabled", False),
    ("MIG Mode/Current", "Enabled", "mig_enabled", True),
    ("GPU Virtualization Mode/Virtualization Mode", "VGPU", "vgpu", True),
    ("GPU Recovery Action", "Reboot", "recovery_action", "Reboot"),
    ("GPU Reset Status/Reset Required", "Yes", "recovery_action", "Reset"),
    ("GPU Reset Status/Drain and Reset Recommended", "Yes", "recovery_action", "Drain and Reset"),
    ("Fabric/State", "In Progress", "fabric", {"state": "In Progress"}),
    ("Fabric/Status", "Timeout", "fabric", {"error": "Timeout"}),
    ("Fabric/Health/Summary", "Limited Capacity", "fabric", {"summary": "Limited Capacity"}),
    ("Fabric/Health/Bandwidth", "Degraded", "fabric", {"bandwidth_degraded": True}),
    ("Fabric/Health/Route Recovery in progress", "True", "fabric", {"route_recovery": True}),
    ("Fabric/Health/Route Unhealthy", "False", "fabric", {"route_unhealthy": False}),
    ("Fabric/Health/Access Timeout Recovery", "True", "fabric", {"access_timeout_recovery": True}),
    ("Fabric/Health/Incorrect Configuration", "No Partition", "fabric", {"incorrect_configuration": "No Partition"}),
    ("Temperature/Memory Current Temp", "71 C", "memory_temperature_c", 71),
    ("Temperature/GPU T.Limit Temp, Temperature/GPU Current T.Limit Temp", "25 C", "temperature_margin_c", 25),
    (
        f"Power Readings/Power Draw, {POWER}/Average Power Draw, {POWER}/Instantaneous Power Draw",
        "9.5 W",
        "power_w",
        9.5,
    ),
    ("Power Readings/Enforced Power Limit, Power Readings/Power Limit", "300.00 W", "power_limit_w", 300),
    (f"{POWER}/GPU Ceiling Power Limit/Current Power Limit", "300.00 W", "power_limit_w", 300),
    ("Clocks/SM, Clocks/Graphics", "1410 MHz", "clock_mhz", 1410),
    ("Fan Speed", "40 %", "fan_percent", 40),
    ("ECC Errors/Volatile/SRAM Correctable, ECC Errors/Volatile/Single Bit/Total", "3", "ecc_corrected", 3),
    *(
        (f"ECC Errors/{span}/{key}", "3", figure, 3)
        for span, figure in (("Volatile", "ecc_uncorrected"), ("Aggregate", "ecc_uncorrected_lifetime"))
        for key in (
            *("SRAM Uncorrectable", "SRAM Uncorrectable Parity", "SRAM Uncorrectable SEC-DED"),
            *("DRAM Uncorrectable", "Double Bit/Total"),
        )
    ),
    ("ECC Errors/Aggregate/SRAM Threshold Exceeded", "Yes", "sram_threshold_exceeded", True),
    ("Retired Pages/Single Bit ECC, Retired Pages/Double Bit ECC", "3", "pages_retired", 3),
    (
        "Remapped Rows/Pending, Retired Pages/Pending, Retired Pages/Pending Page Blacklist",
        "Yes",
        "remap_pending",
        True,
    ),
    ("ECC Errors/Channel Repair Pending, ECC Errors/TPC Repair Pending", "Yes", "remap_pending", True),
    ("Remapped Rows/Remapping Failure Occurred, ECC Errors/Unrepairable Memory", "Yes", "remap_failed", True),
    (f"{REASONS}/Applications Clocks Setting", "Active", "user_clocks", 1),
    (f"{REASONS}/SW Power Cap, Clocks Throttle Reasons/SW Power Cap", "Active", "power_cap", 1),
    (f"{REASONS}/HW Thermal Slowdown, {REASONS}/SW Thermal Slowdown", "Active", "thermal", 1),
    (f"{COUNTERS}/SW Thermal Slowdown, {COUNTERS}/HW Thermal Slowdown", "2000000 us", "thermal_slowdown_s", 2),
    (f"{COUNTERS}/HW Power Braking", "2000000 us", "power_brake_s", 2),
]


@each_name(SMI)
def test_the_keys_of_nvidia_smi(read, name, printed, figure, value):
    lines = [f"{'    ' * depth}{key}" for depth, key in enumerate(name.split("/"), start=1)]
    head = "==============NVSMI LOG==============\n\nGPU 00000000:1A:00.0\n    Product Name : NVIDIA L4\n"
    text = head + "\n".join(lines) + f"    : {printed}\n    Processes : None\n"
    assert figures_of(read(text))[figure] == value


XML_COUNTER = "clocks_event_reasons_counters/clocks_event_reasons_counters_"
SMI_XML = [
    ("serial", "1650", "serial", "1650"),
    ("ecc_mode/current_ecc", "Enabled", "ecc_enabled", True),
    ("mig_mode/current_mig", "Enabled", "mig_enabled", True),
    ("temperature/memory_temp", "71 C", "memory_temperature_c", 71),
    ("temperature/gpu_temp_tlimit", "25 C", "temperature_margin_c", 25),
    ("temperature/gpu_temp_max_threshold", "92 C", "shutdown_c", 92),
    ("gpu_power_readings/instant_power_draw", "9.5 W", "power_w", 9.5),
    ("clocks/graphics_clock", "1410 MHz", "clock_mhz", 1410),
    ("clocks/mem_clock", "1593 MHz", "memory_clock_mhz", 1593),
    ("remapped_rows/remapped_row_corr", "3", "rows_remapped_corrected", 3),
    ("remapped_rows/remapped_row_unc", "3", "rows_remapped_uncorrected", 3),
    ("remapped_rows/remapped_row_pending, retired_pages/pending_blacklist", "Yes", "remap_pending", True),
    ("remapped_rows/remapped_row_failure", "Yes", "remap_failed", True),
    (f"{XML_COUNTER}sw_therm_slowdown, {XML_COUNTER}hw_therm_slowdown", "2000000 us", "thermal_slowdown_s", 2),
    (f"{XML_COUNTER}hw_power_brake", "2000000 us", "power_brake_s", 2),
]


@each_name(SMI_XML)
def test_the_tags_of_nvidia_smi(read, name, printed, figure, value):
    inner = printed
    for tag in reversed(name.split("/")):
        inner = f"<{tag}>{inner}</{tag}>"
    gpu = f'<gpu id="00000000:1A:00.0">\n<product_name>NVIDIA L4</product_name>\n{inner}\n</gpu>'
    assert figures_of(read(f'<?xml version="1.0" ?>\n<nvidia_smi_log>\n{gpu}\n</nvidia_smi_log>\n'))[figure] == value


def test_every_figure_of_nvidia_smi_is_in_a_case_or_the_sample(read, sample):
    record = read(sample("nvidia-smi-q.txt"))
    record.gpus, record.health, record.telemetry = record.gpus[:1], record.health[:1], record.telemetry[:1]
    assert {*smi_fields.MEASURES, *smi_fields.SUMS} <= {*figures_of(record), *(row[2] for row in SMI + SMI_XML)}


@each_name(
    [
        ("temp, gtemp", 61, "temperature_c", 61),
        ("mtemp", 71, "memory_temperature_c", 71),
        ("fb", 4000, "memory_used_mib", 4000),
        ("tviol", 1, "thermal", 1),
        ("sbecc", 3, "ecc_corrected", 3),
        ("dbecc", 3, "ecc_uncorrected_lifetime", 3),
    ]
)
def test_the_columns_of_dmon(read, name, printed, figure, value):
    routine = "enc dec jpg ofa bar1 ccpm rxpci txpci"
    record = read(f"# gpu pwr {name} {routine}\n    0 250 {printed}{' 5' * 8}\n")
    assert (figures_of(record), record.omissions) == ({"power_w": 250, figure: value}, [])


# With a dot, a key in a section of `metric` or `static`. Without, a key or a title of `monitor`.
AMD = [
    ("timestamp", "1700000000", "clock_s", 1_700_000_000),
    ("power.socket_power, power.average_socket_power, power.current_power", "702 W", "power_w", 702),
    ("power_usage, power", "702 W", "power_w", 702),
    ("limit.socket_power, limit.socket_power_limit, limit.current_power", "750 W", "power_limit_w", 750),
    ("power.power_limit, max_power, pwr_cap", "750 W", "power_limit_w", 750),
    ("temperature.edge", "50 C", "edge_c", 50),
    ("temperature.hotspot, hotspot_temperature, gpu_temp, gpu_t", "71 C", "hotspot_c", 71),
    ("temperature.mem, memory_temperature, mem_temp, mem_t", "61 C", "memory_temperature_c", 61),
    ("limit.slowdown_edge_temperature", "100 C", "edge_limit_c", 100),
    ("limit.slowdown_hotspot_temperature", "110 C", "hotspot_limit_c", 110),
    ("usage.gfx_activity, usage.gfx_usage, gfx, gfx_util, gfx%", "98 %", "utilisation_percent", 98),
    ("usage.umc_activity, usage.mem_usage, mem, mem_util, mem%", "40 %", "memory_utilisation_percent", 40),
    ("clock.gfx_clk, clock.gfx_cur_clk, clock.gfx_7_clk, gfx_clock, gfx_clk", "2050 MHz", "clock_mhz", 2050),
    ("clock.gfx_0_max_clk, clock.gfx_max_clk", "2100 MHz", "max_clock_mhz", 2100),
    ("clock.mem_0_clk, clock.mem_clk, clock.mem_cur_clk, mem_clock, mem_clk", "900 MHz", "memory_clock_mhz", 900),
    ("mem_usage.used_vram, vram_used", "283 MB", "memory_used_mib", 283),
    ("mem_usage.total_vram, vram.size, vram_total", "192 GB", "memory_total_mib", 192 * 1024),
    ("fan.usage", "30 %", "fan_percent", 30),
    ("ecc.total_correctable_count, ecc.total_correctable, ecc.correctable", "3", "ecc_corrected", 3),
    ("single_bit_ecc, single_ecc, ecc_blocks.umc_correctable_count", "3", "ecc_corrected", 3),
    ("ecc.total_uncorrectable_count, ecc.total_uncorrectable, ecc.uncorrectable", "3", "ecc_uncorrected", 3),
    ("double_bit_ecc, double_ecc, ecc_block.gfx_uncorrectable", "3", "ecc_uncorrected", 3),
    ("ecc.total_deferred_count, ecc_blocks.umc_deferred_count", "3", "ecc_deferred", 3),
    ("pcie.replay_count, pcie_replay", "3", "pcie_replays", 3),
    ("pcie.width, pcie.current_width, pcie.current_lanes", "8", "pcie_lanes", 8),
    *(
        ("pcie.speed, pcie.current_speed", f"{gt_s} GT/s", "pcie_generation", generation)
        for generation, gt_s in enumerate((2.5, 5, 8, 16, 32, 64), start=1)
    ),
    ("bus.max_pcie_width, bus.max_pcie_lanes", "16", "pcie_max_lanes", 16),
    ("bus.max_pcie_speed", "32 GT/s", "pcie_max_generation", 5),
]


def amd_look(values):
    unreadable = []
    look = amd_fields.look_of(amd_fields.Fields(0, 0, {"name": "AMD Instinct MI300X"} | values), unreadable)
    assert unreadable == [] and all(map(amd_fields.is_known, values))
    return look


@each_name(AMD)
def test_the_names_of_amd_smi(name, printed, figure, value):
    assert amd_look({name: printed}).figures[figure] == value


@pytest.mark.parametrize(
    ("name", "printed", "kind", "words"),
    [
        ("tviol", "40 %", "amd-thermal-throttle", "SOCKET_THERMAL_VIOLATION 40%"),
        ("hbm_tviol", "40 %", "amd-thermal-throttle", "HBM_THERMAL_VIOLATION 40%"),
        ("vr_tviol", "40 %", "amd-thermal-throttle", "VR_THERMAL_VIOLATION 40%"),
        ("phot_tviol", "40 %", "amd-prochot", "PROCHOT_VIOLATION 40%"),
        ("throttle.prochot_violation_status", "ACTIVE", "amd-prochot", "PROCHOT_VIOLATION 100%"),
        ("ecc.total_deferred_count", "2", "amd-deferred-error", "DEFERRED_COUNT: 2"),
        ("ras.bad_page_threshold_exceeded", "True", "amd-bad-pages", "BAD_PAGE_THRESHOLD_EXCEEDED: True"),
        ("xgmi_err", "AMDSMI_XGMI_STATUS_ERROR", "amd-xgmi-error", "XGMI_ERR: AMDSMI_XGMI_STATUS_ERROR"),
        ("xgmi_err", "XGMI_STATUS_MULTIPLE_ERRORS", "amd-xgmi-error", "XGMI_ERR: XGMI_STATUS_MULTIPLE_ERRORS"),
        ("xgmi_links_down", "u d", "amd-xgmi-down", "U D"),
    ],
)
def test_the_faults_of_amd_smi(name, printed, kind, words):
    assert amd_look({name: printed}).events == {kind: words}


def test_amd_smis_details_and_power_cap():
    details = {"asic.market_name": "MI210", "bus.bdf": "0000:05:00.0", "vbios.version": "022.040"}
    look = amd_look(details | {"gfx": "99", "pviol": "1 %"})
    assert (look.details, look.figures["power_cap"]) == (
        {"model": "MI210", "bus_id": "0000:05:00.0", "vbios": "022.040"},
        1,
    )


# By kind: the codes of dcgmError_t, and messages.
DCGM_ERRORS = {
    "memory-worn-out": (
        [7, 8, 80, 118, 132],
        [
            "row remapping failed",
            "64 retired pages have been detected",
            "SRAM threshold exceeded",
            "unrepairable memory",
        ],
    ),
    "repair-pending": ([6, 83, 85], ["row remappings are pending", "A pending retired page has been detected"]),
    "memory-error": (
        [4, 52, 57, 58, 79, 81, 103, 106],
        [
            *("a volatile double-bit ECC error", "Found 96 faulty memory elements", "had an uncontained error"),
            *("uncorrectable ECC error", "memory errors were detected", "Device 2 recorded 5 errors during memtest"),
        ],
    ),
    "memory-wear": ([5, 84, 102, 105, 131], ["single-bit ECC errors", "rows were remapped", "had a contained error"]),
    "wrong-results": ([111], ["Found 3 NaN-value memory elements"]),
    "thermal": ([10, 40, 41], ["Thermal violations totaling 4 seconds", "clocks_event_reason_sw_thermal_slowdown"]),
    "too-hot": ([42], ["exceeded user-specified maximum allowed temperature 80"]),
    "power-brake": ([], ["hw_power_brake"]),
    "slowdown": ([], ["clocks_event_reason_hw_slowdown"]),
    "pcie-errors": ([3, 98, 104, 107], ["more than 8 PCIe replays per minute"]),
    "pcie-degraded": ([45, 46], ["GPU 2 is running at PCI link generation 1"]),
    "nvlink-errors": ([13, 16, 70, 71, 119, 121], ["Detected 5 NvLink errors", "nvlink_crc_flit_error_count_total"]),
    "nvlink-down": ([14, 15, 17, 88, 99, 100], ["Only 16 NvLinks are up out of the expected 18"]),
    "peer-corruption": ([86, 87, 113, 114, 115, 116], ["GPU 2 was unsuccessfully written to"]),
    "slow-copies": ([30, 31], ["did not meet minimum required bandwidth", "exceeded maximum allowed latency"]),
    "slow-memory": ([62], ["GPU 2 only achieved a memory bandwidth of 900 GB/s"]),
    "slow-compute": ([50, 110], ["Detected 9.0 GFLOPs for GPU 2 which is below the threshold"]),
    "fabric": ([108, 112, 122, 123], ["Fabric Manager (Cluster UUID: 0, Clique ID: 0) training not started"]),
    "reset-required": ([125, 126, 127, 128], ["Recovery action: 1 (GPU_RESET)"]),
    "gpu-lost": ([120], ["GPU 2 has fallen off the bus"]),
    "inforom": ([9], ["A corrupt InfoROM has been detected in GPU 2"]),
}


def test_dcgms_codes_give_their_kind_and_no_other_code_gives_any():
    expected = {code: [f"dcgm-{kind}"] for kind, (codes, _) in DCGM_ERRORS.items() for code in codes}
    assert {code: kinds for code in range(200) if (kinds := kinds_of("", code))} == expected


@pytest.mark.parametrize("kind", DCGM_ERRORS)
def test_dcgms_words_outrank_its_code(kind):
    for message in DCGM_ERRORS[kind][1]:
        assert kinds_of(message, 9) == [f"dcgm-{kind}"], message


@pytest.mark.parametrize(
    "counter",
    [
        *("Replay Errors", "CRC Errors", "CRC Flit Errors", "CRC Data Errors", "Data CRC Errors", "FLIT CRC Errors"),
        *("Rx Errors", "Rx remote Errors", "Rx General Errors", "Malformed packet Errors", "Buffer overrun Errors"),
        *("Local link integrity Errors", "Effective Errors", "Symbol Errors", "ECC Errors", "Recovery Errors"),
        *("Total link recovery events", "Link recovery successful events", "Link recovery failed events"),
    ],
)
def test_the_counters_of_nvlink(read, counter):
    (look,) = read(f"GPU 0: NVIDIA B200 (UUID: GPU-x)\n\t Link 0: {counter}: 2\n\t Link 1: {counter}: 3\n").health
    assert (look.nvlink_errors, look.nvlink_recoveries) == (5, 5 if "recovery" in counter.lower() else 0)
