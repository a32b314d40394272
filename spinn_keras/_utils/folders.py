"""Writing a file or a folder so that a failure leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_replaceable(path: str | os.PathLike[str], marks: Collection[str], kind: str) -> None:
    """Refuses a `path` that holds something, but not the files `marks` that make it a `kind`."""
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
    path: str | os.PathLike[str], without: Collection[str] = (), shared: Collection[str] = ()
) -> Iterator[Path]:
    """Gives an empty folder, which takes the place of `path` if the block succeeds.

    Whatever else the user kept at the top of the earlier folder, or of its subfolders `shared`,
    is carried over, except the relative paths in `without`.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()

        def replaced(folder: str, names: list[str]) -> list[str]:
            paths = {name: Path(folder, name).relative_to(target).as_posix() for name in names}
            merged = {name for name in shared if _is_folder(target / name)}
            return [
                name
                for name, own in paths.items()
                if own in without or (own not in merged and (new / own).exists())
            ]

        yield new
        try:
            if target.exists():
                shutil.copytree(target, new, symlinks=True, ignore=replaced, dirs_exist_ok=True)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


@contextmanager
def replacing_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a name to write to. That file takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        yield Path(scratch, target.name)
        os.replace(Path(scratch, target.name), target)
