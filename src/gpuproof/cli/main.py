"""The `gpuproof` command. Errors are printed here, once."""

import atexit
import gc
import io
import sys
import traceback
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer
from typer.completion import install_callback, show_callback
from typer.core import TyperCommand, TyperGroup

from gpuproof.cli import (
    agent,
    analyze,
    check,
    compare,
    export,
    fleet,
    health,
    network,
    place,
    predict,
    redaction,
    sweep,
    watch,
)
from gpuproof.cli.output import emit, tell
from gpuproof.errors import GpuproofError, InputError, UnavailableError
from gpuproof.version import __version__

# Typer exports neither this class nor, in every release, the package that defines it.
_UsageError: Any = typer.BadParameter.__base__
_COMPLETION_CALLBACKS = {"show_completion": show_callback, "install_completion": install_callback}


class _Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> Any:
        return _printed_as_a_result(super().get_help_option(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if parameter.name in _COMPLETION_CALLBACKS:
                parameter.callback = _print_completion
        return parameters

    def get_help_option(self, ctx: Any) -> Any:
        return _printed_as_a_result(super().get_help_option(ctx))


def _printed_as_a_result(help_option: Any) -> Any:
    """Typer's own printing crashes on a full disk."""
    help_option.callback = _print_help
    return help_option


def _print_help(context: typer.Context, _option: object, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        emit(context.get_help())
        raise typer.Exit


def _print_completion(context: Any, option: Any, asked: object) -> None:
    """Typer's callback exits once it has printed."""
    text = io.StringIO()
    try:
        with redirect_stdout(text):
            _COMPLETION_CALLBACKS[option.name](context, option, asked)
    except OSError as error:
        raise InputError(f"Can't install the completion: {error}. Print it with --show-completion.") from error
    finally:
        if text.getvalue():
            emit(text.getvalue().removesuffix("\n"))


# Plain help keeps Rich out of start-up.
app = typer.Typer(
    cls=_Group,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = (
    check.check,
    health.health,
    analyze.analyze,
    place.place,
    predict.predict,
    sweep.sweep,
    watch.watch,
    export.export,
    compare.compare,
    fleet.fleet,
    network.network,
)
for command in _COMMANDS:
    # What follows the job's name in `watch python train.py --json` is the job's.
    app.command(cls=_Command, context_settings={"allow_interspersed_args": command is not watch.watch})(command)
app.command(cls=_Command, hidden=True)(agent.agent)


def _print_version(asked: bool) -> None:
    if asked:
        emit(f"gpuproof {__version__}")
        raise typer.Exit


@app.callback()
def _gpuproof(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Prove what a GPU machine really delivers.

    Exit status: 0 pass or warn, 1 fail, 2 wrong usage or unreadable input, 3 incomplete.
    """


def main() -> None:
    redaction.forget_option()
    if sys.stderr is None:
        # It was closed, and print would send its messages to standard output.
        sys.stderr = io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="gpuproof", standalone_mode=False))
    except _UsageError as error:
        _tell_usage_error(error)
        sys.exit(error.exit_code)
    except GpuproofError as error:
        tell(f"gpuproof: {error}")
        sys.exit(error.exit_status)
    except Exception:
        # Python's own status for a crash is 1, which here would call the node faulty.
        tell(traceback.format_exc())
        tell("gpuproof: this is a bug in gpuproof, and says nothing about the node. Please report the lines above.")
        sys.exit(UnavailableError.exit_status)


def _tell_usage_error(error: Any) -> None:
    message = io.StringIO()
    error.show(message)
    commands = [command.__name__ for command in _COMMANDS]
    # The other kind of redaction would take the parser's own quotes, such as an option's name, for another program's.
    redaction.forget_option()
    tell(redaction.applied_to_usage_error(message.getvalue().rstrip(), sys.argv[1:], commands))


def run_process() -> None:
    """The entry point. A command's objects nearly all live to its end, so looking for garbage among them is waste."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()
