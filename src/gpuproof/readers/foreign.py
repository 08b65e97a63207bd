"""From a file of other tools' output to a record for each run in it."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pydantic import ValidationError

from gpuproof.errors import InputError
from gpuproof.readers import network
from gpuproof.readers.formats import FORMATS, readers_of
from gpuproof.readers.hosts import without_host
from gpuproof.readers.identity import SeveralMachinesError
from gpuproof.readers.merge import FileRecord, one_claim_a_path
from gpuproof.readers.numbering import too_many_gpus
from gpuproof.readers.opening import OpenFile, UnknownFormatError
from gpuproof.readers.pasted import clean
from gpuproof.readers.reader import GIVE_ALL, Document, Reader
from gpuproof.readers.telemetry.table import find_header
from gpuproof.readers.unread import list_unread
from gpuproof.record.base import MAX_GPUS, Origin
from gpuproof.record.record import Record
from gpuproof.record.run import Source
from gpuproof.record.store import first_problem
from gpuproof.text import as_this_file

# Empty lines are passed over unseen. A longer stretch between two other lines is one of rows.
_MOST_BLANK_LINES = 3
KNOWN_FORMATS = f"gpuproof reads its own records, and these: {', '.join(FORMATS)}."


def read_foreign(file: OpenFile, columns: Sequence[str] | None) -> list[FileRecord]:
    start = file.start(columns)
    if gathered := _read_gathered(file, start):
        return gathered
    document, host = without_host(start)
    readers = readers_of(document)
    if not document.whole and readers and not host and not file.has_line_numbers:
        document = file.on_disk(document)
    elif not document.whole:
        from gpuproof.readers.sieve import sift

        document, host = without_host(sift(document, file.blocks()))
        readers = readers_of(document)
    if not readers and document.mentions("traceback (most"):
        from gpuproof.readers.jobs import job_log

        readers = [job_log.READER] if job_log.shows_traceback(document) else []
    if not readers:
        problem = "is in no known format" if document.text.strip() else "is empty"
        raise UnknownFormatError(f"{file.name} {problem}. {KNOWN_FORMATS}")
    if document.whole:
        records = read_document(document, readers, [])
    else:
        log = _read_runs(readers[0], document)
        rest = _between_rows(document)
        records = read_document(rest, [reader for reader in readers_of(rest) if not reader.streams], log)
    # The name by which a host was reached may be an alias.
    if not any(each.record.host.name for each in records):
        _name_host(records, host)
    return records


def _name_host(records: Sequence[FileRecord], host: str | None) -> None:
    """Listings and runs of perftest are sorted by host, so each needs the name. A run between hosts has its own."""
    for number, record in enumerate(each.record for each in records):
        if (number == 0 or record.ports or record.rdma_tests) and not record.network:
            record.host.name = host


def _read_gathered(file: OpenFile, start: Document) -> list[FileRecord]:
    """Empty unless the file holds several hosts' ports or runs of perftest."""
    if not any(phrase in start.lowered for _, _, phrases in network.FORMATS for phrase in phrases):
        return []
    from gpuproof.readers.network.gathered import split_gathered

    split = split_gathered(start)
    if split and not start.whole:
        split = split_gathered(replace(start, text=clean(file.text()), whole=True))
    if not split:
        return []
    by_host, rest = split
    records = []
    for host, document in by_host.items():
        of_host = read_document(document, readers_of(document), [])
        _name_host(of_host, host)
        records += of_host
    # A host that couldn't be reached is told of here.
    others = FileRecord(file.name, Record(), is_foreign=True)
    return records + read_document(rest, [each for each in readers_of(rest) if not each.streams], [others])


def read_document(document: Document, readers: Sequence[Reader], already_read: list[FileRecord]) -> list[FileRecord]:
    """One tool's output that can't be read mustn't hide a fault that another's shows."""
    records, refusals = list(already_read), []
    for reader in readers:
        try:
            records += _read_runs(reader, document)
        except SeveralMachinesError:
            raise
        except InputError as refusal:
            refusals.append(refusal)
    if not records:
        raise refusals[0]
    gaps = [document.gap(as_this_file(str(refusal), document.name)) for refusal in refusals]
    records[0].record.omissions += [*gaps, *document.omissions, *list_unread(document, readers)]
    return records


def _between_rows(log: Document) -> Document:
    """The other text in a log that was streamed. An empty line, already claimed, stands for each stretch of rows."""
    kept = sorted(log.left_over)
    rows = [index + 1 for index, following in pairwise(kept) if following - index > _MOST_BLANK_LINES + 1]
    places = sorted(kept + rows)
    lines = [log.left_over.get(index, "").replace("\r", " ") for index in places]
    rest = replace(log, text=clean("\n".join(lines)), whole=True, places=places, fences=())
    rest.claimed.update(line for line, index in enumerate(places) if index not in log.left_over)
    return rest


def _read_runs(reader: Reader, document: Document) -> list[FileRecord]:
    try:
        found = reader.read(document)
    except (ValueError, OverflowError, RecursionError, csv.Error) as error:
        if isinstance(error, ValidationError) and any(each.get("ctx") == {"lt": MAX_GPUS} for each in error.errors()):
            raise too_many_gpus(document.name) from error
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{document.name} can't be read as {reader.format}: {problem}. {GIVE_ALL}") from error
    runs = found if isinstance(found, list) else [found]
    for run in runs:
        run.topology = one_claim_a_path(run.topology)
    runs[0].sources = [Source(file=document.name, format=reader.format)]
    used_columns = bool(document.columns) and reader.streams and not find_header(document)
    names = [str(_start_of(run) or document.name) for run in runs] if runs[1:] else [document.name]
    return [
        FileRecord(name, run, reader.cuda_order, used_columns, is_foreign=True)
        for name, run in zip(names, runs, strict=True)
    ]


def _start_of(run: Record) -> Origin | None:
    figures = (*run.gpus, *run.transfers, *run.memory, *run.collectives, *run.ports, *run.rdma_tests)
    return next((figure.origin for figure in figures if figure.origin), None)
