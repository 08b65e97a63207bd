"""A run of ib_write_bw, ib_read_lat or another of perftest's programs, as its client or its server printed it."""

import re
from collections.abc import Iterator

from gpuproof.hostlist import machine_name
from gpuproof.readers.network.host_names import host_above
from gpuproof.readers.reader import GIVE_ALL, excerpt
from gpuproof.readers.tools.run import Line, ToolRun, figure
from gpuproof.readers.tools.transcript import Tool
from gpuproof.record.rdma_tests import RdmaRow, RdmaTest
from gpuproof.units import MIB

_TITLE = re.compile(r"(?:rdma_)?(write|read|send|atomic)\w{0,9} ([\w ]{0,60}?)(bw|latency) [a-z ]{0,24}test$", re.I)
_PROGRAM = re.compile(r"\bib_(?:write|read|send|atomic)_(?:bw|lat)\b")
_HEADER = re.compile(r"\W{0,9}bytes\W{1,40}(?:sl\W{1,40})?iterations\b", re.I)
_BANNER = re.compile(rf"(\W{{0,9}}waiting for client to connect)|(initializing cuda)|((?:{_TITLE.pattern}))", re.I)
_COLUMN = re.compile(r"bytes|sl\b|iterations|tps average|[a-z0-9][\w .%]{0,30}\[[^\]]{1,12}\]", re.I)
_MICROSECONDS = re.compile(r" *\[[u\u00b5\u03bc]s(?:ec)?\]")
_RATE_COLUMN = re.compile(r"bw average *\[(\w+)/sec\]")
# Before 2023, MiB was spelled MB.
_GB_S_PER_UNIT = {"mb": MIB / 1e9, "mib": MIB / 1e9, "gb": 1 / 8}
_DEVICE = re.compile(r"\bdevice\s*: ([\w.<>-]{1,64})", re.I)
_DUAL_PORT = re.compile(r"dual-port\s*: on", re.I)
_LINK_TYPE = re.compile(r"link type\s*: (ib|ethernet)", re.I)
_ADDRESS = re.compile(r"(local|remote) address: +lid (\w{1,8}),? qpn (\w{1,10}),? psn (\w{1,10})", re.I)
_GID = re.compile(r"gid: ((?:\d{1,3}:){15}\d{1,3})$", re.I)
_GPU_MEMORY = re.compile(r"gpu buffer|use (?:rocm|musa) memory\s*: on|using rocm device", re.I)
_SERVER = re.compile(r"\W{0,9}waiting for client", re.I)
_TX_DEPTH = re.compile(r"tx depth", re.I)
_PEER = re.compile(r"[a-z][\w.-]{0,62}\d[\w.-]{0,190}|\d{1,3}(?:\.\d{1,3}){3}", re.I)
_WITHOUT_VALUE = re.compile(r"-[abFRzNUCHeO]|--(?:report_gbits|all|bidirectional|rdma_cm|run_infinitely|\S+=\S*)")
_LARGEST_OF_ALL_BYTES = 8 * MIB
_FAILURES = (
    *("completion with error", "failed status ", "failed to complete run_iter", "failed to modify qp"),
    *("unable to connect the hca", "couldn't connect to ", "unable to init the socket", "failed to exchange data"),
    *("couldn't allocate mr", "couldn't create ib resources", "unable to perform rdma_", "couldn't post "),
    *("unable to read from socket", "couldn't read remote address", "did not get message for"),
)


def _read(run: ToolRun) -> None:
    title = run.first(_TITLE)
    lines_and_rows = list(_rows(run, ways=_ways(run)))
    test = RdmaTest(
        program=_program(run),
        is_both_ways=_is_both_ways(run),
        uses_gpu_memory=any(run.searches(_GPU_MEMORY)) or bool(re.search("-use_(?:cuda|rocm)", run.command)),
        rows=[row for _, row in lines_and_rows],
        origin=(lines_and_rows[0][0] if lines_and_rows else run.failure or run.lines[0]).origin,
    )
    if link_type := run.first(_LINK_TYPE):
        test.link_layer = "InfiniBand" if link_type[1].lower() == "ib" else "Ethernet"
    _place(run, test)
    if run.failure:
        # The status of a completion is on the line after it.
        told = [line.text for line in run.lines if line.place >= run.failure.place]
        test.failure = excerpt(" ".join(told[:2]))
    if test.rows or test.failure or test.is_server:
        run.record.rdma_tests.append(test)
    if test.rows and not title and not _PROGRAM.search(run.command) and test.best_gb_s is not None:
        run.gap(lines_and_rows[0][0], f"perftest without its title, which says whether -b added two ways. {GIVE_ALL}")
    _note_early_end(run, test, lines_and_rows)


def _program(run: ToolRun) -> str | None:
    if title := run.first(_TITLE):
        return f"ib_{title[1]}_{title[3][:3]}".lower()
    named = _PROGRAM.search(run.command)
    return named[0] if named else None


def _is_both_ways(run: ToolRun) -> bool:
    if title := run.first(_TITLE):
        return "bidirectional" in title[2].lower()
    return bool(re.search(r"\s(?:-b|--bidirectional)\b", run.command))


def _ways(run: ToolRun) -> int:
    """How many streams each printed rate adds up: -b sends both ways, and -O through both ports of the card."""
    return (2 if _is_both_ways(run) else 1) * (2 if run.first(_DUAL_PORT) else 1)


