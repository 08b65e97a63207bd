import gzip
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from telemetry.logs import HOT, IDLE, START, episodes, findings, make_log, mentions, stamp

import gpuproof
from gpuproof.errors import InputError
from gpuproof.readers.telemetry.fields import field_named
from gpuproof.record.record import Record
from gpuproof.record.run import Step
from gpuproof.record.telemetry import Mark, series_from_samples

LOG = make_log(lambda gpu, t: gpu == 1 and {"power": 140.5, "temp": 70}, gpus=(0, 1), times=range(37))
HEADER, *ROWS = LOG.splitlines()
EXPECTED = [(0, 37, 65, 280, 2.8), (1, 37, 70, 140.5, 1.405)]


def figures(assessment):
    return [
        (each.gpu, each.samples, each.temperature_max_c, each.power_mean_w, each.energy_wh and round(each.energy_wh, 3))
        for each in assessment.diagnosis.summaries
    ]


def with_times(spell):
    def respell(match):
        return spell(datetime.strptime(match[0], "%Y/%m/%d %H:%M:%S.%f"))

    return re.sub(r"(?m)^\d{4}[^,]+", respell, LOG)


def without_index(text):
    return re.sub(r"(?m)^([^,]+), [^,]+", r"\1", text)


def wide(header):
    return "\n".join([header, *(f"{1773478800 + t},65,280,70,140.5" for t in range(37))])


