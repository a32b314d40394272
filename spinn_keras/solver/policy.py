"""The tuned numbers that the solver is handed. `search.policy` has their values and reasons."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PathPolicy:
    strength_ratio: float
    most_strengths: int
    sparse_start_headroom: float
    dense_start_noise_cap: float
    seeds_a_step: int
    seed_size_factor: float
    largest_seed: float
    dense_inputs: int
    dense_weight_size: float
    most_paired_inputs: int
    noise_entry_margin: int
    lowest_tail_factor: float
    reweighted_solves: int
    rough_solve_factor: float
