"""The memory that this process may still take, whoever sets the limit."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Of each version: its folder, the files of the limit and the use, and the prefix in memory.stat.
_VERSION_1 = "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
_VERSION_2 = "", "memory.max", "memory.current", ""


def available_memory(mapped: int = 0) -> int:
    """In bytes: the least that the machine, a container, a job scheduler or `ulimit` leaves.

    Args:
        mapped: The size of libraries that are yet to be loaded, which only `ulimit -v` counts.
    """
    rooms = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        rooms += [*_room_in_cgroups(), *_room_under_ulimit(mapped)]
    return max(0, min(rooms))


def libraries_of(package: str) -> int:
    """The bytes that importing it maps, by its own libraries and a quarter more for the rest."""
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    return sum(each.stat().st_size for own in folders for each in Path(own).glob("*.so.*")) * 5 // 4


def in_units(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def _room_in_cgroups() -> Iterator[int]:
    """A limit may be on any group above the process. A container sees its own as the root."""
    for line in _MEMBERSHIP.read_text("utf-8").splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, use, prefix = _VERSION_1 if controllers else _VERSION_2
        group = PurePosixPath(path.lstrip("/"))
        for folder in (_CGROUPS / mount / each for each in (group, *group.parents)):
            # A group with no limit has no such file, or "max" in it.
            with contextlib.suppress(OSError, ValueError):
                room = int((folder / limit).read_bytes()) - int((folder / use).read_bytes())
                yield room + _file_cache(folder / "memory.stat", prefix)


def _file_cache(statistics: Path, prefix: str) -> int:
    """It counts as used, but the kernel gives it up before it ends a process."""
    lines = statistics.read_text("utf-8").splitlines() if statistics.exists() else []
    sizes = dict(map(str.split, lines))
    return sum(int(sizes.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))


def _room_under_ulimit(mapped: int) -> Iterator[int]:
    process = psutil.Process()
    used = process.memory_info()
    for resource, size in ((psutil.RLIMIT_AS, used.vms + mapped), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield limit - size
