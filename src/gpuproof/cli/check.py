"""`gpuproof check`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpuproof.cli import options
from gpuproof.cli.output import Output, emit, emit_record, tell
from gpuproof.cli.progress import step_progress
from gpuproof.cli.signals import signals_as_interrupts
from gpuproof.files import new_file_unless_named


def check(
    quick: options.Quick = False,
    only: options.Only = None,
    soak: options.Soak = None,
    gpus: options.Gpus = None,
    disk: options.Disk = None,
    simulate: options.Simulate = None,
    expect: options.Expect = None,
    ordered: options.Ordered = None,
    record: options.RecordPath = None,
    verbose: options.Verbose = False,
    ticket: options.Ticket = False,
    json: options.Json = False,
    markdown: options.Markdown = False,
    html: options.Html = None,
    no_html: Annotated[bool, typer.Option("--no-html", help="Don't write an HTML page beside the results.")] = False,
    redact: options.Redact = False,
    strict: options.Strict = False,
    force: options.Force = False,
) -> None:
    """Test this node's GPUs: links, memory, compute and cooling; and the host around them."""
    from gpuproof.api.check import Interrupted, NothingToCheck, check

    output = Output(json, markdown, html, strict, force, data_file=record, verbose=verbose, ticket=ticket)
    prints_record = output.prints_record()
    with new_file_unless_named(record, "check", ".json", ".html") as path:
        try:
            with signals_as_interrupts(), step_progress() as progress:
                assessment = check(
                    quick=quick,
                    only=only,
                    soak_s=soak,
                    gpus=gpus,
                    # -o - promises to write no file.
                    disk=False if prints_record and disk is None else disk,
                    simulate=simulate,
                    expect=expect,
                    ordered=ordered,
                    output=None if prints_record else path,
                    overwrite=force,
                    redact=redact,
                    progress=progress,
                )
        except Interrupted as stopped:
            assessment = stopped.assessment
        except NothingToCheck as refusal:
            if record is None:
                # A try on a laptop leaves nothing behind.
                path.unlink()
            if json:
                emit(refusal.assessment.to_json())
            elif prints_record:
                emit_record(refusal.assessment)
            raise
    if prints_record:
        raise typer.Exit(output.report_beside_record(assessment))
    if not (html or no_html) and path.is_file():
        output = replace(output, html=_page_beside(path, force))
    status = output.report(assessment)
    tell(f"Record: {path}")
    if cause := assessment.record.steps[0].reason:
        tell(f"gpuproof: {cause}")
    raise typer.Exit(status)


def _page_beside(record: Path, force: bool) -> Path | None:
    page = record.with_suffix(".html")
    if page == record or (page.exists() and not (force and page.is_file())):
        tell(f"{page} already exists, so no page was written. Pass --html FILE to `gpuproof analyze {record}` for one.")
        return None
    return page
