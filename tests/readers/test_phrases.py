from pathlib import Path

import pytest

from gpuproof.readers.kernel.line_starts import minute_of
from gpuproof.readers.reader import Document

ROUTINE = "".join(f"step {number}: loss 0.{number}\n" for number in range(9000))


@pytest.mark.parametrize("routine", ["", ROUTINE], ids=["short", "long"])
@pytest.mark.parametrize(
    ("phrase", "is_there"),
    [("gpu0", True), ("gpu1", False), ("8 gpus:\ngpu0", True), ("gpus:\nstep", False), ("proc\u2019d", True)],
)
def test_a_phrase_is_found_with_its_digits_and_line_ends(routine, phrase, is_there):
    document = Document("log", f"{routine}Tested 8 GPUs:\nGPU0 proc\u2019d\n{routine}", Path("log"))
    assert document.mentions(phrase) == is_there


@pytest.mark.parametrize("bus", ["18", "3b"])
def test_a_bus_address_is_no_time_of_day(bus):
    first, soon, late = (minute_of(f"[{s}.000123] NVRM: Xid (PCI:0000:{bus}:00): 13") for s in (1200, 1259, 1400))
    assert first == soon != late