SAVED = {
    "units": re.sub(r"(\d+\.\d), (1900)", r"\1 W, \2 MHz", LOG),
    "units from halfway": LOG[:1500] + re.sub(r"(\d+\.\d), (1900)", r"\1 W, \2 MHz", LOG[1500:]),
    "titles": "run 7, seed 3\n\n# it's \"hot\n" + LOG,
    "repeated headers": "\n".join(f"{HEADER}\n{row}" for row in ROWS),
    "empty rows": LOG.replace("\n", "\n\n,,,,,,\n"),
    "no final newline": LOG.rstrip(),
    "crlf": LOG.replace("\n", "\r\n"),
    "utf-16": LOG.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(LOG.encode()),
    "tabs": LOG.replace(", ", "\t"),
    "decimal commas": re.sub(r"(\d)\.(\d)", r"\1,\2", LOG.replace(", ", ";")).replace("1900", "1.900"),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', LOG.replace(", ", ",")).replace("1900", "1,900"),
    "one cell a line": re.sub(r".+", r'"\g<0>"', LOG),
    "newest first": "\n".join([HEADER, *reversed(ROWS)]),
    "by GPU": "\n".join([HEADER, *ROWS[::2], *ROWS[1::2]]),
    "row numbers": "\n".join([f"index,{HEADER.replace('index', 'gpu')}", *(f"{n},{r}" for n, r in enumerate(ROWS))]),
    "named GPUs": re.sub(r"(\.\d{3}), ", r"\1, cuda:", LOG),
    "UUIDs": re.sub(r"(\.\d{3}), ", r"\1, GPU-ab", LOG).replace("index", "uuid"),
    "no index": without_index(LOG),
    "home-made names": LOG.replace(HEADER, "Time,GPU ID,GPU Util (%),mem_util_pct,Temp (°C),gpuPowerW,sm_mhz"),
    "milliwatts": LOG.replace("power.draw", "power_mw").replace("280.0", "280000").replace("140.5", "140500"),
    "fahrenheit": LOG.replace("temperature.gpu", "temp_f").replace(" 65,", " 149,").replace(" 70,", " 158,"),
    "epoch": with_times(lambda moment: f"{moment.timestamp():.3f}"),
    "epoch ms": with_times(lambda moment: f"{moment.timestamp() * 1000:.0f}"),
    "elapsed": with_times(lambda moment: f"{(moment - START).total_seconds()}"),
    "serial days": with_times(lambda moment: f"{(moment - datetime(1899, 12, 30)) / timedelta(days=1):.10f}"),
    "iso": with_times(datetime.isoformat),
    "iso with zone": with_times(lambda moment: moment.isoformat() + "+02:00"),
    "iso in utc": with_times(lambda moment: moment.isoformat() + "Z"),
    "zone in hours": with_times(lambda moment: f"{moment:%d.%m.%Y %H:%M:%S}-05"),
    "nanoseconds": with_times(lambda moment: f"{moment:%Y-%m-%d %H:%M:%S.%f}001"),
    "minutes and seconds": with_times(lambda moment: f"{moment:%M:%S.%f}"[:-3]),
    "time last": re.sub(r"(?m)^([^,\n]+), (.+)", r"\2, \1", LOG),
    "a comma after each row": "\n".join([HEADER, *(f"{row}," for row in ROWS), ""]),
    "commas after the header": LOG.replace("\n", ",,\n", 1),
    "quoted after spaces": re.sub(r", ([^,\n]+)", r', "\1"', LOG),
    "day first": with_times(lambda moment: f"{moment:%d.%m.%Y %H:%M:%S}"),
    "american": with_times(lambda moment: f"{moment:%m/%d/%y %I:%M:%S %p}"),
    "date's": with_times(lambda moment: f"{moment:%a %b %d %H:%M:%S} UTC 2026"),
    "clock only": with_times(lambda moment: f"{moment:%H:%M:%S}"),
    "date and time": with_times(lambda moment: f"{moment:%Y-%m-%d, %H:%M:%S}").replace("timestamp", "date, time"),
    "wide": wide("ts,gpu0_temp,gpu0_w,gpu1_temp,gpu1_w"),
    "wide by suffix": wide("ts,temp_0,power_0 [W],temp_1,power_1 [W]"),
    "wide by repeats": wide("ts,temperature.gpu,power.draw,temperature.gpu,power.draw"),
    "wide from pandas": wide("ts,temperature.gpu,power.draw,temperature.gpu.1,power.draw.1"),
}


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(analyze, as_long_log, way, is_long):
    if is_long:
        as_long_log()
    assessment = analyze(SAVED[way])
    assert figures(assessment) == EXPECTED
    assert not mentions(assessment, "Skipped")
    assert not mentions(assessment, "unreadable")


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("clocks.current.sm [MHz]", "clock_mhz"),
        ("clocks.gr", "clock_mhz"),
        ("clocks.max.sm [MHz]", "max_clock_mhz"),
        ("mem_mhz", "memory_clock_mhz"),
        ("clocks_throttle_reasons.active", "bits"),
        ("clocks_event_reasons.hw_power_brake_slowdown", "power_brake"),
        ("clocks_throttle_reasons.sw_power_cap", "power_cap"),
        ("enforced.power.limit [W]", "power_limit_w"),
        ("vram_mb", "memory_used_mib"),
        ("Memory.Used [Mi B]", "memory_used_mib"),
        ("clocks_sm_m_hz", "clock_mhz"),
        ("cpu_temp", None),
        ("clocks.applications.graphics [MHz]", None),
        ("clocks_event_reasons.supported", None),
        ("clocks_event_reasons_counters.sw_thermal_slowdown [us]", None),
        ("power.max_limit [W]", None),
        ("module.power.draw.average [W]", None),
        ("memory.free [MiB]", None),
    ],
)
def test_a_name_means_one_thing_or_nothing(name, role):
    field = field_named(name)
    assert (field and field.role) == role


@pytest.mark.parametrize("name", ["temperature.gpu [K]", "gpu_temp_kelvin"])
def test_a_column_in_an_unknown_unit_is_reported(analyze, name):
    assert mentions(analyze(LOG.replace("temperature.gpu", name)), f"weren't used: {name}.")


def test_gpus_keep_their_indices(analyze):
    assert [gpu.index for gpu in analyze(make_log(gpus=(4, 5, 6, 7), times=range(3))).record.gpus] == [4, 5, 6, 7]


def test_one_gpu_without_an_index_stays_one(analyze):
    assert figures(analyze(without_index(make_log(times=range(37))))) == EXPECTED[:1]


