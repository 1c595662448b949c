"""The `stormlens` command: parse, call, print, and exit with a code that says what happened."""

import gc
import logging
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from stormlens.cli.commands import root
from stormlens.errors import StormlensError, Terminated, explain, printable, without_secrets


class _Lines(logging.Handler):
    """Looks stderr up for each line, because a progress bar swaps it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = printable(without_secrets(record.getMessage()))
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
    except (Exception, Terminated) as error:
        cause = KeyboardInterrupt() if isinstance(error, click.Abort) else error
        if not isinstance(cause, StormlensError | OSError | KeyboardInterrupt | Terminated):
            print(without_secrets(traceback.format_exc()), end="", file=sys.stderr)
        code, message = explain(cause)
        log.error("%s", message)
        return code
    finally:
        log.removeHandler(lines)
        log.setLevel(level)


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    # Imports make many lasting objects, which the collector would go through again and again.
    gc.set_threshold(50_000)
    code = run()
    if "triton" not in sys.modules:  # frozen, it would report leaks at exit
        gc.freeze()
    sys.exit(code)
