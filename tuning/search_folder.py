"""The search folder: which search it belongs to, and a journal of the finished trials.

Resuming reads only `search.json` and `journal.jsonl`. Tune's own snapshots, in the `run-N`
folders, lag behind and are pickles that are tied to one version of Ray.
"""

import fcntl
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import spinn_keras

from .encoding import decode, encode, fingerprint
from .messages import Config, Failure, Outcome, Task

FORMAT_VERSION = 1
_HEADER, _JOURNAL = "search.json", "journal.jsonl"
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, EOFError)


class SearchFolder:
    """An open search folder, which no other search can use until it is closed.

    Attributes:
        outcomes: The finished trials by key, in the order in which they ended.
        suggestions: The configs that an adaptive searcher proposed, in order.
    """

    def __init__(self, path: str | os.PathLike[str], identity: Mapping[str, Any]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.outcomes: dict[str, Outcome] = {}
        self.suggestions: list[Config] = []
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"Cannot keep a search in {self.path}: it is a file.")
        self.path.mkdir(parents=True, exist_ok=True)
        if any(self.path.iterdir()) and not (self.path / _JOURNAL).exists():
            raise FileExistsError(
                f"{self.path} holds other files and is not a search folder. Name a new folder."
            )
        self._journal = (self.path / _JOURNAL).open("a+b")
        try:
            self._lock()
            self._claim({name: fingerprint(value) for name, value in identity.items()})
            self._read()
        except BaseException:
            self.close()
            raise

    def add_outcome(self, outcome: Outcome) -> None:
        self._append({"outcome": outcome})

    def add_suggestion(self, config: Config) -> None:
        self._append({"suggestion": config})

    def decode(self, value: str, kind: type, *parts: type) -> Any:
        """One of an outcome's `values`, which is a `kind` and may hold `parts`."""
        try:
            decoded = decode(value, (kind, *parts))
            if not isinstance(decoded, kind):
                raise TypeError(f"expected a {kind.__name__}")
        except _UNREADABLE as error:
            raise ValueError(
                f"The search folder {self.path} is damaged: a result in {_JOURNAL}: {error!r}"
            ) from error
        return decoded

    def next_experiment(self) -> Path:
        numbers = [entry.name.removeprefix("run-") for entry in self.path.glob("run-*")]
        return self.path / f"run-{max(map(int, filter(str.isdecimal, numbers)), default=0) + 1}"

    def close(self) -> None:
        self._journal.close()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(f"Another search is running in {self.path}.") from None

    def _claim(self, fingerprints: dict[str, str]) -> None:
        file = self.path / _HEADER
        # With no trial in it, there is nothing to mix up: a mistyped first try costs no folder.
        self._journal.seek(0)
        if all(line.startswith(b'{"suggestion"') for line in self._journal if line.endswith(b"\n")):
            self._journal.truncate(0)
            header = {
                "format_version": FORMAT_VERSION,
                "spinn_keras_version": spinn_keras.__version__,
                "fingerprints": fingerprints,
            }
            file.write_text(json.dumps(header, indent=2) + "\n", encoding="utf-8")
            return
        try:
            header = json.loads(file.read_text(encoding="utf-8"))
            newer = header["format_version"] > FORMAT_VERSION
            stored = {} if newer else dict(header["fingerprints"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ValueError(f"The search folder {self.path} is damaged: {error!r}") from error
        if newer:
            raise ValueError(
                f"The search folder {self.path} has format {header['format_version']}, and this "
                f"spinn-keras reads formats up to {FORMAT_VERSION}. Upgrade spinn-keras."
            )
        # Only the names that both know, so that a release can add a setting.
        changed = [name for name, value in fingerprints.items() if stored.get(name, value) != value]
        if changed:
            hint = " To resume a search, give it a fixed `random_state`." * ("seed" in changed)
            raise ValueError(
                f"{self.path} holds another search, which differs in: {', '.join(changed)}. "
                f"Name a new folder, or delete this one.{hint}"
            )

    def _read(self) -> None:
        self._journal.seek(0)
        whole, newline, _unfinished = self._journal.read().rpartition(b"\n")
        self._journal.truncate(len(whole + newline))  # A kill can leave half a line.
        for number, line in enumerate(whole.splitlines(), 1):
            try:
                self._remember(decode(line.decode(), (Outcome, Task, Failure)))
            except _UNREADABLE as error:
                raise ValueError(
                    f"The search folder {self.path} is damaged: line {number} of {_JOURNAL}."
                ) from error

    def _append(self, entry: dict[str, Any]) -> None:
        self._journal.write(encode(entry).encode() + b"\n")
        self._journal.flush()
        self._remember(entry)

    def _remember(self, entry: dict[str, Any]) -> None:
        if "suggestion" in entry:
            self.suggestions.append(entry["suggestion"])
        else:
            self.outcomes[entry["outcome"].task.key] = entry["outcome"]
