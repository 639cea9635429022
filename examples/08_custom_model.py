"""Our step method in a hand-written PyMC model: group effects beside 200 horseshoe coefficients.

Data: simulated.
"""

import time
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import bayesreg as br

figures = Path("figures")
figures.mkdir(exist_ok=True)
rng = np.random.default_rng(0)
n, p, groups = 100, 200, 10
group = rng.integers(groups, size=n)
# The columns share a factor and differ by group, so the group effects correlate with X @ beta.
X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((groups, p))[group]
X += 0.4 * rng.standard_normal((n, 1))
true_beta = np.r_[rng.normal(0, 0.7, 10), np.zeros(p - 10)]
y = 2 + 1.5 * rng.standard_normal(groups)[group] + X @ true_beta + rng.standard_normal(n)


def build_model(*, centred):
    with pm.Model(coords={"feature": range(p), "group": range(groups)}) as model:
        scale = pm.HalfCauchy("tau", 0.01) * pm.HalfCauchy("local", 1, dims="feature")
        if centred:
            beta = pm.Normal("beta", 0, scale, dims="feature")
        else:  # the usual way to write a horseshoe for NUTS
            beta = pm.Deterministic("beta", scale * pm.Normal("z", dims="feature"), dims="feature")
        effects = pm.Normal("effects", 0, pm.HalfNormal("group_sd", 2), dims="group")
        mean = pm.Normal("intercept", 0, 5) + effects[group] + X @ beta
        pm.Normal("y", mean, pm.LogNormal("sigma", 0, 0.5), observed=y)
    return model


names = ["beta", "tau", "sigma", "intercept", "effects", "group_sd"]
options = {
    "draws": 200,
    "tune": 200,
    "var_names": names,
    "chains": 2,
    "cores": 1,
    "nuts_sampler": "pymc",
    "random_seed": 0,
    "quiet": True,
    "compute_convergence_checks": False,
}
start = time.perf_counter()
with build_model(centred=True) as model:
    # The coefficients come first, and bring their local scales. NUTS gets whatever is not listed.
    step = br.steps.ShrinkageStep([model[name] for name in names])
    ours = pm.sample(step=step, **options)
middle = time.perf_counter()
with build_model(centred=False):
    nuts = pm.sample(**options)
end = time.perf_counter()

runs = {"ShrinkageStep": (ours, middle - start), "NUTS alone": (nuts, end - middle)}
speed = {}
for name, (idata, total) in runs.items():
    seconds = idata["posterior"].attrs["sampling_time"]
    ess = pd.Series({key: float(value.min()) for key, value in az.ess(idata).data_vars.items()})
    r_hat = max(float(value.max()) for value in az.rhat(idata).data_vars.values())
    diverging = int(np.sum(idata["sample_stats"].get("diverging", 0)))
    speed[name] = ess / seconds
    print(
        f"{name}: {speed[name].min():.1f} ESS/s. The smallest ESS is {ess.min():.0f} "
        f"({ess.idxmin()}) in {seconds:.1f} s, after {total - seconds:.1f} s of set-up. "
        f"The largest R-hat is {r_hat:.3f}, and {diverging} draws diverged."
    )
table = pd.DataFrame(speed)
print("\nEffective draws a second, of each variable's slowest entry")
print(table.round(1))
gain = table["ShrinkageStep"].min() / table["NUTS alone"].min()
print(f"On the slowest parameter, the step has {gain:.1f} times the ESS/s of NUTS alone.")

draws = {name: idata["posterior"]["beta"] for name, (idata, _) in runs.items()}
means = {name: values.mean(["chain", "draw"]) for name, values in draws.items()}
error = np.hypot(*(az.mcse(idata, var_names="beta")["beta"] for idata in (ours, nuts)))
gaps = (means["ShrinkageStep"] - means["NUTS alone"]) / error
print(
    "The two samplers' means of beta differ by a root mean square of "
    f"{np.sqrt((gaps**2).mean()):.2f} Monte Carlo errors; chance alone gives about 1."
)

figure, (left, centre, right) = plt.subplots(1, 3, figsize=(14, 4.5), layout="constrained")
table.plot.barh(ax=left, title="Speed")
left.set_xlabel("effective draws a second")
left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)
for name, (idata, _) in runs.items():
    centre.plot(idata["posterior"]["sigma"][0], linewidth=0.7, alpha=0.8, label=name)
centre.set(title="The first chain", xlabel="draw", ylabel="sigma")
right.axline((0, 0), slope=1, color="0.7", zorder=0)
right.scatter(means["NUTS alone"], means["ShrinkageStep"], s=12, color="0.2")
right.set(title="Posterior means of beta", xlabel="NUTS alone", ylabel="ShrinkageStep")
figure.savefig(figures / "08_custom_model.png")
