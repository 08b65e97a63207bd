"""From files and folders to the record of one node, or of one job."""

import json
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpuproof.errors import InputError
from gpuproof.readers.folders import Entry, files_in, holds_only_subfolders, maybe_several_machines
from gpuproof.readers.identity import SeveralMachinesError
from gpuproof.readers.merge import USE_COMPARE, FileRecord, merge
from gpuproof.readers.opening import OpenFile, UnknownFormatError, open_file
from gpuproof.readers.order import follow_bus_order
from gpuproof.readers.pasted import clean
from gpuproof.readers.reader import Document
from gpuproof.record.base import Origin
from gpuproof.record.inventory import Gpu
from gpuproof.record.record import Record
from gpuproof.record.run import Omission
from gpuproof.record.store import FORMAT_NAME, parse_record
from gpuproof.text import as_this_file

COLUMNS_UNUSED = "--columns had no effect: no log without a header was read. Add the log, or leave the option out."

_SAVED_RECORD_START = f'{{"format":"{FORMAT_NAME}"'.encode()
# A record that another program has indented, reordered or recoded.
_RECORD_MARK = re.compile(rf'"format"\s*:\s*"{FORMAT_NAME}"')
_OBJECT_START = re.compile(r"^\{", re.MULTILINE)
_VERDICT = "(?:PASS|WARN|FAIL|INCOMPLETE)"
_OWN_REPORT = re.compile(
    r'\s*<[^\0]{0,2000}?<meta name="generator" content="gpuproof"'  # a page
    r'|\s*\{\s*"verdict"\s*:'  # --json
    rf"|##? gpuproof {_VERDICT}"  # --markdown
    rf"|{_VERDICT}  \S[^\0]*\n(?:Findings|Examined|Problems|Not checked)\b"  # the card
    rf"|(?:# )?{_VERDICT}[: ] [\d,]+ nodes?:"  # a comparison
    rf"|(?:SIMULATED .*\n)?Subject: {_VERDICT}: [^\0]*\nTime: "  # --ticket
    r"|# HELP gpuproof_"  # metrics
)
_REPORT_START_CHARACTERS = 20_000


class _OwnReportError(InputError):
    """The file is gpuproof's judgement, not the evidence for it."""


@dataclass
class _Haul:
    """What the files gave."""

    columns: Sequence[str] | None
    found: list[FileRecord] = field(default_factory=list)
    refusals: dict[str, InputError] = field(default_factory=dict)
    """By the name of the file that was left out."""
    folders_of_folders: list[Entry] = field(default_factory=list)
    """Each of their subfolders may be another machine."""

    def files_in(self, folder: Entry) -> list[Entry]:
        files = files_in(folder)
        if holds_only_subfolders(folder, files):
            self.folders_of_folders.append(folder)
        return files

    def add(self, entry: Entry, *, is_named: bool) -> None:
        try:
            with open_file(entry) as file:
                if file.archive:
                    self._add_archive(entry, file)
                else:
                    self.found += _read_file(file, self.columns)
        except InputError as refusal:
            # A path that leads nowhere is a typing error, and no gap in the evidence.
            if isinstance(refusal.__cause__, FileNotFoundError):
                raise
            if is_named or not isinstance(refusal, _OwnReportError):
                self.refusals[entry.name] = refusal

    def add_gaps_of(self, entry: Entry) -> None:
        if entry.archive:
            self.refusals |= {name: InputError(f"{name} {cause}") for name, cause in entry.archive.gaps.items()}

    def _add_archive(self, entry: Entry, file: OpenFile) -> None:
        if entry.archive:
            raise InputError(f"{entry.name} is an archive inside an archive, which isn't opened. Unpack the outer one.")
        from gpuproof.readers.archives import unpack

        with ExitStack() as cleanup:
            folder = unpack(file, cleanup)
            self.add_gaps_of(folder)
            for member in self.files_in(folder):
                self.add(member, is_named=False)


def read_files(
    paths: Sequence[Path | Entry], *, model: str | None = None, columns: Sequence[str] | None = None
) -> Record:
    """Merge files, folders and archives of one node or one job. `-` is standard input; a lone record is unchanged."""
    if not paths:
        raise InputError("There is no file to read. Name a record, a log or a tool's output.")
    named = [Entry.of(path) for path in paths]
    haul = _Haul(columns)
    named_paths = {entry.path for entry in named}
    for entry in _files(named, haul):
        haul.add(entry, is_named=entry.path in named_paths)
    for entry in named:
        haul.add_gaps_of(entry)
    found, refusals = haul.found, haul.refusals
    _require_one_machine(haul)
    if not found:
        raise _nothing_read([entry.name for entry in named], refusals)
    if model:
        for each in found:
            _forget_named_model(each.record)
    record = _one_record(found, haul.folders_of_folders)
    record.omissions += [_left_out(name, refusal) for name, refusal in refusals.items()]
    if columns and not any(each.used_columns for each in found):
        record.omissions.append(Omission(text=COLUMNS_UNUSED, blocks_pass=True, leaves_warn=True))
    if model:
        for machine in (record, *record.other_hosts):
            _name_gpus(machine, model)
    return record


def _require_one_machine(haul: _Haul) -> None:
    """Beside a job's log, a file of several hosts is only left out, so that the crash is still told."""
    for refusal in haul.refusals.values():
        if isinstance(refusal, SeveralMachinesError):
            from gpuproof.readers.job_hosts import tell_of_a_job

            if not tell_of_a_job(haul.found):
                raise refusal