def test_missing_cells_stay_missing(analyze):
    assessment = analyze(
        LOG.replace("280.0", "[N/A]").replace("140.5", "[Unknown Error]", 1).replace(" 70,", " 65535,", 1)
    )
    assert figures(assessment) == [(0, 37, 65, None, None), (1, 37, 70, 140.5, 1.366)]
    assert mentions(assessment, "Left out 1 unreadable or impossible figure in temperature.gpu")


@pytest.mark.parametrize(
    ("cell", "verdict"), [("[Not Supported]", "pass"), ("", "pass"), ("None", "pass"), ("пусто", "incomplete")]
)
def test_text_in_place_of_figures_is_reported_unless_it_means_no_reading(analyze, cell, verdict):
    assert analyze(make_log(lambda gpu, t: t > 60 and {"power": cell})).verdict == verdict


@pytest.mark.parametrize("kept", [5, 23, 30, -6, -2, -1])
def test_a_cut_last_line_is_counted_and_not_read(analyze, kept):
    assessment = analyze(LOG + ROWS[0].replace("00:00", "00:37")[:kept])
    assert figures(assessment) == EXPECTED
    assert mentions(assessment, "log.csv:76: Skipped 1 row")


def test_stray_lines_are_counted(analyze):
    assessment = analyze("\n".join([HEADER, *ROWS[:4], 'epoch 1: "loss', ROWS[4][:35] + ROWS[4], *ROWS[4:], ""]))
    assert figures(assessment) == EXPECTED
    assert mentions(assessment, "log.csv:6: Skipped 2 rows")
    assert assessment.verdict == "pass"


def test_a_log_that_is_largely_unread_never_passes(analyze):
    assert analyze(LOG + "".join(f"?{row}\n" for row in ROWS[:20])).verdict == "incomplete"


@pytest.mark.parametrize(("jump_s", "note"), [(3600, "1 gap of 60 min"), (-3600, "clock goes back 1 time")])
def test_gaps_and_clock_changes_are_neither_energy_nor_idle_time(analyze, jump_s, note):
    times = [t + jump_s * (t >= 19) for t in range(38)]
    assessment = analyze(make_log(lambda gpu, t: t in times[18:20] and IDLE | {"power": 280.0}, times=times))
    assert figures(assessment) == [(0, 38, 65, 280, 2.8)]
    assert findings(assessment) == {}
    assert mentions(assessment, note)


def test_a_longer_interval_is_no_gap(analyze):
    assessment = analyze(make_log(times=[*range(60), *range(60, 1261, 60)]))
    assert figures(assessment)[0][4] == 98


@pytest.mark.parametrize(("name", "per_s", "energy_wh"), [("energy_mj", 300_000, 3), ("energy", 300_000, 2.8)])
def test_the_energy_counter_is_preferred_unless_it_is_in_another_unit(analyze, name, per_s, energy_wh):
    rows = [f"{stamp(t)},280,{10**12 + per_s * t}" for t in range(37)]
    assert figures(analyze("\n".join([f"timestamp,power_w,{name}", *rows])))[0][4] == energy_wh


def test_a_log_without_a_header_asks_for_columns(analyze):
    bare = "\n".join(ROWS)
    with pytest.raises(InputError, match=r"7 fields .* --columns"):
        analyze(bare)
    with pytest.raises(InputError, match=r"names 2 fields, but .* have 7"):
        analyze(bare, columns=["timestamp", "power.draw"])
    assert figures(analyze(bare, columns=HEADER.split(", "))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "\n", "no row with readings"),
        (LOG + LOG.replace("temperature.gpu, power.draw", "power.draw, temperature.gpu"), "columns at line 76"),
        ("host,temp,power\na,60,100\nb,61,100\n", "several hosts"),
    ],
)
def test_an_ambiguous_log_is_refused(analyze, text, message):
    with pytest.raises(InputError, match=message):
        analyze(text)


