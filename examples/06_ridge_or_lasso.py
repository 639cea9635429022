"""Ridge or lasso for trading signals? Many weak, correlated predictors against a sparse truth.

The lasso's coefficients are continuous in y, but the set that it selects jumps. Among correlated
predictors, other rows give it other favourites.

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
n, p, repeats, best_r2 = 600, 60, 20, 0.15
# Six families of ten signals, with a correlation of 0.6 inside a family.
covariance = 0.6 * np.kron(np.eye(6), np.ones((10, 10))) + 0.4 * np.eye(p)
truths = {
    "many weak signals": lambda: rng.normal(0, 1, 6).repeat(10) + rng.normal(0, 1, p),
    "three real signals": lambda: rng.permutation(np.append([1, -1, 1], np.zeros(p - 3))),
}
models = {"ridge": br.Ridge(), "lasso": br.Lasso()}

figure, axes = plt.subplots(2, 2, figsize=(11, 8), sharex="row", layout="constrained")
for row, (truth, draw_beta) in zip(axes, truths.items(), strict=True):
    scores = []
    for repeat in range(repeats):
        beta = draw_beta()
        beta *= np.sqrt(best_r2 / (beta @ covariance @ beta))  # y has a variance of 1
        X = rng.multivariate_normal(np.zeros(p), covariance, n)
        y = X @ beta + rng.normal(0, np.sqrt(1 - best_r2), n)
        is_marked = (beta != 0) & (np.count_nonzero(beta) < p)
        X = pd.DataFrame(
            X, columns=[f"x{j}" + " (true signal)" * int(is_marked[j]) for j in range(p)]
        )
        for ax, (name, model) in zip(row, models.items(), strict=True):
            miss = model.fit(X, y).coef_ - beta
            halves = br.stability(model, X, y, pairs=3 if repeat else 15)
            scores.append(
                {
                    "model": name,
                    "true_r2": best_r2 - miss @ covariance @ miss - model.intercept_**2,
                    "nonzero": np.count_nonzero(model.coef_),
                    "coef_agreement": halves.coef_agreement,
                    "selection_agreement": halves.selection_agreement,
                }
            )
            if not repeat:
                br.plots.stability(halves, top=10, ax=ax).set_title(f"{name}, {truth}")
    scores = pd.DataFrame(scores).set_index("model")
    print(f"With {truth}: means over {repeats} data sets, where the best R^2 is {best_r2}")
    print(scores.groupby("model", sort=False).mean().round(3).to_string(na_rep="-"))
    for column, quality in {"true_r2": "accurate", "coef_agreement": "stable"}.items():
        lead = pd.Series(scores[column]["ridge"].values - scores[column]["lasso"].values)
        winner = "Ridge" if lead.mean() > 0 else "The lasso"
        winner = winner if abs(lead.mean()) > 2 * lead.sem() else "Neither"
        print(f"{winner} is more {quality}: the gap is {abs(lead.mean()):.3f} +- {lead.sem():.3f}.")
    print()
print("Agreement is between fits to disjoint halves of the rows: 1 is identical, and 0 is chance.")
figure.suptitle("The largest weights, refitted on random halves of one data set")
figure.savefig(figures / "06_stability.png")
