"""How a command shows its result, and the status with which it exits."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TextIO

from gpuproof.cli import redaction
from gpuproof.errors import InputError
from gpuproof.files import check_writable
from gpuproof.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from gpuproof.api.assessment import Assessment

_EXIT_STATUS = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}


class Reportable(Protocol):
    @property
    def verdict(self) -> str: ...

    def to_json(self) -> str: ...

    def to_markdown(self, *, verbose: bool = False) -> str: ...

    def to_ticket(self) -> str: ...

    def save_html(self, path: Path, *, overwrite: bool = False) -> None: ...

    def to_terminal(self, *, verbose: bool = False) -> "RenderableType": ...


def tell(message: str) -> None:
    """A line for the user on standard error, which keeps standard output for the report."""
    with suppress(InputError):
        emit(printable(redaction.applied_to(message)), sys.stderr)


def show(renderable: "RenderableType", stream: TextIO | None = None) -> None:
    from rich.console import Console

    target = Console(file=stream)
    # Rich must not write to the stream itself: it would crash on a full disk, and exit with 1 on a closed pipe.
    text = io.TextIOWrapper(io.BytesIO(), encoding=target.encoding)
    console = Console(
        file=text,
        force_terminal=target.is_terminal,
        width=target.width,
        markup=False,
        highlight=False,
        emoji=False,
    )
    with console.capture() as captured:
        console.print(renderable, crop=False)
    lines = [line.rstrip() for line in captured.get().splitlines()]
    emit("\n".join(lines), stream)


def emit(text: str, stream: TextIO | None = None) -> None:
    """Print a result. A reader that has gone, such as `head`, changes neither the files nor the exit status."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        # What is still buffered would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # EIO is a terminal that was closed.
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise InputError(f"Can't write the output: {error.strerror}. Send it somewhere else.") from error


def emit_record(assessment: "Assessment") -> None:
    from gpuproof.record.store import dump_record

    emit(dump_record(assessment.record).rstrip())


def status_after(status: int, write: Callable[[], None]) -> int:
    """An output that can't be written costs one line, and turns only a status of 0 into another."""
    try:
        write()
    except InputError as error:
        tell(f"gpuproof: {error}")
        return status or error.exit_status
    return status


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Not even --force lets a result replace a file that it is made from."""
    with suppress(OSError):
        if path.is_file() and any(file.is_file() and path.samefile(file) for file in inputs):
            raise InputError(f"{path} is one of the files to read. Name another for the output.")
    check_writable(path, overwrite=force)


@dataclass(frozen=True)
class Output:
    """Made before the work starts, so that a wrong option doesn't cost a run."""

    json: bool = False
    markdown: bool = False
    html: Path | None = None
    strict: bool = False
    force: bool = False
    data_file: Path | None = None
    """The record, log or other file that the command also writes."""
    inputs: Sequence[Path] = ()
    verbose: bool = False
    ticket: bool = False

    def __post_init__(self) -> None:
        forms = {"--json": self.json, "--markdown": self.markdown, "--ticket": self.ticket}
        if len(chosen := [option for option, is_set in forms.items() if is_set]) > 1:
            raise InputError(f"{chosen[0]} and {chosen[1]} both print to standard output. Choose one.")
        if self.html and self.data_file and self.html.resolve() == self.data_file.resolve():
            raise InputError(f"--html and another option name the same file, {self.html}. Name two.")
        if str(self.html) == "-":
            raise InputError("--html needs a file, since standard output is for the report. Name one.")
        if self.html:
            check_output(self.html, force=self.force, inputs=self.inputs)

    def prints_record(self) -> bool:
        """Whether `-o -` asks for the record on standard output. Raises if --json wants that too."""
        is_asked = str(self.data_file) == "-"
        if is_asked and self.json:
            raise InputError("-o - and --json both print to standard output. Choose one.")
        return is_asked

    def status_of(self, result: Reportable) -> int:
        return 1 if self.strict and result.verdict == "warn" else _EXIT_STATUS[result.verdict]

    def report(self, result: Reportable, stream: TextIO | None = None) -> int:
        """Print the result, write its page, and return the exit status."""
        status = status_after(self.status_of(result), lambda: self._print(result, stream))
        return status_after(status, lambda: self._write_page(result))

    def report_beside_record(self, assessment: "Assessment") -> int:
        """As `report`, for `-o -`: the record takes standard output, and the report goes to standard error."""
        status = status_after(self.status_of(assessment), lambda: emit_record(assessment))
        return self.report(assessment, sys.stderr) or status

    def _print(self, result: Reportable, stream: TextIO | None) -> None:
        if self.json:
            emit(result.to_json(), stream)
        elif self.markdown:
            emit(result.to_markdown(verbose=self.verbose), stream)
        elif self.ticket:
            emit(result.to_ticket(), stream)
        else:
            show(result.to_terminal(verbose=self.verbose), stream)

    def _write_page(self, result: Reportable) -> None:
        if self.html:
            # A watched job, or another run, may have written the file meanwhile.
            result.save_html(self.html, overwrite=self.force)
            tell(f"Page: {self.html}")
