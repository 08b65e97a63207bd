"""The outline of a report, drawn for a terminal or a pipe."""

from collections import Counter
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from gpuproof.report import details, outline, tables
from gpuproof.report.network.retest import Retest, broken_at_commas, command_lines
from gpuproof.report.terminal.matrix import MOST_GPUS_SHOWN, PairMatrix
from gpuproof.report.terminal.parts import (
    COLOURS,
    WithVerdict,
    grid,
    plain,
    render_bullets,
    render_findings,
    render_table,
    section,
)
from gpuproof.report.wording import CARD_MARKS

# Longer cells wrap, so that one of them doesn't squeeze every remark.
_WIDEST_CELL = 22


def render_card(report: outline.Outline) -> RenderableType:
    parts: list[RenderableType] = [Text(report.notice, style="bold magenta")] if report.notice else []
    parts += [plain(report.node)] if report.node else []
    for each in report.sections:
        parts += section(each.title, _render_body(each.body, report.simulated))
    parts += [Text(), plain(report.hint, "dim")] if report.hint else []
    return WithVerdict(report.verdict, report.headline, Group(*parts))


def _render_body(body: outline.Body, simulated: bool) -> RenderableType | None:
    match body:
        case outline.Card():
            return _render_rows(body, simulated)
        case outline.Findings():
            return render_findings(body.findings)
        case outline.Sentences():
            return render_bullets(body.sentences)
        case tables.Table():
            return render_table(body)
        case details.CopyMatrix():
            matrix = PairMatrix(body.record, body.links)
            return matrix if len(matrix.gpus) <= MOST_GPUS_SHOWN else None
        case Retest():
            return _RetestLines(body)


@dataclass(frozen=True)
class _RetestLines:
    """Plain wrapping would break a host list in the middle of a number, and a command where it can't be pasted."""

    retest: Retest

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from map(plain, broken_at_commas(f"Retest: {self.retest.hosts}", options.max_width))
        yield plain(self.retest.advice, "dim")
        if self.retest.command:
            yield from map(plain, command_lines(self.retest.command, options.max_width))


def _render_rows(card: outline.Card, simulated: bool) -> RenderableType:
    """The heading says how most figures were come by, and a row that differs says so itself."""
    usual_basis = Counter(line.basis for line in card.lines).most_common(1)[0][0]
    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="bold")
    table.add_column("", no_wrap=True, min_width=4)
    table.add_column("Test", max_width=_WIDEST_CELL, overflow="fold")
    table.add_column("Simulated" if simulated else usual_basis.capitalize(), max_width=_WIDEST_CELL, overflow="fold")
    table.add_column("Typical" if any(line.typical for line in card.lines) else "", overflow="fold")
    table.add_column("", overflow="fold")
    for line in card.lines:
        basis = "" if simulated or line.basis == usual_basis else f"({line.basis})"
        remark = plain(" ".join(filter(None, [line.remark, basis])), "dim" if line.mark == "ok" else "")
        mark = Text(CARD_MARKS[line.mark], f"bold {COLOURS[line.mark]}")
        table.add_row(mark, plain(line.subject), plain(line.measured), plain(line.typical), remark)
    also_fine = [[Text("ok  ", f"bold {COLOURS['ok']}"), plain(card.also_fine)]] if card.also_fine else []
    return Group(table, *filter(None, [grid(also_fine)]))
