"""A warm-started sequence of fits, for a batch of folds or of restarts in step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinn_keras.solver import policy
from spinn_keras.solver.limits import without_chance_inputs
from spinn_keras.solver.network import Network, clear_idle_units, empty_network, seed_dead_units
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import Norms, screen, screen_by_norms
from spinn_keras.solver.strengths import seed_size
from spinn_keras.solver.working_set import Scope, Solution, Solver


class Path:
    """A candidate's network on each of `samples`, as the strength moves.

    `validated` is the number of features that a final fit's folds used. A relaxed path takes no
    step back that leaves it within them, and lets no noise take it far beyond. With their
    `norms`, a dense path begins from those features and not from a screen.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        candidate: Candidate,
        rng: np.random.Generator,
        validated: int = 0,
        norms: Norms = (),
    ) -> None:
        self._samples, self._candidate, self._rng = samples, candidate, rng
        self._problem, self._validated = samples[0].problem, validated
        self._is_penalised = ~self._problem.nearly_free
        shape = candidate.hidden_units, candidate.direct, len(self._problem.scales)
        self._networks = [
            replace(empty_network(*shape, sample.null_outputs), step_size=0.1 / sample.loss_unit)
            for sample in samples
        ]
        # The inputs and outputs of each member's last model whose new inputs paid their way.
        self._trusted = [(np.empty(0, np.intp), each.null_outputs[:, None]) for each in samples]
        if candidate.start == "dense":
            is_few = candidate.starts_from_few
            screens = [screen_by_norms(s, norms) if norms else screen(s, is_few) for s in samples]
            inputs, sizes = zip(*screens, strict=True)
            scopes = list(map(Scope, samples, inputs))
            self._networks = list(map(self._dense_network, self._networks, inputs, sizes))
        else:
            scopes = [Scope(sample) for sample in samples]
        self._solver = Solver(scopes, candidate)

    def advance(self, strength: float) -> list[Solution]:
        """The solutions at `strength`, with no limit on their number of features."""
        networks = self._networks
        if self._candidate.hidden_units:
            networks = list(map(self._seeded, networks, self._samples))
        solutions = self._solver.solve(networks, strength)
        if self._candidate.start == "relaxed":
            solutions = self._without_noise(networks, solutions, strength)
        if not np.isfinite([each.objective for each in solutions]).all():
            raise FloatingPointError(f"{self._candidate} diverged at strength {strength:.3g}.")
        self._networks = [each.network for each in solutions]
        return solutions

    def _seeded(self, network: Network, sample: Sample) -> Network:
        penalised, size = self._is_penalised[network.inputs], 1.0
        if not penalised.any() and self._candidate.start != "dense":
            size = seed_size(sample, self._candidate) ** (1 / len(self._candidate.hidden_units))
        network = clear_idle_units(network, penalised, policy.SEEDS_A_STEP)
        activation = self._problem.activation
        return seed_dead_units(network, activation, self._rng, policy.SEEDS_A_STEP, size)

    def _without_noise(
        self, starts: list[Network], solutions: list[Solution], strength: float
    ) -> list[Solution]:
        """Closes a member to new inputs once they more than double, for a gain that noise gives.

        Entering inputs raise the output weights, which lowers the bar for the next ones. So noise
        comes in quickly, while the true inputs are still shrunk too much. The first of it may
        be in already, and is dropped.
        """
        problem, networks, is_closed = self._problem, [each.network for each in solutions], False
        for member, (sample, solution) in enumerate(zip(self._samples, solutions, strict=True)):
            (trusted, outputs), inputs = self._trusted[member], solution.network.inputs
            before = problem.n_groups(trusted)
            entered = problem.n_groups(inputs) - before
            is_first = not self._is_penalised[trusted].any()
            surplus = problem.n_features(inputs) - self._validated
            is_many = entered > before + policy.FEW_INPUTS and surplus > 0
            # The folds may have closed, and their weak strength would overfit a path that is open.
            is_astray = self._validated > 0 and surplus > policy.FEW_INPUTS
            if is_first or sample.gain_over_chance(outputs, solution.outputs) >= entered:
                self._trusted[member] = inputs, solution.outputs
            elif is_many or is_astray:
                kept = without_chance_inputs(sample, self._candidate, starts[member], strength)
                self._solver.scopes[member], is_closed = Scope(sample, kept.inputs), True
                self._trusted[member] = kept.inputs, solution.outputs
                networks[member] = kept
        return self._solver.solve(networks, strength) if is_closed else solutions

    def _dense_network(self, empty: Network, inputs: np.ndarray, sizes: np.ndarray) -> Network:
        """Each unit's sum has a variance of about 1, where a tanh bends but does not saturate."""
        widest, activation = max(self._candidate.hidden_units, default=0), self._problem.activation
        seeded = seed_dead_units(empty, activation, self._rng, widest, policy.SEED_SIZE)
        kernel = np.zeros((len(inputs), *empty.weights[0].shape[1:]), np.float32)
        if widest:
            hidden = kernel[..., : empty.n_units]
            hidden[:] = self._rng.normal(size=hidden.shape) * sizes[:, None, None]
        return replace(seeded, inputs=inputs, weights=[kernel, *seeded.weights[1:]])
