"""The outline of a report, drawn as Markdown."""

import re
from collections.abc import Iterable

from gpuproof.record.finding import Finding
from gpuproof.report import details, outline, tables, wording
from gpuproof.report.matrix import pair_matrix, path_faults
from gpuproof.report.network.retest import Retest
from gpuproof.text import name_gpus, printable

# An underscore inside a word is not markup, and the others start a block only at the start of a line.
_MARKUP = re.compile(rf"(?P<command>{wording.QUOTED_COMMAND})|[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=>-]|#$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
# A wider matrix is no longer readable.
_MOST_MATRIX_GPUS = 16


def escape(text: object) -> str:
    """The text on one line, with nothing in it that Markdown would act on but a quoted command."""
    line = " ".join(printable(str(text)).split()).replace("&", "&amp;").replace("<", "&lt;")
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(lambda match: match["command"] or f"\\{match[0]}", line))


def markdown_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    headings = [escape(heading) for heading in header]
    lines = [
        headings,
        ["---"] * len(headings),
        *([tables.MISSING if cell == tables.MISSING else escape(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def markdown_finding(finding: Finding) -> str:
    about = ", ".join([*([name_gpus(finding.gpus)] if finding.gpus else []), finding.basis])
    lines = [f"- **{finding.severity.upper()}** `{finding.id}` ({about}): {escape(finding.summary)}"]
    lines += [f"  - {escape(finding.evidence)}"] if finding.evidence else []
    lines += [f"  - Next step: {escape(finding.next_step)}"] if finding.next_step else []
    return "\n".join(lines)


def render_markdown(report: outline.Outline) -> str:
    blocks = [f"## gpuproof {escape(': '.join(filter(None, [report.verdict.upper(), report.node])))}"]
    blocks += [f"> **{report.notice}**"] if report.notice else []
    blocks.append(escape(report.headline))
    for section in report.sections:
        if body := _render_body(section.body, report.simulated):
            blocks += [f"### {escape(section.title)}", body] if section.title else [body]
    return with_closing_verdict("\n\n".join(blocks), report.verdict, report.headline)


def with_closing_verdict(markdown: str, verdict: str, headline: str) -> str:
    if markdown.count("\n") + 1 < wording.SCREEN_LINES:
        return markdown
    return f"{markdown}\n\n**{verdict.upper()}** {escape(headline)}"


def _render_body(body: outline.Body, simulated: bool) -> str:
    match body:
        case outline.Card():
            return _card(body, simulated)
        case outline.Findings():
            return "\n".join(map(markdown_finding, body.findings))
        case outline.Sentences():
            return "\n".join(f"- {escape(sentence)}" for sentence in body.sentences)
        case tables.Table():
            return markdown_table(body.header, body.rows) + (f"\n\n{escape(body.note)}" if body.note else "")
        case details.CopyMatrix():
            return _matrix(body)
        case Retest():
            # An indented block needs no escapes, so it can be pasted from the text as well.
            command = [f"    {body.command}"] if body.command else []
            return "\n\n".join(["Retest:", f"    {body.hosts}", escape(body.advice), *command])


def _card(card: outline.Card, simulated: bool) -> str:
    rows = []
    for line in card.lines:
        # A row that is quoted without the banner must still not pass for a measurement.
        basis = "simulated" if simulated else line.basis
        rows.append([wording.CARD_MARKS[line.mark], line.subject, line.measured, line.typical, line.remark, basis])
    table = markdown_table(["Result", "Test", "Measured", "Typical", "Remark", "Basis"], rows)
    return "\n\n".join(filter(None, [table, escape(card.also_fine)]))


def _matrix(body: details.CopyMatrix) -> str:
    matrix = pair_matrix(body.links)
    if not matrix or len(matrix.gpus) > _MOST_MATRIX_GPUS:
        return ""

    faults = path_faults(body.record, body.links)

    def figure(src: int, dst: int) -> str:
        if (fault := faults.get((src, dst))) in ("corrupt", "hung"):
            return str(fault)
        cell = matrix.cells.get((src, dst))
        if not cell:
            return "" if src == dst else tables.MISSING
        return tables.format_gb_s(cell.gb_s) + " (slow)" * cell.blamed + " (via CPU)" * cell.staged

    rows = [[f"GPU {src}", *(figure(src, dst) for dst in matrix.gpus)] for src in matrix.gpus]
    return markdown_table(["From", *(f"to {gpu}" for gpu in matrix.gpus)], rows)
