"""Each word and unit that a column's name may have, with what the column then is."""

import math

import pytest

from gpuproof.readers.telemetry.fields import field_named, reasons_named
from gpuproof.readers.telemetry.flags import flag_value

NAMES = {
    "time": "timestamp ts t datetime stamp wall_time epoch unix_time iso utc elapsed elapsed_time mono monotonic rel "
    "relative uptime runtime offset sample_time local_time host_time",
    "date": "date date_utc",
    "index": "index idx id gpu_num gpu_number gpu_no gpu device card",
    "uuid": "uuid gpu_uuid",
    "bus_id": "pci.bus_id bus_id",
    "model": "name model product_name",
    "serial": "serial",
    "host": "host hostname node host_name",
    "driver_version": "driver_version",
    "phase": "phase stage",
    "simulated": "simulated",
    "caveat": "caveat",
    "notes": "gpuproof_notes",
    "utilisation_percent": (
        "utilization.gpu utilisation gpu_load busy sm_util gr_util compute_util usage gpu_use sm GPUUtil"
    ),
    "memory_utilisation_percent": "utilization.memory mem_controller_util mem_copy_util mem_bw_util mem_bandwidth_util",
    "memory_used_mib": "memory.used vram fb_used hbm_consumed used_mib memused",
    "memory_total_mib": "memory.total total_mib",
    "temperature_c": "temperature.gpu temp_deg_c nvml_temp edge_temp core_temp gputemp cur_temp_in_c nvidia_smi_temp",
    "memory_temperature_c": "temperature.memory memtemp",
    "temperature_margin_c": "temperature.gpu.tlimit",
    "power_w": "power.draw pwr board_power power_consumption power.draw.average mean_power power_inst cuda_power",
    "power_limit_w": "power.limit enforced.power.limit power_cap",
    "default_power_limit_w": "power.default_limit",
    "energy_j": "energy total_energy_consumption energy_counter",
    "clock_mhz": "clocks.sm clocks.current.graphics clk freq frequency smclk gclk pclk gfx_clock",
    "max_clock_mhz": "clocks.max.sm clocks.max.gr",
    "memory_clock_mhz": "clocks.mem",
    "fan_percent": "fan.speed fan_percent",
    "pcie_generation": "pcie.link.gen.current pcie.link.gen.gpucurrent pcie_generation",
    "pcie_lanes": "pcie.link.width.current pcie_lanes",
    "pcie_max_generation": "pcie.link.gen.max",
    "pcie_max_lanes": "pcie.link.width.max",
    "bits": (
        "clocks_event_reasons.active throttle_reason throttled_bits throttling_bitmask events_flags throttle_hex "
        "active_mask"
    ),
    "user_clocks": "clocks_event_reasons.applications_clocks_setting throttle_app_clocks application_setting",
    "power_cap": "clocks_event_reasons.sw_power_cap sw_power_capping power_throttle sw_power",
    "hardware_slowdown": "clocks_event_reasons.hw_slowdown hw_slow",
    "thermal": "clocks_event_reasons.sw_thermal_slowdown hw_thermal",
    "power_brake": "clocks_event_reasons.hw_power_brake_slowdown",
    "ecc_corrected": "ecc.errors.corrected.volatile.total",
    "ecc_uncorrected": "ecc.errors.uncorrected.volatile.total",
    "ecc_uncorrected_dram": "ecc.errors.uncorrected.volatile.dram ecc.errors.uncorrected.volatile.device_memory",
    "ecc_uncorrected_sram": "ecc.errors.uncorrected.volatile.sram",
    "ecc_uncorrected_lifetime": "ecc.errors.uncorrected.aggregate.total",
    "pages_retired_single": "retired_pages.single_bit_ecc.count retired_pages.sbe",
    "pages_retired_double": "retired_pages.double_bit.count retired_pages.dbe",
    "rows_remapped_corrected": "remapped_rows.correctable",
    "rows_remapped_uncorrected": "remapped_rows.uncorrectable",
    "remap_pending": "remapped_rows.pending retired_pages.pending",
    "remap_failed": "remapped_rows.failure",
    "sram_threshold_exceeded": "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded",
    "reset_required": "reset_status.reset_required",
    "recovery_action": "gpu_recovery_action",
    None: "cpu_temp current loss",
}


