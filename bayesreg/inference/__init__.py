"""From a ``Model`` and data to a ``Fit``, and what a fit then says."""

from bayesreg.inference.bayesian import BayesianFit, design_of, posterior_from
from bayesreg.inference.convergence import diagnostics
from bayesreg.inference.dependence import tempered_designs
from bayesreg.inference.drawing import converged_run
from bayesreg.inference.draws import Draws, Run
from bayesreg.inference.existence import require_mode
from bayesreg.inference.fit import Fit
from bayesreg.inference.fitting import fit_model, fit_posterior
from bayesreg.inference.outlook import Later, Outlook
from bayesreg.inference.point import (
    PointFit,
    candidates,
    fit_given,
    fit_tuned,
    fold_validator,
    widened,
)
from bayesreg.inference.posterior.base import Bounds, Posterior
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.posterior.sampled import SampledPosterior
from bayesreg.inference.selection import Ranking, linear_of, search
from bayesreg.inference.spec import Spec
