"""The `stormlens` command: parse, call, print, and exit with a code that says what happened."""

import logging
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from stormlens.cli.commands import root
from stormlens.errors import StormlensError

FAILED, INTERRUPTED = 1, 130


class _Lines(logging.Handler):
    """Looks stderr up for each line, because a progress bar swaps it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # File names are the user's text: their control characters must not steer the terminal.
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.getMessage())
        print(prefix + text, file=sys.stderr, flush=True)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    log, lines = logging.getLogger("stormlens"), _Lines()
    level = log.level
    log.addHandler(lines)
    log.setLevel(logging.INFO)
    try:
        return int(root.main(arguments, "stormlens", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "stormlens"
        log.error("%s See `%s --help`.", error.format_message(), command)
        return error.exit_code
    except StormlensError as error:
        log.error("%s", error)
        return error.exit_code
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}." if error.filename else error)
        return FAILED
    except click.Abort:
        log.error("Interrupted. Run the same command again to finish.")
        return INTERRUPTED
    finally:
        log.removeHandler(lines)
        log.setLevel(level)


def main() -> NoReturn:
    sys.exit(run())
