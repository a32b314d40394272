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
    # Penalty factors that lie this far from all the usual ones do not stretch the grid.
    factor_gap: float = 8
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
    # Where the loss is erratic: under a small ridge, risks grow without bound to order the rows.
    erratic_ridge: float = 0.05
    # A sparse start seeds few units, and seldom fills more.
    narrow_width: int = 8
    # A dense start needs spare units to chance upon an interaction.
    broad_width: int = 16

    # The second round: variations of the winner

    # The score is flat in the ridge, so only large steps show.
    ridge_steps: tuple[float, ...] = (0.2, 5)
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

    # Lists

    # The lengths that are scored, beside all features. Steps are finest where lists usually end.
    list_sizes: tuple[int, ...] = (1, 2, 3, 4, 6, 8, 12, 24, 48, 96)
    # With no limit from the user, a longer list is no list.
    longest_list: int = 96
    # For prediction alone these lengths are blended with all features: each errs in its own way.
    blended_sizes: tuple[int, ...] = (8, 24, 96)
    # A copy goes on beyond the training range to this many deviations: a wild value stops there.
    farthest_value: float = 8
    # Ranks are taken of about this many values. On a larger table, of the best correlated inputs.
    most_ranked_cells: int = 1 << 22
    # The elastic net sees this many of the best correlated inputs. Others hardly ever enter.
    elastic_net_inputs: int = 600
    # A table with more inputs than this, and than rows, is taken for one assay in one unit. There a
    # feature that varies more is more often real, and is favoured by the root of its spread...
    assay_inputs: int = 2000
    # ...which counts as at most this multiple of the median, and at least its inverse.
    most_spread_ratio: float = 2
    # Enough to span a factor of 750, which spectra need.
    elastic_net_steps: int = 23
    # Its share of lasso. With more, it picks one of several correlated inputs by chance.
    lasso_share: float = 0.4
    # Merit is summed until the path has this many times the list's length: order of entry is noisy.
    path_overshoot: float = 1.5
    # A shorter list is pruned from one of this length. From a longer one, pruning overfits.
    pruning_pool: int = 32
    # A copy's weight is its merit to this power: strong features count more, and all count.
    merit_power: float = 0.25
    # Each copy also gets this share of its input's mean merit, since their split is noisy.
    copy_pooling: float = 0.4

    # The heads of a list

    # In units of the mean eigenvalue. The score is flat in the ridge.
    head_ridges: tuple[float, ...] = (0.001, 0.004, 0.02, 0.08, 0.3, 1.25, 5, 25, 100)
    # The strongest within this / n of the least error is taken: too weak a ridge costs more.
    ridge_slack: float = 5
    # More random units come closer to a kernel, and gain little for their size.
    wide_units: int = 1536
    # The share of them that read three inputs at most.
    narrow_unit_share: float = 0.3
    # A tanh unit turns within about the inverse of this many deviations...
    step_steepness: float = 4
    # ...and ReLUs of this slope outweigh them, so that a trend goes on past the training rows.
    kink_size: float = 3
    # A solve costs the cube of its rows or of its columns, so one of the two stays below this.
    most_solved: int = 1024
    # A head's slope is drawn towards 1 as by this many rows, or separable classes would have none.
    slope_prior: float = 3
    # A head that predicts nothing keeps this slope, so that a panel still reads its features.
    least_slope: float = 0.01

    # Blends

    # A share goes as the loss to minus this power: a tenth more loss nearly halves it.
    blend_sharpness: float = 6
    # A head with less is not worth its size.
    least_share: float = 0.03
    # A network is tuned further, and blended with a list, within this multiple of that list's loss.
    rival_margin: float = 1.05
    # Networks also try ranks where the median input correlates less than this with its own ranks.
    # Under a milder skew the ranks in the lists are enough.
    skewed_correlation: float = 0.6

    # The choice

    # A loss is charged (1 + features) ^ (this / √n), so that within noise the sparser model wins.
    size_charge: float = 0.2
    # Where lists compete, a short model is there to name the true features, and pays this instead.
    short_size_charge: float = 0.45
    # On real tables, a shorter list that scores as well as one of this length predicts worse...
    usual_list: int = 24
    # ...so it must gain this / n of the loss. Where few features matter, it gains far more.
    short_model_gain: float = 12
    # On one wide assay many features each count a little, and the list fills a plate.
    assay_list: int = 96
    # Under an erratic loss a table with more features than this, and than rows, gets this many: a
    # few events cannot pick among them, and shorter lists lose to a ridge on all.
    erratic_list: int = 384
    # A longer list is charged length ^ (this / n), so that most lists stay shorter than a lasso's.
    long_list_charge: float = 8
    # If no path scored the empty model, it is sought at this multiple of the highest strength.
    empty_strength_factor: float = 10
    # A network of the kept covariates alone is scored at this many strengths, with ever more units.
    covariate_steps: int = 4
    # On noise one length can be lucky, but the long lists seldom gain this / n on average.
    list_chance_gain: float = 7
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

    # Stability selection

    # With this share of the constant model's loss left, an input has nothing more to explain.
    nothing_left: float = 0.01
    # Concavity makes halves disagree, but with none a dense start sheds its interactions.
    ranking_concavity: float = 3.0
    # Two features that correlate this much share half their variance, and stand in for each other.
    stand_in_correlation: float = 0.7


POLICY = Policy()
