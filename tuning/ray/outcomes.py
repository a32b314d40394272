"""What became of a job, as the workers report it and the journal keeps it."""

import builtins
import traceback
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class Task:
    """A job to run. `key` is its encoded config.

    A candidate has a `cohort`, its kind of model. Nothing stops a job that has none.
    """

    key: str
    cohort: str | None = None


class RemoteError(RuntimeError):
    """Stands in for an error of another process whose class is not a built-in one."""


@dataclass(frozen=True)
class Failure:
    """An error as text, since not every exception survives pickling."""

    kind: str
    message: str
    trace: str = ""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls(type(error).__name__, str(error), "".join(traceback.format_exception(error)))

    @classmethod
    def of_lost_worker(cls, cause: object) -> Self:
        return cls("LostWorker", f"A trial lost its worker {MOST_ATTEMPTS} times: {cause}")

    def exception(self) -> Exception:
        kind = getattr(builtins, self.kind, None)
        error: Exception = RemoteError(f"{self.kind}: {self.message}")
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(TypeError):  # A few take more than a message.
                error = kind(self.message)
        if self.trace:
            error.add_note(f"It was raised in another process:\n{self.trace}")
        return error


@dataclass
class Outcome:
    """The losses, the encoded values and the times of a task's steps.

    The time budget may have `cut` it, or a scheduler `stopped` it. `seconds` is how long its
    search had run by then.
    """

    task: Task
    losses: list[float] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    failure: Failure | None = None
    cut: bool = False
    stopped: bool = False
    seconds: float = 0.0

    @property
    def is_result(self) -> bool:
        return not (self.failure or self.cut)

    def take_steps(self) -> "Outcome":
        taken = replace(self)
        self.losses, self.values, self.times = [], [], []
        return taken

    def extend(self, step: "Outcome") -> None:
        self.losses += step.losses
        self.values += step.values
        self.times += step.times
        self.failure = step.failure
