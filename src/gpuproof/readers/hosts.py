"""Output that was gathered from hosts or programs, with their names before each line or above each part.

The prefix is taken from a tool's output. A log's lines keep it, since it holds their times and hosts.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from gpuproof.readers import jobs, kernel
from gpuproof.readers.error_lines import reports_error
from gpuproof.readers.formats import readers_of
from gpuproof.readers.identity import SeveralMachinesError
from gpuproof.readers.prefixes import Speaker, split_prefix
from gpuproof.readers.reader import Document
from gpuproof.readers.stamps import stamp_of

# As `dshbak` and `clush -b` print it.
HEADING = re.compile(r"^-{15,16}\n(\S{1,2000})(?: \(\d+\))?\n-{15,16}$", re.MULTILINE)
_PROCESS = re.compile(r"\[(\d+)\]:")
# Room for the units of a journal. In prose, every line may start with another word and a colon.
_MOST_SPEAKERS = 300
_HOST_LOGS = {name for name, _, _ in kernel.FORMATS}
_JOB_LOGS = {name for name, _, _ in jobs.FORMATS}
_LOG_PHRASES = [phrase for _, _, phrases in (*jobs.FORMATS, *kernel.FORMATS) for phrase in phrases]
# nvidia-smi prints these in place of its table.
_TOOLS_ERRORS = "GPU error messages"
_TOOLS_LEFT_OUT = "The tools' output of several hosts in this log was left out. Give each host's a file of its own."


@dataclass
class _Output:
    """What one speaker printed."""

    speaker: Speaker
    lines: dict[int, str]
    """Without their prefix, by their index in the document."""
    formats: set[str] = field(default_factory=set)

    @property
    def tools(self) -> set[str]:
        return self.formats - _HOST_LOGS - _JOB_LOGS

    @property
    def is_gathered_log(self) -> bool:
        """Such as dmesg through pdsh. In a journal, the prefix is the log's own."""
        return bool(self.formats & _HOST_LOGS) and self.speaker.tool != "journalctl"

    def is_labelled_log(self, document: Document) -> bool:
        return self.speaker.tool == "pdsh" and bool(stamp_of(document.lines[min(self.lines)]).host)

    @property
    def tells_of_a_crash(self) -> bool:
        return bool(self.formats & _JOB_LOGS - {_TOOLS_ERRORS}) and any(map(reports_error, self.lines.values()))


def without_host(document: Document) -> tuple[Document, str | None]:
    """The document as the tools printed it, and the host that it names. Tools' output of several is refused."""
    if "-\n" in document.text:
        _, *pieces = HEADING.split(document.text)
        parts = [
            _Output(Speaker("pdsh", host, None), dict(enumerate(text.split("\n"))))
            for host, text in zip(pieces[::2], pieces[1::2], strict=True)
        ]
        parts = _recognised(document, parts)
        if rivals := _rivals(parts):
            raise _several_machines(document, rivals)
        if any(part.is_gathered_log for part in parts):
            document = _with_labels(document)
    everyone = _outputs_in(document)
    outputs = _recognised(document, everyone)
    _require_hosts_of_events(document, outputs)
    if rivals := _rivals(outputs):
        if not any(output.tells_of_a_crash or output.speaker.program == "kernel" for output in outputs):
            raise _several_machines(document, rivals)
        return _without_tools(document, outputs), None
    # A sound host's few lines of dmesg may be in no known format.
    quiet_hosts = [output for output in everyone[:_MOST_SPEAKERS] if output.is_labelled_log(document)]
    is_one_place = len({output.speaker.place for output in (*outputs, *quiet_hosts)}) == 1
    chosen = [output for output in outputs if output.tools or (is_one_place and output.is_gathered_log)]
    if not chosen:
        return document, None
    lines = list(document.lines)
    is_system_log = any(output.speaker.program == "kernel" for output in outputs)
    for output in chosen:
        of_others = _errors_of_other_processes(document, output) if is_system_log else set()
        for index, line in output.lines.items():
            is_of_job = output.formats & _JOB_LOGS and _formats_of_line(document, line) & _JOB_LOGS
            if not is_of_job and index not in of_others:
                lines[index] = line
    unprefixed = replace(document, text="\n".join(lines))
    if not document.whole:
        # A name tells the caller that the file itself can't be streamed. The whole text will be asked again.
        return unprefixed, chosen[0].speaker.place
    return unprefixed, chosen[0].speaker.host if is_one_place else None


