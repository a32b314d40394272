"""The entry point: arguments in, one line out for any fault of the input."""

import atexit
import gc
import importlib
import io
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Sequence

from spinn_keras._utils.advice import Argument, worded
from spinn_keras.cli.parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # Arrow's own allocator sets a gigabyte aside, which `ulimit` counts as used.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Redirected output has the locale's encoding, which on Windows lacks most of Unicode.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    # A polite kill unwinds as Ctrl-C does, and leaves no half-written folder.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # TensorFlow makes a million lasting objects, and sweeping them costs seconds, at exit too.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            # Each command is imported only now, so that --help never waits for TensorFlow.
            importlib.import_module(f"spinn_keras.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, FloatingPointError, ModuleNotFoundError) as error:
        _say(f"error: {with_flags(error) or type(error).__name__}")
        return 1
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGTERM, earlier_handler)
    return 0


def with_flags(message: str | Exception) -> str:
    """The text of a note, an error or a warning, with a flag for each argument that it names."""
    return worded(message, _as_flag)


def _as_flag(argument: Argument) -> str:
    given = [argument.value] if isinstance(argument.value, str) else argument.value
    values = given if isinstance(given, list) else []
    return shlex.join([f"--{argument.name.replace('_', '-')}", *values])


def _show_warning(message: Warning | str, *_where: object, **_unused: object) -> None:
    _say(f"warning: {with_flags(message)}")


def _say(message: str) -> None:
    print("spinn:", " ".join(message.split()), file=sys.stderr)
