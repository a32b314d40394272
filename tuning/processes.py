"""Ending the driver and everything that it started."""

import os
import time
from contextlib import suppress

import psutil


def end_session(leader: int) -> None:
    """Kills every other process in the POSIX session of `leader`.

    Ray's workers have process groups of their own, and a killed parent leaves orphans, but all
    of them stay in the session.
    """
    deadline = time.monotonic() + 30
    while (members := _members(leader)) and time.monotonic() < deadline:
        for process in members:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _members(leader: int) -> list[psutil.Process]:
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            inside = process.pid != os.getpid() and os.getsid(process.pid) == leader
            if inside and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members
