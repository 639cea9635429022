"""From a saved file to an estimator."""

from os import PathLike
from typing import Any

from bayesreg.estimators.bayesian_horseshoe import BayesianHorseshoe
from bayesreg.estimators.bayesian_lasso import BayesianLasso
from bayesreg.estimators.bayesian_ridge import BayesianRidge
from bayesreg.estimators.lasso import Lasso
from bayesreg.estimators.ridge import Ridge
from bayesreg.storage.files import read_file

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind for kind in (Ridge, Lasso, BayesianRidge, BayesianLasso, BayesianHorseshoe)
}


def load(path: str | PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Nothing in the file is unpickled or run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a bayesreg model, or is from a newer release.
    """
    name, keywords, fit = read_file(path)
    if name not in _ESTIMATORS:
        raise ValueError(f"{path} is a damaged bayesreg model: there is no estimator {name!r}.")
    return _ESTIMATORS[name](**keywords).adopt(fit)
