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
    factor_gap: float
    dense_inputs: int
    dense_weight_size: float
    most_paired_inputs: int
    noise_entry_margin: int
    reweighted_solves: int
    rough_solve_factor: float
    farthest_value: float
    most_ranked_cells: int
    elastic_net_inputs: int
    assay_inputs: int
    most_spread_ratio: float
    elastic_net_steps: int
    lasso_share: float
    path_overshoot: float
    longest_list: int
    pruning_pool: int
    merit_power: float
    copy_pooling: float
    head_ridges: tuple[float, ...]
    wide_units: int
    narrow_unit_share: float
    step_steepness: float
    kink_size: float
    most_solved: int
