"""Statistical routines on plain arrays: mixtures, quadrature, R-hat and held-out scores."""

from bayesreg.statistics.elementary import exp, log1p, log_beta, log_gamma, logit_terms
from bayesreg.statistics.importance import good_k, smoothed_weights
from bayesreg.statistics.mixture import Mixture, exp_from_peak, log_row_sums
from bayesreg.statistics.quadrature import Rule, integrate
from bayesreg.statistics.scores import (
    Dependence,
    auc,
    cross_validated_se,
    crowding,
    leave_one_out_baseline,
    r2_terms,
)
from bayesreg.statistics.serial import capped, chance_ratio, cluster_ratio, persistence
from bayesreg.statistics.volatility import Squares, Volatility
