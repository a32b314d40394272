"""The numbers that were tuned on data, each with its reason. n is the number of observations.

Numerical guards and limits of memory or time stay beside their code. A search folder records none
of these: after a change that alters an objective, raise its format, or tell the trials that it
concerns by a new key in `config_of`.
"""

# The candidates

# A ridge this heavy keeps correlated features together, and nearly matches a ridge on all.
SHRINKAGE = 0.85
# It halves the penalty of an input that moves the output by 0.05 standard deviations.
CONCAVITY = 20.0
# A concave penalty keeps noise out by itself, and is there to shrink less.
CONCAVE_RIDGE = 0.003
# A convex penalty needs a ridge that holds the noise down, and so does survival, whose loss rewards
# endless output weights. Interactions between classes often show only under it.
HEAVY_RIDGE = 0.015
# Halfway to the lasso, for inputs that each feed only a few units. With twice the units, half.
MIXED_GROUP_RATIO = 0.5
# A dense start needs spare units to chance upon an interaction. Other starts fill half as many.
WIDTH = 16
# A copy is clipped at this many standard deviations, so that a wild value does bounded harm.
FARTHEST_VALUE = 6.0

# A path

# Neighbouring strengths are close enough for a warm start, and few enough to be quick.
STRENGTH_RATIO = 0.7
# A path waits this many strengths for a new best.
PATIENCE = 2
# While no inputs enter it waits this long: a weak one may yet come, or a unit find a new shape.
LEVEL_PATIENCE = 6
# This many inputs more or fewer come about by chance, and are no sign yet of noise coming in.
FEW_INPUTS = 3
# From this many rows a network twice as wide is worth its time. Below, a fit that is not convex
# stops at 1 + this / n times `tol`, and not twice: its last slow gains do not carry over.
MANY_ROWS = 1000
# Penalty factors that lie this far from all the usual ones do not stretch the grid.
FACTOR_GAP = 8
# Dead units that get another chance at each strength. More would let in noise at once.
SEEDS_A_STEP = 2
# The norm of the first output weights. Larger ones take five times the steps to settle. In a
# sparse start it is multiplied by gradient / √ridge, where the two penalties balance.
SEED_SIZE = 0.25
# A dense start screens this many inputs for a concave penalty, which keeps only a few of them...
CONCAVE_INPUTS = 32
# ...and this many for a convex one, which keeps most.
CONVEX_INPUTS = 128
# It begins at a strength of this · (2 + concavity) / √n. Lower ones only overfit, and slowly.
DENSE_STRENGTH = 0.15
# The loss of a network on many inputs there is seldom more than this times its path's best.
PATH_GAIN = 1.5

# The choice

# A loss that is this multiple of another is clearly worse, and no longer worth pursuing.
CLEARLY_WORSE = 1.1
# A loss is charged (FEW_INPUTS + features) ^ (this · √(R² / n)), so that ties go to short lists.
SIZE_CHARGE = 0.75
# Units and a concave penalty each add up to this / n to a loss: their best score is often luck.
LUCK_CHARGE = 30
# Against the empty model a concave network's units pay this share, or few rows would show nothing.
# So does a penalty that selects, where only prediction counts.
LEAST_DOUBT = 1 / 3
# On pure noise a search seldom gains more than this · log(n) / n of the loss.
CHANCE_GAIN = 1.4

# Stability selection

# With this share of the constant model's loss left, an input has nothing more to explain.
NOTHING_LEFT = 0.01
