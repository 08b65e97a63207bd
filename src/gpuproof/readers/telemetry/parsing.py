"""A log of any length as blocks of rows, parsed on several cores and handed over in order."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from unicodedata import normalize

from gpuproof.readers.reader import Document
from gpuproof.readers.telemetry.blocks import TextBlock
from gpuproof.readers.telemetry.layout import Layout
from gpuproof.readers.telemetry.line_parser import LineParser
from gpuproof.readers.telemetry.table import MAX_LINE_CHARS, Table

# A log of up to this size is read line by line in less time than it takes to import Arrow.
SHORT_LOG_CHARS = 2**19
# Smaller blocks spend their time in Python, and larger ones on fresh pages of memory.
BLOCK_BYTES = 2**22
# Each worker holds about 40 MB, and beyond four the one thread that folds their rows can't keep up.
MAX_WORKERS = 4


def read_blocks(document: Document, layout: Layout) -> Generator[TextBlock, None, None]:
    """Those that hold a row."""
    line_number = 1
    with closing(_parsed_blocks(document, layout)) as blocks:
        for block in blocks:
            block.first_line_number = line_number
            line_number += block.line_ends
            if block.ends_in_cut_cell(layout.table.separator):
                block.columns["whole"][-1] = 0
            if len(block.columns["whole"]):
                yield block


def _parsed_blocks(document: Document, layout: Layout) -> Generator[TextBlock, None, None]:
    table = layout.table
    repeats_header = table.header is not None and document.text.count(table.header) > 1
    texts = (
        _tidy(data, table, table.first_line if number == 0 else 0, repeats_header)
        for number, data in enumerate(_split(document))
    )
    if document.whole and len(document.text) <= SHORT_LOG_CHARS:
        yield from map(LineParser(layout).parse, texts)
    else:
        yield from _parsed_by_arrow(texts, layout)


def _parsed_by_arrow(texts: Iterator[bytes], layout: Layout) -> Generator[TextBlock, None, None]:
    from concurrent.futures import Future, ThreadPoolExecutor

    from gpuproof.readers.telemetry.arrow_parser import ArrowParser

    parser, workers = ArrowParser(layout), min(MAX_WORKERS, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[TextBlock]] = deque()
        for data in filter(None, texts):
            pending.append(pool.submit(parser.parse, data))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _split(document: Document) -> Iterator[bytes]:
    if document.whole:
        yield document.text.encode(errors="replace")
        return
    with document.path.open("rb") as stream:
        while True:
            # Finding the block's end first saves copying it to add the rest of its last line.
            start = stream.seek(BLOCK_BYTES, os.SEEK_CUR) - BLOCK_BYTES
            size = BLOCK_BYTES + len(stream.readline(MAX_LINE_CHARS))
            stream.seek(start)
            if not (data := stream.read(size)):
                return
            yield data


def _tidy(data: bytes, table: Table, lines_above: int, repeats_header: bool) -> bytes:
    """Valid UTF-8 with plain line ends, in which titles and headers have become empty lines."""
    if not data.isascii():
        data = normalize("NFKC", data.decode("utf-8-sig", errors="replace")).encode()
    if b"\r" in data:
        data = data.replace(b"\r", b"" if b"\n" in data else b"\n")
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    if lines_above:
        data = b"\n" * lines_above + b"".join(data.split(b"\n", lines_above)[lines_above:])
    if repeats_header and table.header:
        data = data.replace(table.header.encode(errors="replace") + b"\n", b"\n")
    return data if table.quoted else data.replace(b'"', b"")
