"""Every tuned number of a fit, with its reason. n is the number of observations, p of inputs.

A search folder does not record them: after a change here, its finished trials are still reused.
"""

from dataclasses import dataclass

from spinn_keras.solver.policy import PathPolicy


@dataclass(frozen=True)
class Policy(PathPolicy):
    # The path of strengths

    # Neighbouring strengths are close enough for a warm start, and few enough to be quick.
    strength_ratio: float = 0.75
    # Enough to span a factor of 40,000. Validation nearly always ends the path first.
    most_strengths: int = 38
    # A sparse path begins this far above the first entry, so that every fold starts empty.
    sparse_start_headroom: float = 2
    # A dense path begins at the noise level over √n, where the noise counts as this at most.
    dense_start_noise_cap: float = 0.5

    # Seeding and starting

    # Dead units that get another chance at each strength. More would let in noise at once.
    seeds_a_step: int = 2
    # The first output weights have a norm of this · gradient / √ridge, where the penalties balance.
    seed_size_factor: float = 0.25
    # With next to no ridge that norm would be endless.
    largest_seed: float = 10
    # The screened inputs of a dense start: the narrowest working set, and so the quickest.
    dense_inputs: int = 32
    # The norm of its units' random weights, at which a tanh bends but does not saturate.
    dense_weight_size: float = 0.5
    # The screen tries the pairs among this many inputs, which costs its square for each row.
    most_paired_inputs: int = 1024
    # A relaxed path suspects noise when a step doubles its inputs and adds this many more.
    noise_entry_margin: int = 3
    # A long tail lowers an input's penalty to this share at most, or one outlier would buy it in.
    lowest_tail_factor: float = 0.5

    # The concave penalty

    # Solves at each strength, each with the factors of the one before. Later ones change little.
    reweighted_solves: int = 3
    # All but the last only supply factors, and may stop at this many times `tol`.
    rough_solve_factor: float = 10

    # The first round of candidates

    # It halves the penalty of an input that moves the output by 0.05 standard deviations.
    concavity: float = 20.0
    # Under the paper's penalty the ridge also holds the output weights, and so the noise, down.
    convex_ridge: float = 0.01
    # A concave penalty keeps noise out by itself, and is there to shrink less.
    concave_ridge: float = 0.003
    # The members of an average over features each see a weaker signal.
    average_ridge: float = 0.03
    # Where the loss is erratic: under a small ridge, risks grow without bound to order the rows.
    erratic_ridge: float = 0.05
    # A sparse start seeds few units, and seldom fills more.
    narrow_width: int = 8
    # A dense start needs spare units to chance upon an interaction.
    broad_width: int = 16
    # One network on all inputs and four on quarters of them, so that correlated inputs all count.
    average_members: int = 5
    # That average pays only on wide data: p above both this many inputs for each row...
    wide_inputs_a_row: float = 2
    # ...and this many in all.
    wide_inputs: int = 500

    # The second round: variations of the winner

    # The score is flat in the ridge, so only large steps show.
    ridge_steps: tuple[float, ...] = (0.2, 5)
    # A relaxed start that wins has few strong inputs, and may want still less shrinkage.
    concavity_step: float = 2.5
    # Halfway to the lasso, for inputs that each feed only a few units.
    mixed_group_ratio: float = 0.5
    # With fewer observations a second layer is not worth its time.
    rows_for_two_layers: int = 1000

    # Where a path ends

    # A loss is a new best below this share of the old one. Less is the solver's own tolerance.
    improvement: float = 0.998
    # At this multiple of the best loss, a path that has also changed its size will not come back.
    clearly_worse: float = 1.15
    # A sparse path waits this many strengths for a new best, if it has grown or...
    patience: int = 3
    # ...its loss is this multiple of the best.
    somewhat_worse: float = 1.05
    # On a level score it waits this long, because a unit can still find a new shape.
    longest_patience: int = 10
    # A path has grown when its size is this multiple of the best model's...
    growth_ratio: float = 1.1
    # ...and this many features more.
    growth_margin: int = 2
    # A dense path sheds noise slowly, so it waits this long...
    dense_patience: int = 8
    # ...and then ends at this multiple of the best loss.
    dense_worse: float = 1.02
    # On separable classes the loss creeps down for ever. A lasso stays below 1, an average near 2.
    most_inputs_a_row: float = 3

    # The choice

    # A loss is charged (1 + features) ^ (this / √n), so that within noise the sparser model wins.
    size_charge: float = 0.2
    # On pure noise, the best of a search gains about this / n of the loss by chance.
    chance_gain: float = 20
    # A concave fit whose folds share no input is charged this many such gains: its scores swing.
    disagreement_charge: float = 1.5
    # The choice must beat the empty model by that gain, or by this many standard errors.
    empty_model_errors: float = 1.5
    # Where the loss is erratic, an accuracy this many deviations above chance settles it instead.
    clear_accuracy_deviations: float = 2.5

    # The final fit

    # A restart has lost the signal if it explains less than this share of what the folds did.
    sound_restart_share: float = 0.9
    # It keeps inputs that were outvoted if each gains this many times what noise gains a lasso.
    needed_input_gain: float = 3
    # A concave penalty hardly shrinks noise, so the final list is at most this times the folds'.
    most_final_growth: float = 1.25

    # Stability selection

    # With this share of the constant model's loss left, an input has nothing more to explain.
    nothing_left: float = 0.01
    # Concavity makes halves disagree, but with none a dense start sheds its interactions.
    ranking_concavity: float = 3.0


POLICY = Policy()
