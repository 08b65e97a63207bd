"""Saving a check's record as it grows, so that no evidence is lost."""

from pathlib import Path

from gpuproof.analysis.assessment import judge
from gpuproof.errors import InputError
from gpuproof.record.record import Record
from gpuproof.record.redact import redacted
from gpuproof.record.run import Omission
from gpuproof.record.store import parse_record, save_record


class RecordFile:
    """With no path, nothing is saved."""

    def __init__(self, record: Record, path: Path | None, *, redact: bool) -> None:
        self._record, self._path, self._redact = record, path, redact
        self._holds_failure = path is not None and _holds_failing_record(path)
        self._unsaved = Omission(text="", blocks_pass=True)

    @property
    def kept_notice(self) -> str | None:
        """What to tell the user while the file still holds an earlier check's failure."""
        if not self._holds_failure:
            return None
        return "This check measured nothing, so the failing record of an earlier one was kept in its place."

    def save(self) -> None:
        """A full disk costs neither the measurements nor the report."""
        try:
            self.save_or_raise()
        except InputError as error:
            self._note_unsaved(f"The saved record lacks the latest results. {error}")

    def save_or_raise(self) -> None:
        if self._path is None:
            return
        record = self._record
        record.omissions = [omission for omission in record.omissions if omission is not self._unsaved]
        self._holds_failure = self._holds_failure and not _has_evidence(record)
        if notice := self.kept_notice:
            self._note_unsaved(notice)
        else:
            save_record(redacted(record) if self._redact else record, self._path)

    def _note_unsaved(self, text: str) -> None:
        self._unsaved.text = text
        self._record.omissions.append(self._unsaved)


def _holds_failing_record(path: Path) -> bool:
    try:
        return path.is_file() and judge(parse_record(path.read_bytes(), path.name)).verdict == "fail"
    except (OSError, InputError):
        return False


def _has_evidence(record: Record) -> bool:
    has_measured = record.transfers or record.memory or record.compute or record.collectives
    has_tested_host = record.is_of_host_alone and record.host_tests and record.gpus
    has_flows = record.network and record.network.flows
    return bool(has_measured or has_tested_host or has_flows) or judge(record).verdict == "fail"