def _rows(run: ToolRun, ways: int) -> Iterator[tuple[Line, RdmaRow]]:
    columns: list[str] = []
    for line in run.lines:
        words = line.words
        if _HEADER.match(line.text):
            columns = [_MICROSECONDS.sub("[usec]", name.lower()) for name in _COLUMN.findall(line.text)]
            line.claim()
        elif columns and words[1:] and words[0].isdecimal() and figure(words[1]) is not None:
            if row := _row(dict(zip(columns, words, strict=False)), len(words) == len(columns), ways):
                line.claim()
                yield line, row
            else:
                run.not_understood(line)


def _row(cells: dict[str, str], is_whole: bool, ways: int) -> RdmaRow | None:
    # The peak isn't used, and a coarse clock makes it `inf`.
    cells = {name: cell for name, cell in cells.items() if not name.startswith("bw peak")}
    figures = {name: value for name, cell in cells.items() if (value := figure(cell)) is not None}
    if not is_whole or len(figures) < len(cells) or "bytes" not in figures:
        return None
    row = RdmaRow(
        size_bytes=int(figures["bytes"]), latency_us=figures.get("t_typical[usec]", figures.get("t_avg[usec]"))
    )
    for name, value in figures.items():
        if (unit := _RATE_COLUMN.fullmatch(name)) and unit[1] in _GB_S_PER_UNIT:
            row.gb_s = value * _GB_S_PER_UNIT[unit[1]] / ways
    return None if row.gb_s is None and row.latency_us is None else row


def _place(run: ToolRun, test: RdmaTest) -> None:
    """Fill in both ends."""
    if device := next((found[1] for _, found in run.searches(_DEVICE)), run.option("-d|--ib-dev")):
        number = run.option("-i|--ib-port") or "1"
        test.local.port = f"{device}:{number}" if number.isdecimal() and number != "1" else device
    if _PROGRAM.search(run.command):
        test.local.host = host_above(run.lines[0].document, run.lines[0].place)
        test.remote.host = _peer_in(run.command)
    # Only a sender has a queue for sending, and a paste may have lost the lines above the title.
    has_settings = any(run.searches(_DEVICE)) and bool(run.first(_LINK_TYPE))
    test.is_server = bool(run.first(_SERVER)) or (has_settings and not run.first(_TX_DEPTH))
    addresses = [found for _, found in run.matches(_ADDRESS)]
    queue_pairs = {found[1].lower(): f"{found[3]} {found[4]}".lower() for found in reversed(addresses)}
    if len(queue_pairs) == 2:
        test.local.queue_pair, test.remote.queue_pair = queue_pairs["local"], queue_pairs["remote"]
        # Ethernet has no LIDs, and prints 0. On InfiniBand, two ports never share a GID either.
        gids = [found[1] for _, found in run.matches(_GID) if found[1].strip("0:")]
        lids = [found[2].lower() for found in addresses if found[2].lower().strip("0x")]
        names = gids or lids
        test.is_loopback = len(names) == len(addresses) and len(set(names)) == 1
    if test.is_loopback:
        test.remote.host, test.remote.port = test.local.host, test.local.port


def _goes_on(earlier: ToolRun, later: ToolRun) -> bool:
    """A server that was started in the background prints its lines among its client's."""
    if not earlier.first(_SERVER) or any(line.words[:1] and line.words[0].isdecimal() for line in earlier.lines):
        return False
    return not earlier.first(_ADDRESS) or bool(_HEADER.match(later.lines[0].text))


def _peer_in(command: str) -> str | None:
    """The client's one argument that is no option's value."""
    arguments = re.split(r"[|&;>]", _PROGRAM.split(command)[-1])[0].split()
    for before, word in zip(["-a", *arguments], arguments, strict=False):
        if _PEER.fullmatch(word) and (not before.startswith("-") or _WITHOUT_VALUE.fullmatch(before)):
            return None if word.startswith("127.") else machine_name(word)
    return None


def _note_early_end(run: ToolRun, test: RdmaTest, rows: list[tuple[Line, RdmaRow]]) -> None:
    if not rows:
        # A server prints no result of a test in which it only answers.
        if not test.is_server:
            run.stops_early(run.last_line, "before its first result")
        return
    sizes = [row.size_bytes for _, row in rows]
    is_all_sizes = len(set(sizes)) > 1 and sizes[0] == 2
    is_datagram = any(re.match(r"connection type\s*: (?:ud|srd|raw)", line.text, re.I) for line in run.lines)
    if is_all_sizes and sizes[-1] < _LARGEST_OF_ALL_BYTES and not is_datagram:
        run.stops_early(rows[-1][0], "before its largest size")


READER = Tool(
    "perftest",
    _BANNER,
    _read,
    sign=re.compile(r"bw average *\[|t_(?:typical|avg) *\[[u\u00b5\u03bc]s|number of qps +:"),
    prints=r"\W*(?:(?:dual-port|number of qps|connection type|pcie relax order|ibv_wr\W* api|[tr]x depth|cq moderation"
    r"|cqe poll batch|mtu|link type|gid(?: index2?)?|max inline data|outstand reads|rdma_cm qps|data ex\. method"
    r"|use \w+ memory|(?:recv )?post list|numa node|cpu freq|(?:local|remote) address)\s*:|.{1,60}(?:bw|latency) test$"
    r"|waiting for client|please run the same|conflicting cpu freq|(?:initializing|listing all) cuda|cuda device \d"
    r"|picking device|pid = |(?:creating|making it the current|destroying current) cuda ctx|cumemalloc"
    r"|(?:de)?allocat\w+ (?:[rt]x )?gpu buffer|using \w+ device|warning: bw peak won)",
    failures=_FAILURES,
    title=_HEADER,
    goes_on=_goes_on,
    cuda_order=False,
    after_failure="Check both ports with `ibstat`",
).reader()
