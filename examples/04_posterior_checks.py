"""Check the samplers and the models with ArviZ, for the ridge and lasso priors, and mend a misfit.

Data: the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn.
"""

import warnings
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import bayesreg as br

warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")  # its use of xarray
figures = Path("figures")
figures.mkdir(exist_ok=True)
X, y = load_diabetes(return_X_y=True, as_frame=True)


def save(plots, name, title):
    plots.add_title(title)
    plots.savefig(figures / f"04_{name}.png")
    plt.close("all")


def sized(width, height):
    return {"figure_kwargs": {"figsize": (width, height), "layout": "constrained"}}


for name, kind in {"ridge": br.BayesianRidge, "lasso": br.BayesianLasso}.items():
    model = kind(random_state=0).fit(X, y)
    tree = model.sample()
    checks = az.summary(tree, kind="diagnostics", round_to="none")
    print(
        f"{name}: largest R-hat {checks['r_hat'].max():.3f}, "
        f"smallest bulk ESS {checks['ess_bulk'].min():.0f}"
    )
    covered = model.loo().pit.between(0.05, 0.95).mean()
    print(f"  Held-out 90% intervals cover {covered:.1%} of the rows.")
    # A normal likelihood does not know that this response is positive.
    below = (tree.posterior_predictive["y"] < y.min()).mean().item()
    print(f"  {below:.1%} of the replicated values lie below the least observed one, {y.min():g}.")

    traces = az.plot_trace_dist(tree, var_names=["sigma", "log_lam"], **sized(9, 4.5))
    save(traces, f"{name}_trace", f"{name}: do the chains agree?")
    share = az.plot_prior_posterior(tree, var_names=["signal_share"], **sized(6.5, 3.8))
    save(share, f"{name}_share", f"{name}: what did the data add to the prior?")
    replicates = az.plot_ppc_dist(tree, num_samples=30, **sized(6.5, 3.8))
    save(
        replicates,
        f"{name}_predictive",
        f"{name}: does replicated y look like the observed (black)?",
    )
    pit = az.plot_loo_pit(tree, **sized(6.5, 3.8))
    save(pit, f"{name}_pit", f"{name}: are held-out predictions calibrated?")


# The remedy: y is a positive whole number whose spread grows with its mean, as a count's does.
tree = br.BayesianRidge(family="negative_binomial", random_state=0).fit(X, y).sample()
below = (tree.posterior_predictive["y"] < y.min()).mean().item()
print(f"With the negative binomial family, only {below:.1%} lie below it, and none is negative.")
as_numbers = tree.map_over_datasets(lambda group: group.astype(float) if "y" in group else group)
replicates = az.plot_ppc_dist(as_numbers, num_samples=30, **sized(6.5, 3.8))
save(
    replicates,
    "remedy_predictive",
    "negative binomial: positive replicates, with a longer right tail",
)
