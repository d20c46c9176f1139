"""Processes that never outlive the one that started them, even when that one is killed."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO

LOOPBACK = "127.0.0.1"


def module_process(
    module: str, *arguments: str, stdout: int | None = None, stderr: IO[bytes] | None = None
) -> "subprocess.Popen[bytes]":
    """Run one of our modules, which calls `when_released`. Leaving the process's `with` block releases and awaits it.

    It gets a process group of its own, so that Ctrl+C reaches only us and things end in order.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def when_released(stop: Callable[[], object]) -> None:
    """Call `stop`, from a thread, once the process that started this one has closed our standard input or has died."""
    # On Windows a pending read of standard input blocks whoever else touches it, as loading some DLLs does.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(pipe, 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()


def last_words(log: IO[bytes]) -> str:
    """Return the last few lines that a process wrote to its log, indented for an error message."""
    log.seek(0)
    lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    return "".join(f"    {line[:300]}\n" for line in lines[-3:])