def _with_labels(document: Document) -> Document:
    """As pdsh printed it, before dshbak moved the hosts' names into headings. Each line stays in its place."""
    above, *pieces = HEADING.split(document.text)
    texts = [above]
    for hosts, text in zip(pieces[::2], pieces[1::2], strict=True):
        # Hosts that printed the same share a heading, such as node[1-4], and then the first stands for them.
        host = re.sub(r"\[(\d+)[\d,-]*\]", r"\1", hosts).partition(",")[0]
        lines = [line if not line or stamp_of(line).host else f"{host}: {line}" for line in text.split("\n")]
        texts.append("\n\n" + "\n".join(lines))
    return replace(document, text="".join(texts))


def _errors_of_other_processes(document: Document, output: _Output) -> set[int]:
    """In a system's log, they are a service's routine, though another of its processes printed a tool's text."""
    by_process: dict[str | None, list[int]] = defaultdict(list)
    for index, line in output.lines.items():
        found = _PROCESS.search(document.lines[index].removesuffix(line))
        by_process[found and found[1]].append(index)
    errors: set[int] = set()
    for indices in by_process.values():
        own_errors = [index for index in indices if reports_error(output.lines[index])]
        if own_errors and not _formats_of(document, "\n".join(output.lines[index] for index in indices)):
            errors.update(own_errors)
    return errors


def _outputs_in(document: Document) -> list[_Output]:
    spoken: dict[Speaker, dict[int, str]] = defaultdict(dict)
    for index, line in enumerate(document.lines):
        if split := split_prefix(line):
            spoken[split[0]][index] = split[1]
    return [_Output(speaker, lines) for speaker, lines in spoken.items()]


def _recognised(document: Document, outputs: Iterable[_Output]) -> list[_Output]:
    known = []
    for output in islice(outputs, _MOST_SPEAKERS):
        is_kernel = output.speaker.program == "kernel"
        output.formats = _HOST_LOGS if is_kernel else _formats_of(document, "\n".join(output.lines.values()))
        if output.formats:
            known.append(output)
    return known


def _formats_of(document: Document, text: str) -> set[str]:
    return {reader.format for reader in readers_of(replace(document, text=text + "\n", whole=True))}


def _formats_of_line(document: Document, line: str) -> set[str]:
    """Empty for a line that no log's reader could use."""
    lowered = line.lower()
    return _formats_of(document, line) if any(phrase in lowered for phrase in _LOG_PHRASES) else set()


def _rivals(outputs: Sequence[_Output]) -> list[_Output]:
    """Two that ran one tool in different places, if there are any."""
    first_with: dict[str, _Output] = {}
    for output in outputs:
        for tool in output.tools:
            if (other := first_with.setdefault(tool, output)).speaker.place != output.speaker.place:
                return [other, output]
    return []


def _without_tools(document: Document, outputs: Sequence[_Output]) -> Document:
    """Each node of a job may print nvidia-smi as it starts. That mustn't keep the crash from being told."""
    lines = list(document.lines)
    dropped = []
    for output in (output for output in outputs if output.tools):
        for index, line in output.lines.items():
            if not (reports_error(line) or _formats_of_line(document, line) & (_JOB_LOGS | _HOST_LOGS)):
                lines[index] = ""
                dropped.append(index)
    gaps = [document.gap(_TOOLS_LEFT_OUT, min(dropped))] if dropped else []
    return replace(document, text="\n".join(lines), omissions=gaps)


def _require_hosts_of_events(document: Document, outputs: Sequence[_Output]) -> None:
    logs = list({output.speaker.host: output for output in outputs if output.is_gathered_log}.values())
    if logs[1:] and not all(_names_its_host(document, output) for output in logs):
        raise _several_machines(document, logs)


def _names_its_host(document: Document, output: _Output) -> bool:
    """If not, its events would be counted with another host's. The further lines of a message are indented."""
    return all(stamp_of(document.lines[index]).host for index, line in output.lines.items() if line[:1].strip())


def _several_machines(document: Document, outputs: Sequence[_Output]) -> SeveralMachinesError:
    one, other = (output.speaker for output in outputs[:2])
    noun = "services" if one.tool == "compose" else "hosts"
    how = " (dshbak -d DIR, or clush --outdir DIR)" if one.tool == "pdsh" else " in a folder DIR"
    return SeveralMachinesError(
        f"{document.name} holds the output of several {noun} ({one.place}, {other.place}). Give each a file of its "
        f"own{how}, and use `gpuproof compare DIR`."
    )
