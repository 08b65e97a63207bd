"""Columns that aren't understood. Each is named, and one that seems to report trouble keeps the log from passing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuproof.readers.reader import Document
from gpuproof.readers.telemetry import flags
from gpuproof.record.run import Omission
from gpuproof.text import join_with_and

# nvidia-smi's fields that hold settings, old totals, harmless reasons and other engines' figures.
_ROUTINE_FIELD = re.compile(
    r"pstate|count|vbios_version|compute_(cap|mode)|display_\w+|\w+_mode"
    r"|(memory|utilization|pci|pcie|power|module|clocks|encoder|accounting|driver_model|gom|mig|gsp|c2c|platform)\..*"
    r"|(protected_memory|vgpu_\w+|inforom|remapped_rows\.histogram|ecc\.mode|ecc\.errors\.corrected)\..*"
    r"|ecc\.errors\.uncorrected\.aggregate\..*|clocks_\w+_reasons\w*\.(supported|gpu_idle|sync_boost).*"
)
_MOST_ROUTINE_NAMED = 6
_TROUBLE = re.compile(
    r"alarm|alert|unhealthy|degraded|uncorrect|overheat|over ?temp|incorrect"
    r"|\b(err(or)?s?|fault[sy]?|fail(s|ed|ures?)?|warn(ings?)?|crit(ical)?|s?xids?|dbe|lost|down|bad|trip(ped)?|leak)\b"
)
_WELL = re.compile(r"\b(ok|okay|good|healthy|alive)$")
# A model's error rate, or the pages that a process touched.
_OF_THE_PROGRAM = re.compile(r"\b(train|val|valid|validation|test|eval|loss|top|mean|abs|std|rel|rms|page)\b")
_HARMLESS_REASON = re.compile(r"idle|sync|display|app")
_LINK_OR_CORRECTED = re.compile(r"\b(corrected|correctable|sbe|replays?|crc|lifetime|aggregate)\b")
_PERCENT = re.compile(r"%|\b(pct|percent)\b")

# These fit a whole cell in lower case.
_BAD_STATUS = (
    r"(alarm|alert|error|fault|faulty|fail|failed|failure|critical|crit|warning|unhealthy|degraded|bad|tripped"
    r"|asserted|overheat|overheating|not ok|nok)([ :(].*)?"
)
_SET = rf"{'|'.join(map(re.escape, flags.YES))}|0*[1-9]\d*(\.0+)?( ?%)?|0x0*[1-9a-f][\da-f]*|{_BAD_STATUS}"
_CLEARED = rf"{'|'.join(map(re.escape, flags.NO))}|{_BAD_STATUS}"
_QUIET = (
    rf"{'|'.join(map(re.escape, flags.NO))}|none|ok|okay|normal|nominal|good|clear|cleared|healthy|pass|no .*|not .*"
)
_NO_VALUE = r"|-+|n/?a|nan|null|\[.*|[-+]?[\d.].*"


@dataclass(frozen=True)
class Alarm:
    """How a column shows trouble. With neither pattern it is a counter, which shows it by rising."""

    raised: str = ""
    quiet: str = ""
    """If given, any cell that doesn't fit it is raised too."""

    def level(self, cell: str) -> float:
        if not self.raised:
            number = re.match(r"\d+(\.\d+)?", cell)
            return float(number[0]) if number else float("nan")
        text = cell.lower()
        return float(bool(re.fullmatch(self.raised, text) or (self.quiet and not re.fullmatch(self.quiet, text))))

    def went_off(self, first: float, highest: float) -> bool:
        return highest > (0 if self.raised else first)


def alarm_of(name: str, cells: Sequence[str], *, has_reasons: bool) -> Alarm | None:
    """`cells` are a sample of those that hold a value. None if the column can't be telling of trouble."""
    words = flags.spell_out(name)
    if _ROUTINE_FIELD.fullmatch(name):
        return None
    is_setting = flags.SETTING.search(words)
    are_figures = bool(cells) and all(re.match(r"[-+]?\.?\d", cell) for cell in cells)
    if _TROUBLE.search(words) and not is_setting and not _OF_THE_PROGRAM.search(words):
        if flags.NEGATION.search(words):
            return Alarm(_CLEARED)
        return Alarm() if _LINK_OR_CORRECTED.search(words) else Alarm(_SET, f"{_QUIET}|{_NO_VALUE}")
    if _may_be_a_slowdown(name, has_reasons=has_reasons) and not is_setting:
        if flags.NEGATION.search(words):
            return Alarm(_CLEARED)
        is_counter = flags.COUNT.search(words) or (are_figures and not flags.are_flags(cells))
        return Alarm() if is_counter and not _PERCENT.search(words) else Alarm(_SET, f"{_QUIET}|{_NO_VALUE}")
    if _WELL.search(words):
        return Alarm(_CLEARED)
    return None if are_figures else Alarm(_BAD_STATUS)


def _may_be_a_slowdown(name: str, *, has_reasons: bool) -> bool:
    words, reason = flags.spell_out(name), flags.reason_in(name)
    if flags.ANOTHER_PART.search(words) or _HARMLESS_REASON.search(words) or reason == "power_cap":
        return False
    if reason is None:
        # A plain `throttled` says whether, and not why.
        return bool(flags.THROTTLE.search(words)) and not has_reasons
    return reason != "thermal" or bool(flags.THROTTLE.search(words) or flags.COUNT.search(words))


def unread_omissions(document: Document, names: Sequence[str], alarming: Sequence[str]) -> Iterator[Omission]:
    if alarming:
        are, them = ("are", "them") if alarming[1:] else ("is", "it")
        yield document.gap(
            f"{join_with_and(alarming)} {are} not understood, and may report an error or a slowdown. "
            f"Look at {them} yourself, and analyse the log without {them} if all is well."
        )
    others = [name for name in dict.fromkeys(names) if name not in alarming]
    routine = [name for name in others if _ROUTINE_FIELD.fullmatch(name)][_MOST_ROUTINE_NAMED:]
    named = [name for name in others if name not in routine]
    if named:
        more = f", and {len(routine)} more of nvidia-smi's" if routine else ""
        yield document.note(f"Columns that weren't used: {', '.join(named)}{more}.")
