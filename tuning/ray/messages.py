"""What passes between the user's process and the Tune driver. It imports nothing slow."""

import builtins
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from ray.tune.schedulers import TrialScheduler

    from .user_code import Packed

# Beside these, the driver gets pairs of a study's name and its `Opening` or a `Task`, and sends
# pairs of the name and an `Outcome`.
CLOSE, CONNECTED, NO_ROOM = "close", "connected", "no room"


@dataclass(frozen=True)
class Task:
    """A trial to run. `key` is its encoded config.

    Trials of one `cohort` have comparable steps. Nothing stops one that has no cohort.
    """

    key: str
    cohort: str | None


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
    """What became of a task, with the loss, the encoded value and the time of each step.

    `cut` says that the time budget stopped it, and `seconds` how long its study had run by then.
    """

    task: Task
    losses: list[float] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    failure: Failure | None = None
    cut: bool = False
    seconds: float = 0.0
    times: list[float] = field(default_factory=list)


@dataclass
class Budget:
    """A study's time. It lasts until some trial has the `steps_needed` to be chosen."""

    deadline: float
    steps_needed: int
    has_result: bool = False

    def note(self, outcome: Outcome) -> None:
        self.has_result |= len(outcome.values) >= self.steps_needed and not outcome.failure

    def stops(self, task: Task) -> bool:
        return task.cohort is not None and self.is_spent

    @property
    def is_spent(self) -> bool:
        return self.has_result and time.monotonic() >= self.deadline


@dataclass(frozen=True)
class Opening:
    """A study for the driver. Only workers unpack `run`. `history` is that of earlier runs."""

    run: "Packed"
    scheduler: "TrialScheduler | str | None"
    grace_period: int
    history: list[Outcome]
    budget: Budget


@dataclass(frozen=True)
class Launch:
    """How the driver starts: with a Ray of its own if it has no `address`.

    Tune writes to the folder `experiment`. Workers take on `environment` and `import_paths`.
    """

    address: str | None
    runtime_env: dict[str, Any] | None
    experiment: str
    n_workers: int | None
    cpus_per_trial: int
    gpus_per_trial: float
    environment: dict[str, str]
    import_paths: list[str]
