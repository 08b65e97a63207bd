"""`gpuproof health`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuproof.cli import options
from gpuproof.cli.output import Output, check_output, status_after
from gpuproof.errors import InputError


def health(
    state: Annotated[
        Path | None,
        typer.Option(
            "--state", metavar="FILE", help="Judge what is new since the last run with this file, and remember faults."
        ),
    ] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="After a repair: forget the faults in --state, and the kernel log so far.")
    ] = False,
    simulate: options.Simulate = None,
    expect: options.Expect = None,
    ordered: options.Ordered = None,
    record: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="RECORD", help="Save the readings as this JSON file; - prints them."),
    ] = None,
    verbose: options.Verbose = False,
    ticket: options.Ticket = False,
    json: options.Json = False,
    markdown: options.Markdown = False,
    html: options.Html = None,
    redact: options.Redact = False,
    strict: options.Strict = False,
    force: options.Force = False,
) -> None:
    """Look for faults in a second, with no load: safe beside jobs."""
    from gpuproof.api.health import health

    output = Output(json, markdown, html, strict, force, data_file=record, verbose=verbose, ticket=ticket)
    prints_record = output.prints_record()
    if state and any(path and path.resolve() == state.resolve() for path in (record, html)):
        raise InputError(f"--state and another option name the same file, {state}. Name two.")
    if record and not prints_record:
        check_output(record, force=force)
    assessment = health(state=state, clear=clear, simulate=simulate, expect=expect, ordered=ordered, redact=redact)
    if prints_record:
        raise typer.Exit(output.report_beside_record(assessment))
    status = output.report(assessment)
    if record:
        status = status_after(status, lambda: assessment.save(record, overwrite=force))
    raise typer.Exit(status)
