"""The posterior mode is the penalised estimate. The lasso's mode is sparse, and its mean is not.

Data: simulated.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesreg as br

figures = Path("figures")
figures.mkdir(exist_ok=True)
rng = np.random.default_rng(0)
sigma, tau, b = 1.0, 0.5, 0.1
X = rng.standard_normal((60, 8))
y = X @ [2, -1.2, 0.6, 0.15, 0, 0, 0, 0] + sigma * rng.standard_normal(60)

# Twice the negative log posterior, times sigma^2, is RSS + lam * penalty.
normal = br.BayesianRidge(sigma=sigma, tau=tau).fit(X, y)
laplace = br.BayesianLasso(sigma=sigma, b=b, random_state=0).fit(X, y)
cases = {
    "Normal prior": (normal, "sigma^2 / tau^2", sigma**2 / tau**2),
    "Laplace prior": (laplace, "2 sigma^2 / b", 2 * sigma**2 / b),
}
figure, axes = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
for ax, (name, (model, formula, lam)) in zip(axes, cases.items(), strict=True):
    table = br.compare_map(model, X, y)
    gap = (table["map"] - table["sklearn"]).abs().max()
    print(f"{name}: {formula} = {lam:g}, and the MAP is within {gap:.1e} of scikit-learn's fit")
    print(table.round(6), end="\n\n")
    br.plots.compare_map(table, ax=ax).set_title(f"{name}: lam = {formula}")
figure.savefig(figures / "02_map.png")

mode = laplace.map().coef_
print(
    f"Exact zeros among {len(mode)} lasso coefficients: {np.sum(mode == 0)} in the mode, "
    f"{np.sum(laplace.coef_ == 0)} in the posterior mean."
)
# The prior's corner can hold the peak at 0. It puts no mass there, and the data tilt the two sides.
zeroed = np.flatnonzero(mode == 0)
feature = laplace.features_[zeroed[np.abs(laplace.coef_[zeroed]).argmax()]]
draws = laplace.sample(draws=10_000).posterior["beta"].sel(feature=feature).values.ravel()
print(
    f"The mode of {feature} is 0, but {np.mean(draws > 0):.0%} of its draws are above 0 and "
    f"{np.mean(draws < 0):.0%} below, so their mean is {draws.mean():.3f}."
)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
br.plots.coefficients(laplace, ax=left).set_title("Laplace prior: mode and mean")
right.hist(draws, bins=80, density=True, color="0.75")
right.axvline(0, color="C1", label="MAP")
right.axvline(draws.mean(), color="C0", label="posterior mean")
right.set(title=f"The posterior of {feature}", xlabel="coefficient", ylabel="density")
right.legend()
figure.savefig(figures / "02_mode_and_mean.png")

pair = pd.DataFrame({"x0": X[:, 0], "x2": X[:, 2]})
figure, axes = plt.subplots(1, 3, figsize=(13, 5), layout="constrained")
br.plots.constraint(br.Ridge(60).fit(pair, y), ax=axes[0]).set_title("Ridge")
br.plots.constraint(br.Lasso(120).fit(pair, y), ax=axes[1]).set_title("Lasso")
br.plots.thresholding(lam=2, ax=axes[2]).set_title("Orthonormal columns")
figure.savefig(figures / "02_geometry.png")
