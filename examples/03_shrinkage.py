"""Ridge in the singular basis of collinear columns, and what it trades for lower variance.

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
n, p, sigma = 60, 12, 2.0
# Three common factors, and a little that is each column's own.
X = rng.standard_normal((n, 3)) @ rng.standard_normal((3, p)) / np.sqrt(3)
X += rng.standard_normal((n, p)) * np.geomspace(0.5, 0.03, p)
beta = rng.standard_normal(p)
y = X @ beta + sigma * rng.standard_normal(n)

centred, sweep = X - X.mean(axis=0), {}
U, d, Vt = np.linalg.svd(centred, full_matrices=False)
for lam in [0, 0.01, 0.1, 1, 10, 100]:
    model = br.Ridge(lam).fit(X, y)
    by_svd = Vt.T @ (d / (d**2 + lam) * (U.T @ y))
    direct = np.linalg.solve(centred.T @ centred + lam * np.eye(p), centred.T @ y)
    sweep[lam] = {
        "coef_norm": np.linalg.norm(model.coef_),
        "training_mse": np.mean((y - model.predict(X)) ** 2),
        "df": float(br.shrinkage(model)["df"]),
        "svd_gap": np.abs(by_svd - direct).max(),
        "our_gap": np.abs(model.coef_ - direct).max(),
    }
table = pd.DataFrame(sweep).T.rename_axis("lam")
print(f"The singular values run from {d[0]:.1f} down to {d[-1]:.2f}.")
print(table[["coef_norm", "training_mse", "df"]].round(3))
print(
    f"The SVD formula is within {table['svd_gap'].max():.1e} of the direct solve, "
    f"and Ridge within {table['our_gap'].max():.1e}."
)

lams = np.append(0, np.geomspace(0.01, 100, 81))
trade = br.bias_variance(X, beta, sigma, lams)
best = trade.isel(lam=int(trade["mse"].argmin("lam")))
print("\nThe expected squared error of the coefficients")
for row in (trade.sel(lam=0), best, trade.isel(lam=-1)):
    print(
        f"  at lam {row['lam']:5.3g}: {row['mse']:7.2f} = squared bias {row['squared_bias']:5.2f} "
        f"+ variance {row['variance']:6.2f}"
    )
print(f"Least squares has {trade['mse'][0] / best['mse']:.1f} times the error of the best ridge.")

bayes = br.BayesianRidge(standardize=False).fit(X, y)
learned = br.shrinkage(bayes)
low, high = learned["df_interval"].values
print(
    f"Without the truth, the posterior has a median lam of {learned['lam']:.3g}, and uses "
    f"{learned['df']:.1f} of {p} degrees of freedom (95% interval {low:.1f} to {high:.1f})."
)

figure, axes = plt.subplots(2, 2, figsize=(12, 9), layout="constrained")
# The lasso works on columns, not on these directions, so its factors follow no curve.
for model in (bayes, br.Ridge(100).fit(X, y), br.Lasso(20).fit(X, y)):
    br.plots.shrinkage(model, ax=axes[0, 0]).set_title("Shrinkage by direction")
br.plots.path(br.ridge_path(X, y, lams), top=6, ax=axes[0, 1]).set_title("Ridge path")
br.plots.bias_variance(trade, ax=axes[1, 0]).set_title("Bias and variance, from the truth")
br.plots.cv_curve(br.Ridge(standardize=False).fit(X, y), bayes, ax=axes[1, 1]).set_title(
    "lam, from the data"
)
figure.savefig(figures / "03_shrinkage.png")
