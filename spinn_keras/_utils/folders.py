"""Writing a file or a folder so that a failure leaves the earlier one whole."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock


def check_replaceable(path: str | os.PathLike[str], marks: Collection[str], kind: str) -> None:
    """Refuses a `path` that holds something, but not the files `marks` that make it a `kind`."""
    recover(path)
    target = Path(path)
    existing = next(each for each in (target, *target.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise NotADirectoryError(f"Cannot write a {kind} to {path}: {existing} is a file.")
    # A folder is replaced by renaming it within its parent.
    for folder in (existing, target.resolve().parent) if existing == target else (existing,):
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"Cannot write a {kind} to {path}: {folder} is read-only.")
    if os.path.ismount(target.resolve()):
        raise OSError(f"A {kind} cannot replace the mount point {path}. Name a folder inside it.")
    occupied = existing == target and any(target.iterdir())
    if occupied and not all((target / mark).exists() for mark in marks):
        raise FileExistsError(f"{path} holds other files and is not a {kind}. Name a new folder.")
    if target.resolve() == Path.cwd():
        raise FileExistsError(f"A {kind} cannot replace the current folder. Name a new folder.")


@contextmanager
def replacing(
    path: str | os.PathLike[str], own_files: Callable[[Path], Collection[str]] = lambda _: ()
) -> Iterator[Path]:
    """Gives an empty folder, which takes the place of `path` if the block succeeds.

    Every other file of the earlier folder stays, as the same file, but for the relative paths
    that `own_files` gives of it. Writers of one `path` take turns. A kill in the middle leaves the
    earlier folder where `recover` finds it.
    """
    target = Path(path).resolve()
    with _workplace(target) as new:
        _put_back(target)
        without = own_files(target)

        def replaced(folder: str, names: list[str]) -> list[str]:
            paths = {name: Path(folder, name).relative_to(target) for name in names}
            return [
                name
                for name, own in paths.items()
                if own.as_posix() in without
                or ((new / own).exists() and not _is_folder(target / own))
            ]

        yield new
        try:
            if target.exists():
                shutil.copytree(target, new, True, replaced, _link, dirs_exist_ok=True)
                shutil.rmtree(_aside(target), ignore_errors=True)
                target.rename(_aside(target))
            new.rename(target)
        finally:
            _put_back(target)
        shutil.rmtree(_aside(target), ignore_errors=True)


def recover(path: str | os.PathLike[str]) -> Path:
    """Puts back a folder whose replacement was cut short, and gives its absolute path."""
    target = Path(path).resolve()
    if _is_set_aside(target):
        # Its writer may be alive, and between two renames.
        with _turn(target):
            _put_back(target)
    return target


@contextmanager
def replacing_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a name to write to. That file takes the place of `path` if the block succeeds."""
    # A pipe or a device holds nothing to lose, and must stay what it is.
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)
        return
    target = Path(path).resolve()
    with _workplace(target) as folder:
        yield (new := folder / target.name)
        if target.exists():
            shutil.copymode(target, new)
        os.replace(new, target)


@contextmanager
def _workplace(target: Path) -> Iterator[Path]:
    """An empty hidden folder beside `target`. Those that killed writers left are removed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}-"
    with _turn(target):
        for each in target.parent.iterdir():
            if re.fullmatch(re.escape(prefix) + r"[a-z0-9_]{8}", each.name) and _is_folder(each):
                # Another user's may be closed to us.
                with suppress(OSError):
                    if set(os.listdir(each)) <= {"new"}:
                        shutil.rmtree(each)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent) as scratch:
            (new := Path(scratch, "new")).mkdir()
            yield new


@contextmanager
def _turn(target: Path) -> Iterator[None]:
    """Waits for any other writer of `target`. The system frees the lock of one that is killed."""
    file = target.with_name(f".{target.name}.being-written")
    with FileLock(file):
        try:
            yield
        finally:
            # Whoever waits on it sees that it is gone, and locks a new one. Windows refuses.
            with suppress(OSError):
                file.unlink()


def _put_back(target: Path) -> None:
    if _is_set_aside(target):
        _aside(target).rename(target)


def _is_set_aside(target: Path) -> bool:
    return not target.exists() and _aside(target).is_dir()


def _aside(target: Path) -> Path:
    return target.with_name(f".{target.name}.being-replaced")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _link(source: str, destination: str) -> None:
    """A program that has the file open goes on writing to it. Some file systems can only copy."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