def _one_record(found: list[FileRecord], folders_of_folders: Sequence[Entry]) -> Record:
    """Of one node, of one job with the hosts that it ran on, or of a network with its hosts."""
    if not any(part.record.network or (part.is_foreign and _has_ports(part.record)) for part in found):
        return _of_node_or_job(found, folders_of_folders)
    from gpuproof.readers.job_hosts import is_job_log, on_host, tell_of_a_job
    from gpuproof.readers.network.cluster import sort_by_host

    of_network, by_host = sort_by_host(found)
    others = [part.record for part in of_network if not part.record.network and not is_job_log(part)]
    of_one_host = [record for record in others if record.gpus or record.xids or record.events]
    if tell_of_a_job(found) and not any(part.record.network for part in found):
        # There, every kind of file is sorted by its host.
        return _of_node_or_job(found, folders_of_folders)
    record = _of_node_or_job(of_network, folders_of_folders if of_one_host else []) if of_network else Record()
    record.other_hosts += [on_host(_merged(parts), host) for host, parts in sorted(by_host.items())]
    return record


def _has_ports(record: Record) -> bool:
    return bool(record.ports or record.rdma_tests)


def _of_node_or_job(found: list[FileRecord], folders_of_folders: Sequence[Entry]) -> Record:
    if not found[1:] and not folders_of_folders:
        return _merged(found)
    from gpuproof.readers.job_hosts import on_host, split_by_host, tell_of_a_job

    if folders_of_folders and not tell_of_a_job(found):
        raise maybe_several_machines(folders_of_folders[0])
    of_job, by_host = split_by_host(found)
    try:
        record = _merged(of_job)
    except SeveralMachinesError as conflict:
        if not tell_of_a_job(found):
            raise
        advice = "Put each host's files in a folder that is named after it, as in crash/HOST/dmesg.txt."
        raise SeveralMachinesError(str(conflict).replace(USE_COMPARE, advice)) from None
    record.other_hosts += [on_host(_merged(parts), host) for host, parts in sorted(by_host.items())]
    return record


def _merged(parts: list[FileRecord]) -> Record:
    follow_bus_order(parts)
    return merge([part.record for part in parts], [part.file for part in parts]) if parts[1:] else parts[0].record


def _files(named: Sequence[Entry], haul: _Haul) -> list[Entry]:
    """Each file once, in an order that doesn't depend on the order in which they were named."""
    files = []
    for entry in named:
        try:
            files += haul.files_in(entry) if entry.path.is_dir() else [entry]
        except OSError as error:
            message = f"Can't read {entry.name}: {error.strerror}. Check the path and its permissions."
            raise InputError(message) from error
    return list({file.path.absolute(): file for file in sorted(files, key=lambda file: file.path)}.values())


def _read_file(file: OpenFile, columns: Sequence[str] | None) -> list[FileRecord]:
    # `compare` loads a thousand records, which need no decoding, no search and none of the readers.
    if file.is_plain and file.first_bytes.startswith(_SAVED_RECORD_START):
        with suppress(InputError):
            return [FileRecord(file.name, parse_record(file.plain_bytes(), file.name))]
    if _OWN_REPORT.match(file.head, 0, _REPORT_START_CHARACTERS):
        raise _OwnReportError(f"{file.name} is one of gpuproof's reports. Name the record or the files behind it.")
    if _RECORD_MARK.search(file.head):
        return _read_record(file)
    from gpuproof.readers.foreign import read_foreign

    return read_foreign(file, columns)


def _read_record(file: OpenFile) -> list[FileRecord]:
    """A record, and whatever was pasted above or below it."""
    text = file.text()
    start, end = (brace.start() if (brace := _OBJECT_START.search(text)) else 0), len(text)
    with suppress(ValueError, RecursionError):
        end = json.JSONDecoder().raw_decode(text, start)[1]
    found = [FileRecord(file.name, parse_record(text[start:end], file.name))]
    around = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
    if not around.strip():
        return found
    if _RECORD_MARK.search(around):
        raise InputError(f"{file.name} holds several records. Give each a file of its own.")
    from gpuproof.readers.foreign import read_document
    from gpuproof.readers.formats import readers_of

    document = Document(file.name, clean(around), file.path)
    return read_document(document, readers_of(document), found)


def _nothing_read(names: Sequence[str], refusals: dict[str, InputError]) -> InputError:
    from gpuproof.readers.foreign import KNOWN_FORMATS

    for name, refusal in refusals.items():
        if name in names or not isinstance(refusal, UnknownFormatError):
            return refusal
    return InputError(f"No file in {', '.join(names)} is in a known format. {KNOWN_FORMATS}")


def _left_out(name: str, refusal: InputError) -> Omission:
    text = as_this_file(str(refusal), name)
    if isinstance(refusal, UnknownFormatError):
        text = f"{text.partition('. ')[0]}, and was left out. Check it yourself, and analyse the others without it."
    return Omission(text=text, blocks_pass=True, leaves_warn=True, origin=Origin(file=name))


def _forget_named_model(record: Record) -> None:
    """A saved record holds what an earlier --gpu said, which may have been a mistake."""
    for gpu in (*record.gpus, *(gpu for run in record.runs for gpu in run.gpus)):
        if gpu.model == record.named_model:
            gpu.model = None


def _name_gpus(record: Record, model: str) -> None:
    record.named_model = model
    if not record.gpus and record.collectives:
        record.gpus = [Gpu(index=0)]
    for gpu in record.gpus:
        gpu.model = gpu.model or model
