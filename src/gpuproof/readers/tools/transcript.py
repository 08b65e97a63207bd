"""Find a tool's runs in a paste that may hold prompts, prose and other tools."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpuproof.readers.numbering import list_gpus, renumber
from gpuproof.readers.reader import Document, Reader
from gpuproof.readers.sections import Section, bare
from gpuproof.readers.tools.run import Line, ToolRun
from gpuproof.record.record import Record

_VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_CRASHES = (
    *("segmentation fault", "core dumped", "terminate called", "illegal memory access", "unspecified launch failure"),
    *("memory access fault by gpu", "\nbus error", "\naborted\n", "\nkilled\n", "\n^c\n"),
)
_LAUNCHER_FAILURES = ("exited with exit code", " cancelled at ", "exited on signal", "exited with non-zero status")
_FABRIC_MANAGER_DOWN = re.compile("system.not.(?:yet.initialized|ready)", re.I)


@dataclass(frozen=True)
class Tool:
    """What tells a tool's runs from the text around them, and how one is read."""

    name: str
    banner: re.Pattern[str]
    """Lines that a run prints once, a group for each: a second of one kind starts another run, as `first` does."""
    read_run: Callable[[ToolRun], None]
    sign: re.Pattern[str]
    """What only this tool prints, in lower case."""
    prints: str
    """The pattern of `Reader.prints`."""
    failures: tuple[str, ...] = ()
    """Phrases, in lower case, with which the tool gives up."""
    title: re.Pattern[str] | None = None
    """What heads a result. Where the banner wasn't pasted, the same title again starts another run."""
    cuda_order: bool = True
    tidy: Callable[[str], str] = str
    """Takes from a line what other programs wrote into it."""
    goes_on: Callable[[ToolRun, ToolRun], bool] = lambda earlier, later: False
    """Whether what looks like a second run is more of the first, as when two programs print into one terminal."""
    after_failure: str = "Look for Xid errors in the kernel log"

    def reader(self) -> Reader:
        prints = re.compile(self.prints, re.I)
        return Reader(
            self.name, self._recognises, self._read, prints, cuda_order=self.cuda_order, failures=self._failures
        )

    @property
    def _failures(self) -> tuple[str, ...]:
        return (*self.failures, *_CRASHES, *_LAUNCHER_FAILURES)

    def _recognises(self, document: Document) -> bool:
        return bool(self.sign.search(document.lowered))

    def _read(self, document: Document) -> list[Record]:
        records = []
        for run in (run for section in document.sections for run in self._joined(self._runs(document, section))):
            lowered = "".join(f"\n{line.text}" for line in run.lines).lower() + "\n"
            if self.sign.search(lowered):
                self._note_failure(run, lowered)
                records.append(self._finish(run))
        return records or [Record()]

    def _runs(self, document: Document, section: Section) -> Iterator[ToolRun]:
        run = ToolRun(self.name, section.command, section.exported)
        seen: set[int | str | None] = set()
        for place in section.output:
            printed = document.lines[place]
            if (tidied := self.tidy(printed)) != printed:
                run.log.append(printed)
            if not (text := bare(tidied)):
                continue
            line = Line(text, document, place, is_open=place == len(document.lines) - 1 and not printed[-1].isspace())
            if banner := self.banner.match(line.text):
                has_results = any(isinstance(each, str) for each in seen)
                if banner.lastindex in seen or banner.lastgroup == "first" or has_results:
                    yield run
                    # A second run may have had a command of its own, which wasn't pasted.
                    run, seen = ToolRun(self.name, "" if seen else run.command, section.exported), set()
                seen.add(banner.lastindex)
            elif self.title and self.title.match(line.text):
                if line.text in seen:
                    yield run
                    run, seen = ToolRun(self.name, run.command, section.exported), set()
                seen.add(line.text)
            run.lines.append(line)
        yield run

    def _joined(self, runs: Iterator[ToolRun]) -> Iterator[ToolRun]:
        run = next(runs)
        for later in runs:
            if self.goes_on(run, later):
                run.lines += later.lines
            else:
                yield run
                run = later
        yield run

    def _finish(self, run: ToolRun) -> Record:
        self.read_run(run)
        list_gpus(run.record)
        visible = visible_gpus(run) if self.cuda_order else []
        if all(gpu.index < len(visible) for gpu in run.record.gpus):
            renumber(run.record, dict(enumerate(visible)))
        return run.record

    def _note_failure(self, run: ToolRun, lowered: str) -> None:
        if places := [place for phrase in self._failures if (place := lowered.find(phrase)) >= 0]:
            run.failure = line = run.lines[lowered.count("\n", 0, min(places) + 1) - 1]
            is_fabric = _FABRIC_MANAGER_DOWN.search(line.text)
            step = "Start Fabric Manager" if is_fabric else self.after_failure
            run.fail(line, f"{self.name} failed: {line.quoted}. {step}, and run it again.")
            # The errors that follow are the same failure, as each rank and the launcher tell it.
            for later in run.lines:
                if later.place > line.place:
                    later.claim()


def visible_gpus(run: ToolRun) -> list[int]:
    """The GPUs that the pasted command chose, in the order in which the tool numbers them."""
    variables = run.variables
    chosen = next((variables[name] for name in _VISIBLE_DEVICES if name in variables), "")
    if not re.fullmatch(r"[0-9]{1,2}(?:,[0-9]{1,2})*", chosen):
        return []
    return list(dict.fromkeys(map(int, chosen.split(","))))
