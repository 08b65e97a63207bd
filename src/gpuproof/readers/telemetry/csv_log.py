"""The reader of `nvidia-smi --query-gpu --format=csv` logs, and of those like them."""

from gpuproof.readers.reader import Document, Reader
from gpuproof.readers.telemetry.table import find_bare_rows, find_header
from gpuproof.record.record import Record


def _recognises(document: Document) -> bool:
    return bool(find_header(document) or find_bare_rows(document))


def _read(document: Document) -> Record:
    # Every file is offered to this reader, and only a log pays for importing the rest of it.
    from gpuproof.readers.telemetry.read import read_log

    return read_log(document)


READER = Reader("nvidia-smi CSV log", _recognises, _read, streams=True)
