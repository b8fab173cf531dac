"""The `unetspec` command. Each module here declares one command and hands it to the API."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from unetspec.cli import (
    check,
    demo,
    diff,
    draw,
    evaluate,
    export,
    generate,
    import_file,
    list_specs,
    new,
    predict,
    schema,
    table,
    train,
    verify,
)
from unetspec.diagnostics import SpecError, UnetspecError, UsageError
from unetspec.version import __version__

COMMANDS = {
    "check": check,
    "generate": generate,
    "verify": verify,
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "import": import_file,
    "export": export,
    "table": table,
    "draw": draw,
    "diff": diff,
    "new": new,
    "list": list_specs,
    "schema": schema,
    "demo": demo,
}
INTERRUPTED, BROKEN_PIPE = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = argparse.ArgumentParser(
        "unetspec", description="A compiler for network architectures."
    )
    parser.add_argument("--version", action="version", version=f"unetspec {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.declare(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    try:
        status: int | None = COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except UnetspecError as error:
        print(error if isinstance(error, SpecError) else f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as interrupt:
        print(f"interrupted: {interrupt}".removesuffix(": "), file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (OSError, MemoryError) as error:
        print(
            f"error: {'out of memory' if isinstance(error, MemoryError) else error}",
            file=sys.stderr,
        )
        return 1
    return status or 0
