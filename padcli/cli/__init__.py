"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import gc
import os
import signal
import sys
from types import FrameType

import click

from padcli.cli.commands import padcli
from padcli.errors import PadError
from padcli.heap import keep_freed_memory

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Stopped(BaseException):
    """Raised by a signal, so that every `finally` block cleans up."""


def _stop(number: int, frame: FrameType | None) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise _Stopped(number)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core
    gc.disable()  # a run makes no cycles to speak of, and collecting would copy pages into every worker
    keep_freed_memory()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = _run()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        status = _fail(f"Cannot write the result: {error.strerror}.", 1)
    os._exit(status)  # all is on the disk, and freeing every object one by one takes a while


def _run() -> int:
    try:
        padcli(prog_name="padcli")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else 0
    except PadError as error:
        return _fail(str(error), error.exit_status)
    except MemoryError:
        return _fail("Out of memory. Use fewer --workers, or check the policy for a huge length or count.", 1)
    except OSError as error:
        return _fail(f"{error.filename or 'Cannot go on'}: {error.strerror or error}.", 1)
    except _Stopped as stop:
        click.echo(f"Stopped by {signal.Signals(stop.args[0]).name}.", err=True)
        return 128 + int(stop.args[0])
    return 0


def _fail(message: str, status: int) -> int:
    click.echo(f"Error: {message}", err=True)
    return status
