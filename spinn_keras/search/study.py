"""The data that the jobs of one fit share."""

from dataclasses import dataclass

from spinn_keras.search.space import SearchSpace
from spinn_keras.solver.problem import Problem

# Below both, a second thread adds half to the processor time and takes nothing off the wait.
_FEW_ROWS, _FEW_INPUTS = 400, 10_000


@dataclass(frozen=True, eq=False)
class Study:
    """A problem, and what is tried on it. One executor can serve many studies at once.

    Attributes:
        space: The settings to search. Stability selection searches none.
        name: Its place in the whole job, as a relative path: `""` for the main fit, `"outer-1"`,
            `"lasso"`, `"outer-1/lasso"` or `"stability"`.
        plain: Whether its jobs all run as given, whatever method, scheduler or budget the user's
            search has. A baseline must not lose by them.
    """

    problem: Problem
    space: SearchSpace | None = None
    name: str = ""
    plain: bool = False

    @property
    def is_small(self) -> bool:
        return self.problem.n_rows < _FEW_ROWS and self.problem.n_inputs < _FEW_INPUTS
