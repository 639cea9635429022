"""Fit a Bayesian ridge and a Bayesian lasso, read their posteriors, and compare them.

Data: the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn.
"""

import warnings
from pathlib import Path

import arviz as az
from sklearn.datasets import load_diabetes

import bayesreg as br

warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")  # its use of xarray
figures = Path("figures")
figures.mkdir(exist_ok=True)
X, y = load_diabetes(return_X_y=True, as_frame=True)

ridge = br.BayesianRidge(random_state=0).fit(X, y)
print("The ridge posterior, with the penalty and the noise learned from the data")
print(ridge.summary().round(2))

print("\nIts MAP, beside ridge regression at lam = sigma^2 / tau^2 by three other routes")
print(br.compare_map(ridge, X, y).round(4))

loo = ridge.loo()
print(f"\nLOO R^2 {loo.r2:.3f} +- {loo.r2_se:.3f}, against {ridge.score(X, y):.3f} in sample")

print("\nSampling both priors through PyMC. The first run compiles the samplers.")
lasso = br.BayesianLasso(random_state=0).fit(X, y)
trees = {"ridge": ridge.sample(), "lasso": lasso.sample()}
print(az.summary(trees["ridge"], var_names=["sigma", "log_lam"], ci_prob=0.95))

table = az.compare({"ridge": loo, "lasso": lasso.loo()}, round_to="none")
print("\nThe two priors, by leave-one-out")
print(table[["elpd", "se", "elpd_diff", "dse"]].round(2))
gap, se = abs(table["elpd_diff"].iloc[1]), table["dse"].iloc[1]
verdict = "a clear lead" if gap > max(2 * se, 4) else "too little to choose by"
print(f"The {table.index[0]} prior leads by {gap:.2f} +- {se:.2f} in elpd: {verdict}.")

forest = az.plot_forest(
    trees,
    var_names=["beta"],
    combined=True,
    labels=["feature"],
    ci_probs=(0.5, 0.95),
    figure_kwargs={"figsize": (7, 4.2), "width_ratios": [1, 14], "layout": "constrained"},
)
forest.add_legend("model", title="prior")
names, ax = forest.viz["plot"].sel(column=["labels", "forest"]).values
names.set_axis_off()
ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
ax.set(title="Diabetes: posterior means, with 50% and 95% intervals", xlabel="coefficient")
forest.savefig(figures / "01_posterior.png", dpi=110)
print(f"\nSaved {figures / '01_posterior.png'}")
