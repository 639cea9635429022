"""The one way from a model and data to a fit."""

from bayesreg.inference.bayesian import fit_posterior
from bayesreg.inference.fit import Fit
from bayesreg.inference.point import fit_given, fit_tuned
from bayesreg.inputs import Data
from bayesreg.model import Model, Sampling, Tuning


def fit_model(model: Model, data: Data) -> Fit:
    if isinstance(model.method, Tuning):
        return fit_tuned(model, data)
    return (
        fit_posterior(model, data) if isinstance(model.method, Sampling) else fit_given(model, data)
    )
