"""A judged record, in each of its forms. Each form imports what it needs when it is asked for."""

from typing import TYPE_CHECKING

from gpuproof.analysis.assessment import Judgement, judge
from gpuproof.api.arguments import StrPath, of_type, path_of
from gpuproof.files import save_text
from gpuproof.record.record import Record
from gpuproof.record.store import dump_record
from gpuproof.text import count_of

if TYPE_CHECKING:
    from rich.console import RenderableType

    from gpuproof.api.exported_text import ExportFormat


class Assessment(Judgement):
    """The verdict on a node or on the network between nodes, with its findings and the record behind them."""

    def to_json(self) -> str:
        from gpuproof.report.json import render_json

        return render_json(self)

    def to_markdown(self, *, verbose: bool = False) -> str:
        """The card. `verbose` adds every table."""
        from gpuproof.report.markdown import render_markdown
        from gpuproof.report.outline import outline_of

        return render_markdown(outline_of(self, verbose=verbose))

    def to_terminal(self, *, verbose: bool = False) -> "RenderableType":
        """The card, for `rich.print`. `verbose` adds every table."""
        from gpuproof.report.outline import outline_of
        from gpuproof.report.terminal.card import render_card

        return render_card(outline_of(self, verbose=verbose))

    def to_ticket(self) -> str:
        """A short, plain text for the provider."""
        from gpuproof.report.network.cluster_ticket import render_cluster_ticket
        from gpuproof.report.network.cluster_wording import judged_network
        from gpuproof.report.outline import outline_of
        from gpuproof.report.ticket import render_ticket

        if network := judged_network(self):
            return render_cluster_ticket(outline_of(self), self, network)
        return render_ticket(outline_of(self), self.record)

    def to_html(self) -> str:
        from gpuproof.report.html.page import render_page

        return render_page(self)

    def export(self, format: "ExportFormat") -> str:
        """The figures as `precheck` JSON, `sweep` or `telemetry` CSV, or `prometheus` text."""
        from gpuproof.api.exported_text import export_judged

        return export_judged(self, format)

    def redacted(self) -> "Assessment":
        """The same assessment without host names, UUIDs, serials, user names, file names and command lines."""
        return assess(self.record, redact=True)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the record, from which `analyze` gives this assessment again."""
        save_text(path_of("path", path), dump_record(self.record), overwrite=overwrite)

    def save_html(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the page."""
        save_text(path_of("path", path), self.to_html(), overwrite=overwrite)

    __rich__ = to_terminal

    def _repr_html_(self) -> str:
        from gpuproof.report.html.page import render_fragment

        return render_fragment(self)

    def __repr__(self) -> str:
        network = self.record.network
        count, noun = (len(network.nodes), "node") if network and network.nodes else (len(self.record.gpus), "GPU")
        tested = count_of(count, f"simulated {noun}" if self.simulated else noun)
        return f"<Assessment {self.verdict}: {tested}, {count_of(len(self.findings), 'finding')}>"


def assess(record: Record, *, redact: bool = False) -> Assessment:
    """Judge a record. `redact` first replaces what identifies the machine and its users."""
    of_type("record", record, Record, "a Record, or give files to `analyze`")
    if redact:
        from gpuproof.record.redact import redacted

        record = redacted(record)
    return Assessment(**vars(judge(record)))
