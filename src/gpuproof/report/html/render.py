"""Fill a template. Every value is escaped."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup, escape

from gpuproof import text
from gpuproof.report.tables import MISSING, Table, format_gb_s
from gpuproof.report.wording import QUOTED_COMMAND
from gpuproof.version import __version__

# What a phone shows across, in a table's small type.
_PHONE_CHARACTERS = 52
_FIGURE = re.compile(r"!?(?:\d[\d.,→ -]*[A-Za-z%]*|0x\w+|yes|no|down|hung|failed)")


def render(template: str, /, **values: object) -> str:
    """`template` is a path under `report/`, such as `html/templates/page.html`."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent.parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.globals |= {"version": __version__, "plotly_script": _plotly_script}
    environment.filters |= {
        "name_gpus": text.name_gpus,
        "gb_s": format_gb_s,
        "prose": _prose,
        "compact_json": lambda value: htmlsafe_json_dumps(value, separators=(",", ":")),
        "file_name": lambda path: Path(path).name,
        "numeric_columns": _numeric_columns,
        "marked_rows": _marked_rows,
        "column_characters": _column_characters,
        "fits_a_phone": _fits_a_phone,
        "kind": lambda value: type(value).__name__,
    }
    return environment


def _printable(value: object) -> str:
    return value if isinstance(value, Markup) else text.printable(str(value))


def _prose(sentence: str) -> Markup:
    """The sentence with its quoted commands set as code."""
    escaped = str(escape(text.printable(sentence)))
    return Markup(re.sub(QUOTED_COMMAND, lambda command: f"<code>{command[0][1:-1]}</code>", escaped))


def _numeric_columns(table: Table) -> list[int]:
    """The columns to align on the right."""
    return [
        column
        for column in range(1, len(table.header))
        if all(row[column] == MISSING or _FIGURE.fullmatch(row[column]) for row in table.rows)
    ]


def _fits_a_phone(table: Table) -> bool:
    """Headings wrap between their words, and cells don't wrap."""
    characters = 0
    for column, heading in enumerate(table.header):
        padding = 2
        characters += padding + max(map(len, [*heading.split(" "), *(row[column] for row in table.rows)]))
    return characters <= _PHONE_CHARACTERS


def _column_characters(table: Table) -> list[int]:
    """The width of each column, with its heading on one line in smaller type."""
    return [
        max([round(0.85 * len(heading)), *(len(row[column]) for row in table.rows)])
        for column, heading in enumerate(table.header)
    ]


def _marked_rows(table: Table, blamed: Collection[int], *, blamed_first: bool) -> list[tuple[Sequence[str], bool]]:
    """Each row, and whether it is that of a blamed GPU."""
    names = set(map(str, blamed)) if table.header[0] == "GPU" else set()
    rows = [(row, row[0].removeprefix("GPU ") in names) for row in table.rows]
    return sorted(rows, key=lambda marked: blamed_first and not marked[1])


def _plotly_script() -> Markup:
    return Markup((files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))
