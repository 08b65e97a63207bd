"""A reader is asked only about a text that has one of its format's phrases, so a missing phrase hides a fault."""

from importlib import import_module
from pathlib import Path

import pytest
from readers.kernel.test_every_sign import LOGS

from gpuproof.readers.formats import _REGISTRY, readers_of
from gpuproof.readers.reader import Document

SAMPLES = sorted((Path(__file__).parent / "samples").iterdir())
READERS = [import_module(f"gpuproof.readers.{module}").READER for _, module, _ in _REGISTRY]


def passed_over(text, readers=READERS):
    """The formats whose readers would know the text, and aren't asked."""
    document = Document("in", text, Path("in"))
    asked = readers_of(document)
    return [reader.format for reader in readers if reader not in asked and reader.recognises(document)]


def test_each_format_has_its_readers_name_and_phrases_that_a_text_in_lower_case_can_hold():
    assert [name for name, _, _ in _REGISTRY] == [reader.format for reader in READERS]
    assert [phrase for _, _, phrases in _REGISTRY for phrase in phrases if phrase != phrase.lower()] == []


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_reader_is_asked_about_any_excerpt_that_it_knows(sample):
    lines = sample.read_text().splitlines(keepends=True)
    readers = readers_of(Document("in", "".join(lines), sample))
    excerpts = {"".join(lines[start : start + length]) for length in (1, 3) for start in range(len(lines))}
    assert {text: missed for text in excerpts if (missed := passed_over(text, readers))} == {}


def test_the_kernels_reader_is_asked_about_any_fault_that_is_pasted_without_a_stamp():
    lines = {line for logs in LOGS.values() for log in logs for line in log}
    assert {line: missed for line in lines if (missed := passed_over(f"{line}\n"))} == {}