@pytest.mark.parametrize("role", NAMES)
def test_what_names_mean(role):
    names = NAMES[role].split()
    assert {name: getattr(field_named(name), "role", None) for name in names} == dict.fromkeys(names, role)


@pytest.mark.parametrize(
    ("name", "units", "printed", "value"),
    [
        ("util", "% pct percent percentage perc", 50, 50),
        ("power", "W watt watts", 250, 250),
        ("power", "mW milliwatts", 250_000, 250),
        ("power", "kW", 0.25, 250),
        ("sm", "MHz", 1500, 1500),
        ("sm", "GHz", 1.5, 1500),
        ("gpu", "C degC celsius ℃", 60, 60),
        ("gpu", "F fahrenheit", 140, 60),
        ("used", "MiB MB", 2048, 2048),
        ("used", "GiB GB", 2, 2048),
        ("used", "KiB kB", 2**21, 2048),
        ("used", "B bytes", 2**31, 2048),
        ("total", "J joules", 7200, 7200),
        ("total", "mJ millijoules", 7_200_000, 7200),
        ("total", "Wh", 2, 7200),
        ("elapsed", "s sec secs seconds", 120, 120),
        ("elapsed", "ms millis milliseconds", 120e3, 120),
        ("elapsed", "us", 120e6, 120),
        ("elapsed", "ns", 120e9, 120),
        ("elapsed", "minutes", 2, 120),
    ],
)
def test_units(name, units, printed, value):
    role = {"util": "utilisation_percent", "power": "power_w", "sm": "clock_mhz", "gpu": "temperature_c"}
    role |= {"used": "memory_used_mib", "total": "energy_j", "elapsed": "time"}
    for unit in units.split():
        field = field_named(f"{name} [{unit}]")
        assert (field.role, printed * field.unit.scale + field.unit.offset) == (role[name], pytest.approx(value)), unit


@pytest.mark.parametrize("name", ["gpu3_temp", "card.3.temp", "temp_3", "temp[3]", "temp 3 (C)", "g3 temp"])
def test_a_gpus_number_in_a_name(name):
    assert (field_named(name).role, field_named(name).group) == ("temperature_c", 3)


@pytest.mark.parametrize(
    ("name", "meaning"),
    {
        "gpu2_is_braking": ("power_brake", 2, False),
        "overheated": ("thermal", None, False),
        "thermal_ok": ("thermal", None, True),
        "is_pwr_limited": ("power_cap", None, False),
        "HardwareThrottleNow": ("hardware_slowdown", None, False),
        "gpu1_throttle_state": ("bits", 1, False),
        "clk_evt": ("bits", None, False),
        **dict.fromkeys(["cpu_throttle", "thermal_margin", "throttle_count", "thermal_alarm", "thermal %", "loss"]),
    }.items(),
)
def test_home_made_flags(name, meaning):
    field = reasons_named(name)
    assert (field and (field.role, field.group, field.is_negated)) == meaning


def test_the_cells_of_a_flag():
    raised = ["Active", "True", "yes", "1", "1.0", "on", "Y", "T", "throttled", "0x20", "64"]
    lowered = ["Not Active", "NotActive", "not_active", "inactive", "False", "no", "0", "0.0", "off", "N", "F", "0x00"]
    assert [flag_value(cell) for cell in raised] == [1] * len(raised)
    assert [flag_value(cell) for cell in [*lowered, "unthrottled", "not throttled"]] == [0] * (len(lowered) + 2)
    assert math.isnan(flag_value("N/A"))
