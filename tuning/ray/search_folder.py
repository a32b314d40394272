"""The search folder: which search it belongs to, and a journal of the finished trials.

Resuming reads only `search.json` and `journal.jsonl`. Tune's own snapshots, in the `run-N`
folders, lag behind and are pickles that are tied to one version of Ray.
"""

import fcntl
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

import spinn_keras

from ..common.spaces import Config
from .encoding import decode, encode
from .fingerprints import fingerprint
from .migration import upgraded
from .outcomes import Outcome

FORMAT_VERSION = 5
# An entry of an identity that matches whatever a folder holds.
ANY = object()
_HEADER, _JOURNAL = "search.json", "journal.jsonl"
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, EOFError)


def make_search_folder(path: Path) -> None:
    """Marks it as one, so that it may hold the folders of other studies."""
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"Cannot keep a search in {path}: it is a file.")
    path.mkdir(parents=True, exist_ok=True)
    if any(path.iterdir()) and not (path / _JOURNAL).exists():
        raise FileExistsError(
            f"{path} holds other files and is not a search folder. Name a new folder."
        )
    (path / _JOURNAL).touch()


def next_experiment(path: Path) -> Path:
    numbers = [entry.name.removeprefix("run-") for entry in path.glob("run-*")]
    return path / f"run-{max(map(int, filter(str.isdecimal, numbers)), default=0) + 1}"


class SearchFolder:
    """An open search folder, which no other search can use until it is closed.

    The searches of one `identity` may differ in their `variant`. They share finished trials, and
    each has its own time and suggestions.

    Attributes:
        outcomes: The finished trials by key, in the order in which they ended.
        seconds: How long this variant has searched.
        suggestions: The configs that an adaptive searcher proposed, in order.
    """

    def __init__(
        self,
        path: Path,
        identity: Mapping[str, object],
        defaults: Mapping[str, object],
        variant: Config | None = None,
    ) -> None:
        self.path, self._variant = path, variant
        self.outcomes: dict[str, Outcome] = {}
        self.seconds = 0.0
        self.suggestions: list[Config] = []
        make_search_folder(path)
        self._journal = (path / _JOURNAL).open("a+b")
        try:
            self._lock()
            self._claim({name: fingerprint(value) for name, value in identity.items()}, defaults)
        except BaseException:
            self.close()
            raise

    def add_outcome(self, outcome: Outcome) -> None:
        self._append({"outcome": outcome})

    def add_suggestion(self, config: Config) -> None:
        self._append({"suggestion": config})

    def decode(self, value: str, kind: Any) -> Any:
        """One of an outcome's `values`, which has the annotation `kind`."""
        try:
            decoded = decode(value, kind)
            if not isinstance(decoded, get_origin(kind) or kind):
                raise TypeError(f"expected a {kind.__name__}")
        except _UNREADABLE as error:
            raise self._damage(f"a result in {_JOURNAL}: {error!r}") from error
        return decoded

    def close(self) -> None:
        self._journal.close()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(f"Another search is running in {self.path}.") from None

    def _claim(self, fingerprints: dict[str, str], defaults: Mapping[str, object]) -> None:
        self._journal.seek(0)
        # A kill can leave half a line.
        lines = [line for line in self._journal if line.endswith(b"\n")]
        # With no trial in it, there is nothing to mix up: a mistyped first try costs no folder.
        if all(line.startswith(b'{"suggestion"') for line in lines):
            lines = []
        else:
            self._compare(fingerprints, defaults)
        for number, line in enumerate(lines, 1):
            try:
                entry = decode(line.decode(), Outcome)
                # A Keras model's search has no variant, and its lines mean what they always did.
                for each in [entry] if self._variant is None else upgraded(entry):
                    self._remember(each)
            except _UNREADABLE as error:
                raise self._damage(f"line {number} of {_JOURNAL}.") from error
        self._journal.truncate(sum(map(len, lines)))
        header = {
            "format_version": FORMAT_VERSION,
            "spinn_keras_version": spinn_keras.__version__,
            "fingerprints": fingerprints,
        }
        draft = self.path / f"{_HEADER}.new"
        draft.write_text(json.dumps(header, indent=2) + "\n", encoding="utf-8")
        draft.replace(self.path / _HEADER)

    def _compare(self, fingerprints: dict[str, str], defaults: Mapping[str, object]) -> None:
        try:
            header = json.loads((self.path / _HEADER).read_text(encoding="utf-8"))
            newer = header["format_version"] > FORMAT_VERSION
            stored = {} if newer else dict(header["fingerprints"])
        except (OSError, *_UNREADABLE) as error:
            raise self._damage(repr(error)) from error
        if newer:
            raise ValueError(
                f"The search folder {self.path} has format {header['format_version']}, and this "
                f"spinn-keras reads formats up to {FORMAT_VERSION}. Upgrade spinn-keras."
            )
        # A setting that one side does not know has its default there.
        usual = {name: fingerprint(defaults.get(name)) for name in fingerprints | stored}
        changed = [n for n, u in usual.items() if stored.get(n, u) != fingerprints.get(n, u)]
        changed = [name for name in changed if fingerprints.get(name) != fingerprint(ANY)]
        if changed:
            hint = ""
            if "seed" in changed:
                hint = " To resume a search, give it a fixed `random_state`."
            raise ValueError(
                f"{self.path} holds another search, which differs in: {', '.join(changed)}. "
                f"Name a new folder, or delete this one.{hint}"
            )

    def _damage(self, where: str) -> ValueError:
        return ValueError(f"The search folder {self.path} is damaged: {where}")

    def _append(self, entry: dict[str, Any]) -> None:
        entry |= {"variant": self._variant, "version": FORMAT_VERSION}
        self._journal.write(encode(entry).encode() + b"\n")
        self._journal.flush()
        self._remember(entry)

    def _remember(self, entry: dict[str, Any]) -> None:
        is_own = entry.get("variant") == self._variant
        if "suggestion" not in entry:
            outcome = entry["outcome"]
            self.outcomes[outcome.task.key] = outcome
            if is_own and outcome.task.cohort is not None:
                self.seconds = max(self.seconds, outcome.seconds)
        elif is_own:
            self.suggestions.append(entry["suggestion"])