def test_day_and_month_are_told_apart_by_the_log_itself(analyze):
    rows = ["03-11-2026 23:59:00,60", "03-12-2026 00:00:00,60", "03-12-2026 00:01:00,60"]
    assert analyze("\n".join(["timestamp,power", *rows])).record.started_at == datetime(2026, 3, 11, 23, 59)
    assert analyze("\n".join(["timestamp,power", *rows[1:]])).record.started_at is None
    assert analyze(SAVED["iso with zone"]).record.started_at == datetime(2026, 3, 14, 7, tzinfo=UTC)


def test_names_stay_text(analyze, tmp_path):
    (tmp_path / "a1'b.csv").write_text(make_log())
    text = LOG.replace("\n", ", x'); select 1\n")
    assert figures(analyze(text, name="a[1]'*.csv")) == EXPECTED


@pytest.mark.parametrize(
    "ending",
    [
        [f"{stamp(40)}, 1" + ", [GPU is lost]" * 5],
        [f"{stamp(t)}, 1" + ", [Unknown Error]" * 5 for t in range(40, 43)],
        ["Unable to determine the device handle for GPU1: 0000:41:00.0: Unknown Error"],
    ],
)
def test_a_gpu_that_falls_off_the_bus_fails(analyze, ending):
    assessment = analyze("\n".join([HEADER, *ROWS, *ending, ""]))
    assert (assessment.verdict, findings(assessment)) == ("fail", {"gpu-lost": [1]})


def test_a_gpu_whose_rows_stop_never_passes(analyze):
    assessment = analyze("\n".join([HEADER, *ROWS[:20], *ROWS[20::2]]))
    assert assessment.verdict == "incomplete"
    assert mentions(assessment, "GPU 1 stop 27 s before")


@pytest.mark.parametrize("way", ["rows missing", "rows missing, no times", "errors", "errors throughout"])
def test_a_gpu_with_long_holes_in_its_readings_never_passes(analyze, way):
    errors = dict.fromkeys(("temp", "power", "clock"), "[Unknown Error]")
    log = make_log(lambda gpu, t: gpu == 1 and (40 <= t < 60 or "throughout" in way) and errors, gpus=(0, 1))
    log = re.sub(r".*Error.*\n", "", log) if "missing" in way else log
    assessment = analyze(without(log, 0) if "no times" in way else log)
    assert assessment.verdict == "incomplete"
    assert mentions(assessment, "GPU 1 gave no clock, temperature or power for 1")


def test_a_gpu_that_joins_late_or_sleeps_while_idle_has_not_dropped_out(analyze):
    asleep = {"util": 0} | dict.fromkeys(("temp", "power", "clock"), "[N/A]")
    log = make_log(times=range(60)) + make_log(lambda gpu, t: t > 90 and asleep, gpus=(0, 1), times=range(60, 120))
    assert analyze(log).verdict == "pass"


def test_the_link_is_read_only_under_load(analyze):
    header = "timestamp, name, utilization.gpu, pcie.link.gen.current, pcie.link.width.current, pcie.link.width.max"
    rows = [f"{stamp(t)}, NVIDIA L40S, {'0, 1, 4' if t < 9 else '99, 4, 8'}, 16" for t in range(12)]
    (gpu,) = analyze("\n".join([header, *rows])).record.gpus
    assert (gpu.model, gpu.pcie_loaded.generation, gpu.pcie_loaded.lanes, gpu.pcie_max.lanes) == (
        "NVIDIA L40S",
        4,
        8,
        16,
    )
    assert analyze("\n".join([header, *rows[:9]])).record.gpus[0].pcie_loaded is None


@pytest.mark.parametrize(
    ("name", "sound", "bad"), [("ecc.errors.uncorrected.volatile.total", 0, 2), ("remapped_rows.pending", "No", "Yes")]
)
def test_a_reset_during_the_log_hides_no_error(analyze, name, sound, bad):
    rows = [f"{stamp(t)}, 99, 1900, {bad if t == 5 else sound}\n" for t in range(10)]
    assert findings(analyze(f"timestamp, util, sm_mhz, {name}\n" + "".join(rows))) == {"memory-error": [0]}


