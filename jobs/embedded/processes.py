"""Finds, ends and waits for the processes that a run has started."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

_GRACE_SECONDS = 3


def family(pid: int) -> set[psutil.Process]:
    """A process and all below it. Ask before it ends: its children then lose their parent."""
    try:
        process = psutil.Process(pid)
        return {process, *process.children(recursive=True)}
    except psutil.NoSuchProcess:
        return set()


def kill(processes: Iterable[psutil.Process]) -> None:
    _signal(processes, psutil.Process.kill)


def end(processes: Iterable[psutil.Process]) -> None:
    """Asks first, then kills."""
    kill(_signal(processes, psutil.Process.terminate))


def has_ended(pid: int, started: float, patience: float) -> bool:
    """Waits for the process that began at `started`. Another may have its id by now."""
    same = [p for p in family(pid) if p.pid == pid and abs(p.create_time() - started) < 1]
    return not _outliving(same, patience)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _signal(
    processes: Iterable[psutil.Process], send: Callable[[psutil.Process], None]
) -> list[psutil.Process]:
    """Gives those that are still alive after a grace."""
    alive = list(processes)
    for process in alive:
        with suppress(psutil.NoSuchProcess):
            send(process)
    return _outliving(alive, _GRACE_SECONDS)


def _outliving(alive: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    deadline = time.monotonic() + seconds
    while (alive := list(filter(is_alive, alive))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive
