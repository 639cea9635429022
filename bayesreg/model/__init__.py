"""A model as plain data: its terms, its prior, its noise and how it is to be fitted."""

from bayesreg.model.families import FAMILIES, read_family
from bayesreg.model.families.base import Family, Noise, ShapePrior
from bayesreg.model.families.bernoulli import Bernoulli
from bayesreg.model.families.negative_binomial import NegativeBinomial
from bayesreg.model.families.normal import Normal
from bayesreg.model.families.poisson import Poisson
from bayesreg.model.families.student_t import StudentT
from bayesreg.model.hierarchy import Hierarchy
from bayesreg.model.model import GivenPenalty, Model, Sampling, Tuning, densified
from bayesreg.model.preparation import Preparation
from bayesreg.model.priors import PRIORS
from bayesreg.model.priors.base import Prior
from bayesreg.model.priors.horseshoe import HorseshoePrior
from bayesreg.model.priors.laplace import LaplacePrior
from bayesreg.model.priors.mixing import Mixing
from bayesreg.model.priors.normal import NormalPrior
from bayesreg.model.scales import (
    Scales,
    as_normal,
    lam_at,
    log_marginal,
    log_prior,
    pinned,
    sigma_is_free,
    tied_variance,
)
from bayesreg.model.terms import INTERCEPT, Centring, Term, make_terms