def test_error_counters_in_a_log_are_judged(analyze):
    assessment = analyze("index, temperature.gpu, remapped_rows.pending\n0, 40, No\n1, 41, Yes\n")
    assert findings(assessment) == {"memory-error": [1]}


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("sw_thermal_slowdown,hw_thermal_slowdown", "Active,Not Active"),
        ("throttle_reasons", "32"),
        ("throttle_reasons,hw_thermal_slowdown", "32,Not Active"),
        ("throttle_reasons", "0x0000000100000020"),
        ("throttle_reasons", "SwThermalSlowdown|SwPowerCap"),
    ],
)
def test_reasons_are_read_in_each_spelling(analyze, columns, cells):
    assessment = analyze(f"gpu,util,temp,{columns}\n0,100,90,{cells}\n")
    assert [(each.id, each.basis) for each in assessment.findings] == [("thermal-throttle", "reported")]


def test_a_garbled_mask_does_not_hide_the_others(analyze):
    log = make_log(lambda gpu, t: t > 60 and {"bits": 0x80}, bits=0).replace("0x0000000000000000", "0x00?", 1)
    assert findings(analyze(log)) == {"power-brake": [0]}
    assert not analyze(make_log(bits=0).replace("0x00", "0y")).record.telemetry[0].reasons


@pytest.mark.parametrize("units", [False, True])
def test_a_long_log_gives_the_figures_of_a_short_one(analyze, as_long_log, units):
    def change(gpu, t):
        return (gpu == 1 and 700 <= t < 760 and HOT) or (t == 1100 and {"power": "[N/A]"}) or (t == 9 and {"temp": 71})

    times = [*range(1200), *range(5000, 5600)]
    lines = make_log(change, gpus=(0, 1), times=times, units=units).splitlines()
    lines[2500:2500] = ["", lines[0], "Killed", "MHz", lines[2500][:31], '"']
    text = "a title\r\n" + "\r\n".join(lines).replace("1900", "1 900", 1) + "\r\n" + lines[-1][:-3]
    short = analyze(text)
    as_long_log()
    long = analyze(text)
    assert len(long.record.telemetry[0].samples) < 80
    assert (figures(long), long.not_checked) == (figures(short), short.not_checked)
    assert findings(long) == findings(short) == {"thermal-throttle": [1]}
    assert episodes(short, "thermal-throttle") == episodes(long, "thermal-throttle") == [(1, 700, 759)]


@pytest.mark.parametrize("odd", ["[N/A]", "", "2x0", "280, 1"])
def test_an_odd_cell_after_clean_blocks_costs_no_other_row(analyze, as_long_log, odd):
    text = make_log(lambda gpu, t: t == 7000 and {"power": odd, "temp": 70}, times=range(8000))
    short = analyze(text)
    as_long_log()
    long = analyze(text)
    assert (figures(long), long.not_checked) == (figures(short), short.not_checked)


def test_a_long_log_that_is_slightly_out_of_order_is_sorted(analyze, as_long_log):
    as_long_log()
    assessment = analyze(make_log(times=[t ^ 1 for t in range(3000)], power=360.0))
    assert assessment.diagnosis.summaries[0].energy_wh == pytest.approx(300, rel=0.005)


@pytest.mark.parametrize("way", ["clock set back", "by GPU"])
def test_a_long_log_need_not_be_in_order_of_time(analyze, as_long_log, way):
    as_long_log()
    times = [t - 3600 * (t >= 1500 and way == "clock set back") for t in range(3000)]
    header, *rows = make_log(gpus=(0, 1), times=times, power=360.0).splitlines(keepends=True)
    assessment = analyze("".join([header, *(rows[::2] + rows[1::2] if way == "by GPU" else rows)]))
    assert [gpu.energy_wh for gpu in assessment.diagnosis.summaries] == pytest.approx([300, 300], rel=0.002)


