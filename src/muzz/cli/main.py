"""The `muzz` program: its commands, and how their errors reach the user."""

import atexit
import gc
import io
import os
import signal
import sys
import textwrap
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from muzz.errors import MuzzError
from muzz.report.printable import printable

COMMANDS = (
    "test",
    "fuzz",
    "run",
    "report",
    "replay",
    "shrink",
    "analyze",
    "reveal",
    "minimize",
    "doctor",
)
"""Modules of this package. Each has a function `command`, and a string `EXAMPLES`."""

EXAMPLES = """
CC=muzz-cc CXX=muzz-c++ ./configure && make     # build once
muzz test build                                 # search each test of CTest or Meson
muzz fuzz -V 60 -- ./program @@                 # search for a minute
muzz report muzz-out                            # read what was found
muzz replay FINDING -- ./program @@             # check a fix
"""


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Keep Typer from ending a closed pipe with status 1, which here means a finding."""
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            _drop_output()
            raise typer.Exit(128 + signal.SIGPIPE) from None
        return result


class _Command(TyperCommand):
    """Shows each argument as its metavar spells it. Typer would add braces and a Python type."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [each for each in self.get_params(ctx) if not isinstance(each, TyperArgument)]
        records = [record for each in options if (record := each.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", records)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        return [(each.metavar or "", each.help or "") for each in arguments]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"muzz {version('muzz')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find concurrency bugs in C and C++ programs by searching inputs and schedules together.

    Exit status: 0 if nothing was found, 1 if something was, 2 for bad usage or set-up, 3 if nothing
    was found but the search could not do its job.
    """


def _epilog(examples: str) -> str:
    """The end of a help page. A leading backspace keeps a paragraph from being refilled."""
    return "\b\nExamples:\n" + textwrap.indent(examples.strip(), "  ")


def application() -> typer.Typer:
    """The command line, with every command."""
    app = typer.Typer(
        cls=_Commands,
        callback=_options,
        epilog=_epilog(EXAMPLES),
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in COMMANDS:
        module = import_module(f"muzz.cli.{name}")
        gist = (module.command.__doc__ or "").partition("\n")[0]
        register = app.command(name, cls=_Command, short_help=gist, epilog=_epilog(module.EXAMPLES))
        register(module.command)
    return app


def _drop_output() -> None:
    """Discard what is still buffered. Otherwise Python would report an error as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    print(f"muzz: {printable(message)}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    """Run the command line. Whatever goes wrong ends as a message and exit status 2."""
    # Imports make about 100,000 objects that last to the end. With its usual settings the garbage
    # collector would go through them again and again, and once more as Python exits.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application()(prog_name="muzz")
    except MuzzError as error:
        _fail(str(error))
    except Exception as error:
        if os.environ.get("MUZZ_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        if isinstance(error, OSError) and error.strerror:
            _fail(
                f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
            )
        _fail(
            f"Internal error: {error!r}. Please report it, with what the same command prints "
            "under MUZZ_TRACEBACK=1."
        )
