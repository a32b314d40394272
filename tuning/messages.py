"""What passes between the user's process and the Tune driver. It imports nothing slow."""

import builtins
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

Config = dict[str, Any]

# To the driver: stop the running trials of the search; end once the queue is empty.
CUT, CLOSE = "cut", "close"
# From the driver: it has reached Ray; the cluster has no node that could run a trial.
CONNECTED, NO_ROOM = "connected", "no room"


@dataclass(frozen=True)
class Task:
    """One trial to run.

    Attributes:
        key: Its encoded config.
        cohort: Trials of one cohort have comparable steps, and one scheduler judges them.
            `None` is a final restart, which nothing stops.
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
    """What became of a task.

    Attributes:
        losses: The loss that each step reported to Tune.
        values: The encoded result of each step.
        cut: Whether the time budget stopped it.
        seconds: The time that the search had used when it ended.
        times: The time that the trial had used at each step, for a scheduler that goes by time.
    """

    task: Task
    losses: list[float] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    failure: Failure | None = None
    cut: bool = False
    seconds: float = 0.0
    times: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Launch:
    """All that the driver needs to start.

    Attributes:
        address: `None` for a Ray of its own.
        experiment: The absolute path of the folder for Tune's files.
        workload: A pickle and its arrays, which the driver stores and only the workers open.
        history: Outcomes of earlier runs, which the scheduler is told of first.
        environment: The variables that workers set before they import TensorFlow.
        import_paths: Folders of the user's own modules.
    """

    address: str | None
    runtime_env: dict[str, Any] | None
    experiment: str
    n_workers: int | None
    cpus_per_trial: int
    gpus_per_trial: float
    scheduler: Any
    history: list[Outcome]
    workload: tuple[bytes, list[Any]]
    environment: dict[str, str]
    import_paths: list[str]