def without(text, *places):
    rows = (line.split(", ") for line in text.splitlines())
    return "".join(", ".join(cell for at, cell in enumerate(row) if at not in places) + "\n" for row in rows)


def samples(assessment):
    return [gpu.samples for gpu in assessment.diagnosis.summaries]


def test_gpus_without_an_index_are_told_apart_at_an_irregular_interval(analyze):
    times = [2 * t + (0, 1.8, 0.3, 1.2)[t % 4] for t in range(60)]
    assert samples(analyze(without(make_log(gpus=(0, 1, 2), times=times), 1))) == [60, 60, 60]


def test_gpus_without_an_index_or_times_are_told_apart_by_their_temperatures(analyze):
    log = make_log(lambda gpu, t: {"temp": 60 + 4 * gpu + t // 30}, gpus=(0, 1, 2, 3))
    assert [gpu.temperature_max_c for gpu in analyze(without(log, 0, 1)).diagnosis.summaries] == [63, 67, 71, 75]


def test_one_gpu_sampled_often_within_each_written_second_stays_one(analyze):
    rows = [f"09:00:{t // 5:02}, {40 + t // 20}, {200 + t / 4}\n" for t in range(200)]
    assert samples(analyze("time, temp, power\n" + "".join(rows))) == [200]


def test_gpus_that_may_be_mixed_up_never_pass(analyze):
    rows = without(make_log(gpus=(0, 1)), 1).splitlines(keepends=True)
    assessment = analyze("".join(row for number, row in enumerate(rows) if number % 12 != 11))
    assert assessment.verdict == "incomplete"
    assert mentions(assessment, "mixed up")


def test_a_garbled_name_is_no_gpu(analyze):
    log = make_log(times=range(400)).replace("index", "name").replace(".000, 0,", ".000, Tesla T4,")
    assert samples(analyze(log.replace("Tesla T4", "TesT4", 1))) == [399]


def test_one_index_for_two_models_is_refused(analyze):
    rows = ["0, Tesla T4, 60, 70\n"] * 5 + ["0, NVIDIA L4, 60, 70\n"] * 5
    with pytest.raises(InputError, match="both Tesla T4 and NVIDIA L4"):
        analyze("index, name, temp, power\n" + "".join(rows))


def test_one_gpu_of_eight_that_is_silent_for_long_never_passes(analyze):
    errors = dict.fromkeys(("util", "traffic", "temp", "power", "clock"), "[Unknown Error]")
    assessment = analyze(make_log(lambda gpu, t: gpu == 3 and 20 <= t < 80 and errors, gpus=range(8)))
    assert assessment.verdict == "incomplete"
    assert mentions(assessment, "rows of GPU 3 hold no reading")


def test_an_absurd_limit_is_unknown(analyze):
    (gpu,) = analyze("index, temp, pcie.link.gen.max, power.default_limit\n0, 50, 1e999, 1e999\n").record.gpus
    assert (gpu.pcie_max, gpu.default_power_limit_w) == (None, None)


def test_a_plain_throttled_column_is_no_mask_of_reasons(analyze):
    (series,) = analyze("time, temp, throttled\n0, 88, 1\n1, 88, 0\n").record.telemetry
    assert not series.reasons


ORDERS = {
    "newest first": lambda rows: rows[::-1],
    "shuffled": lambda rows: random.Random(0).sample(rows, len(rows)),
    "by GPU, newest first": lambda rows: rows[-2::-2] + rows[::-2],
    "by temperature": lambda rows: sorted(rows, key=lambda row: row.split(", ")[4]),
    "by GPU, then second": lambda rows: sorted(rows, key=lambda row: (row.split(", ")[1], row[17:19])),
}


def reordered(text, order):
    header, *rows = text.splitlines(keepends=True)
    return "".join([header, *ORDERS[order](rows)])


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_rows_in_any_order_give_the_result_of_the_clean_log(analyze, as_long_log, order, is_long):
    if is_long:
        as_long_log()
    clean = make_log(
        lambda gpu, t: HOT if gpu == 1 and 700 <= t < 760 else {"temp": 60 + t // 100 % 3},
        gpus=(0, 1),
        times=range(1800),
    )
    expected, found = analyze(clean), analyze(reordered(clean, order))
    assert (figures(found), found.not_checked) == (figures(expected), expected.not_checked)
    assert episodes(found, "thermal-throttle") == [(1, 700, 759)]
    assert found.record.started_at == START


def test_rows_with_one_time_keep_their_order_when_sorted(analyze):
    rows = [f"{stamp(t)}, 0, {100 + 2 * t + half}\n" for t in (2, 1, 0) for half in (0, 1)]
    (series,) = analyze("timestamp, index, power\n" + "".join(rows)).record.telemetry
    assert series.channels["power_w"].mean.tolist() == list(range(100, 106))


def test_text_is_found_again_in_a_long_log_that_was_sorted(analyze, as_long_log):
    as_long_log()
    log = reordered(make_log(times=range(3000)), "newest first") + "GPU0: GPU is lost\n"
    (incident,) = analyze(log).record.incidents
    assert (incident.gpus, incident.origin.line) == ([0], 3002)


def test_a_gpu_that_never_gives_a_reading_never_passes(analyze):
    assessment = analyze(make_log() + f"{stamp(119)}, 1{', [N/A]' * 5}\n")
    assert (assessment.verdict, mentions(assessment, "GPU 1 gave no readings")) == ("incomplete", True)


def test_the_latest_row_is_the_latest_in_time(analyze):
    rows = [f"{stamp(t)}, 0, 99, 60, 1900, {'Yes' if t > 5 else 'No'}\n" for t in range(10)]
    log = "timestamp, index, util, temp, sm_mhz, remapped_rows.pending\n" + "".join(rows)
    assert findings(analyze(reordered(log, "newest first"))) == {"memory-error": [0]}
    lost = LOG + "".join(f"{stamp(t)}, 1{', [Unknown Error]' * 5}\n" for t in range(40, 43))
    assessment = analyze(reordered(lost, "newest first"))
    assert findings(assessment) == {"gpu-lost": [1]}
    assert mentions(assessment, "log.csv:4: Skipped 3 rows")


@pytest.mark.parametrize("way", ["UUIDs", "no index"])
def test_gpus_without_an_index_keep_their_numbers_when_newest_comes_first(analyze, way):
    assessment = analyze(reordered(SAVED[way], "newest first"))
    assert (figures(assessment), assessment.verdict) == (EXPECTED, "pass")


def test_gpus_that_only_the_order_of_rows_tells_apart_never_pass_once_it_is_lost(analyze):
    log = without_index(SAVED["day first"])
    assert analyze(log).verdict == "pass"
    assert analyze(reordered(log, "newest first")).verdict == "incomplete"


def test_runs_whose_elapsed_times_start_again_are_not_interleaved(analyze):
    rows = [f"{t}, 99, {100 * run}\n" for run in range(12) for t in range(50)]
    (series,) = analyze("elapsed_s, util, power\n" + "".join(rows)).record.telemetry
    assert series.channels["power_w"].mean.tolist() == [100 * run for run in range(12) for _ in range(50)]


def test_a_clock_that_is_set_back_twice_loses_no_energy(analyze):
    assessment = analyze(make_log(times=[t - 20 * (t // 41) for t in range(123)], power=360.0))
    assert figures(assessment) == [(0, 123, 65, 360, 12)]


def test_gpus_with_uuids_are_not_mixed_up_by_missing_rows(analyze):
    rows = SAVED["UUIDs"].splitlines(keepends=True)
    assert analyze("".join(row for number, row in enumerate(rows) if number % 12 != 11)).verdict == "pass"


def test_a_column_of_unknown_uuids_does_not_merge_the_gpus(analyze):
    log = re.sub(r"(\.\d{3}), \d", r"\1, [N/A]", LOG).replace("index", "uuid")
    assert figures(analyze(log)) == EXPECTED


@pytest.mark.parametrize("order", ["BA", "CBA", "ACB", "CA"])
@pytest.mark.parametrize("part_s", [40, 1800])
def test_parts_that_were_joined_in_the_wrong_order_are_sorted(analyze, order, part_s):
    def joined(names):
        starts_s = ["ABC".index(name) * part_s for name in names]
        return analyze("".join(make_log(times=range(start_s, start_s + part_s, 2)) for start_s in starts_s))

    wrong, right = joined(order), joined(sorted(order))
    assert (wrong.record.telemetry, wrong.not_checked) == (right.record.telemetry, right.not_checked)


def test_a_jobs_marks_count_beside_a_check_and_an_earlier_log(tmp_path):
    rows = "".join(f"{stamp(t)},0,99,280,{'load' if t < 110 else 'train'}\n" for t in range(100, 130))
    paths = [tmp_path / name for name in ("check.json", "job.csv", "earlier.csv")]
    check = Record(
        steps=[Step(name="soak", status="done")],
        telemetry=[series_from_samples(0, range(60), {"power_w": [280] * 60})],
        marks=[Mark(time_s=5, name="soak")],
    )
    paths[0].write_text(check.model_dump_json())
    paths[1].write_text(f"timestamp,index,utilization.gpu,power.draw,phase\n{rows}")
    paths[2].write_text(make_log(times=range(10)))
    for files, start_s in ((paths[:2], 0), (paths, 100)):
        phases = gpuproof.analyze(*files).diagnosis.phases
        assert [(phase.name, phase.start_s) for phase in phases] == [("load", start_s), ("train", start_s + 10)]


@pytest.mark.parametrize(
    ("name", "first", "last", "found"),
    [
        ("ecc.errors.uncorrected.volatile.dram", 0, 1, {"memory-error": "fail"}),
        ("ecc.errors.uncorrected.volatile.device_memory", 0, 1, {"memory-error": "fail"}),
        ("ecc.errors.uncorrected.volatile.sram", 0, 0, {}),
        ("ecc.errors.uncorrected.aggregate.total", 2, 3, {"memory-error": "fail"}),
        ("ecc.errors.corrected.volatile.total", 5, 500, {"memory-error": "warn"}),
        ("ecc.errors.corrected.volatile.total", 500, 500, {}),
        ("retired_pages.double_bit.count", 1, 1, {"repaired-memory": "info"}),
        ("retired_pages.sbe", 1, 2, {"memory-error": "fail"}),
        ("reset_status.reset_required", "No", "Yes", {"reset-required": "fail"}),
    ],
)
def test_counters_and_their_growth(analyze, name, first, last, found):
    header, *rows = make_log().splitlines()
    lines = [f"{header}, {name}", *(f"{row}, {first if t < 60 else last}" for t, row in enumerate(rows))]
    assert {each.id: each.severity for each in analyze("\n".join(lines) + "\n").findings} == found


@pytest.mark.parametrize(("action", "shown"), [("None", "Reset"), ("Reboot", "Reboot")])
def test_a_required_reset_is_never_shown_as_no_action(analyze, action, shown):
    log = f"index, power.draw, reset_status.reset_required, gpu_recovery_action\n0, 250, Yes, {action}\n"
    (finding,) = analyze(log).findings
    assert f"the recovery action is {shown!r}" in finding.evidence


@pytest.mark.parametrize("header", [[HEADER], []])
def test_a_pasted_command_is_no_header_but_names_the_columns(analyze, header):
    names = ",".join(name.split()[0] for name in HEADER.split(", "))
    command = f"$ nvidia-smi --query-gpu={names} --format=csv -l 1"
    assert figures(analyze("\n".join([command, *header, *ROWS, ""]))) == EXPECTED


@pytest.mark.parametrize("prose", ["I checked the id, temperature, power, etc.", "| GPU Model | GPU Memory Total |"])
def test_prose_around_a_log_is_no_header(analyze, prose):
    assert figures(analyze(f"{prose}\n{LOG}{prose}\n")) == EXPECTED
