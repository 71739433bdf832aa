"""The `fastols` command.

Each subcommand is a module with `add(commands)`, which declares its arguments, and `run(args)`.
Only `run` imports what reads tables, so that help does not wait for it.
Results go to stdout, and everything else to stderr.
"""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from fastols.cli import fit, merge, plot, predict, summary, update
from fastols.cli.files import tell
from fastols.errors import FastOLSError
from fastols.machine import VERSION

COMMANDS = (fit, update, merge, summary, predict, plot)

# As a shell reports death by SIGINT and SIGPIPE.
INTERRUPTED, BROKEN_PIPE = 130, 141


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(
            **options, allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter
        )

    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}. See '{self.prog} --help'.")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="fastols",
        description="Least squares on Parquet, CSV and Arrow files of any size, in one pass.",
        epilog='example:\n  fastols fit "price ~ area + age" flats.csv',
    )
    parser.add_argument("--version", action="version", version=f"fastols {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add(commands).set_defaults(run=command.run, saved_csv={})
    if argv is None:
        argv = sys.argv[1:]
        # Or Python would comb every library for cycles, as it imports more and as it exits.
        gc.freeze()
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be in any script
    return _run(parser.parse_args(argv or ["--help"]))


def _run(args: argparse.Namespace) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (FastOLSError, OSError, MemoryError) as error:
        tell(f"error: {str(error) or 'out of memory'}")
        return 1
    return 0
