"""The `espnet-dies` command: turns faults and signals into messages and exit statuses."""

import atexit
import errno
import gc
import io
import logging
import signal
import sys
from types import FrameType

from espnet_dies.cli import commands, phonemes, recognition, study  # noqa: F401 (They join `app`.)
from espnet_dies.cli.app import app
from espnet_dies.errors import UserError


class _Interrupted(BaseException):
    pass


class _Printer(logging.Handler):
    """Prints to whatever stdout is now, which a live progress bar replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


def _interrupt(number: int, _: FrameType | None) -> None:
    for other in (signal.SIGINT, signal.SIGTERM):
        signal.signal(other, signal.SIG_IGN)  # A second one must not cut the clean-up short.
    raise _Interrupted(number)


def _fail(message: object, status: int = 1) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Transcripts are UTF-8 in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # ESPnet's import makes a million objects, which the collector would walk time and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logger = logging.getLogger("espnet_dies")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Printer())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(prog_name="espnet-dies")
    except UserError as error:
        _fail(error.report())
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some disk space, then" if full else "Mend that, then"
        _fail(f"error: {error}. Nothing finished is lost. {remedy} run the same command again.")
    except _Interrupted as interruption:
        _fail("Interrupted. Run the same command again to go on.", 128 + interruption.args[0])
