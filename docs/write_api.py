"""Write docs/api.md from the numpydoc docstrings: `python docs/write_api.py`."""

import inspect
import re
from pathlib import Path

import bayesreg as br
from bayesreg.estimators.base import Estimator
from bayesreg.estimators.short_list import ShortList
from bayesreg.inference.loo.result import LooResult

PAGE = Path(__file__).with_name("api.md")
SHARED = {
    "Methods of every model": (
        Estimator,
        [
            "predict",
            "predict_proba",
            "decision_function",
            "score",
            "save",
            "features_",
            "feature_importances_",
        ],
    ),
    "Methods of `Ridge` and `Lasso`": (br.Ridge, ["fit", "cv_curve_"]),
    "Methods of Bayesian models": (
        br.BayesianLasso,
        [
            "fit",
            "summary",
            "scales",
            "contrast",
            "predict",
            "predict_interval",
            "predict_draws",
            "log_predictive_density",
            "map",
            "loo",
            "select",
            "sample",
            "to_pymc",
            "coef_sd_",
            "diagnostics_",
        ],
    ),
}


def markdown(docstring):
    summary, *sections = re.split(r"\n+(\w[\w ]*)\n-{3,}\n", docstring)
    parts = [summary]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title not in ("Parameters", "Attributes", "Returns", "Raises"):
            parts.append(f"```\n{body}\n```" if ">>>" in body else body)
            continue
        items = []
        for entry in re.split(r"\n(?=\S)", body):
            head, _, text = entry.partition("\n")
            name, _, kind = head.partition(" : ")
            kind, text = f" ({kind})" if kind else "", " ".join(text.split())
            items.append(f"- `{name}`{kind}{': ' if text else ''}{text}")
        parts.append(f"*{title}*\n\n" + "\n".join(items))
    return "\n\n".join(parts).replace("``", "`").replace("``", "```")


def entry(name, target, with_signature=True):
    call = ""
    is_error = inspect.isclass(target) and issubclass(target, Exception)
    if callable(target) and with_signature and not is_error:
        signature = inspect.signature(target)
        plain = [
            parameter.replace(annotation=parameter.empty)
            for parameter in signature.parameters.values()
            if parameter.name != "self" and not parameter.name.startswith("_")
        ]
        call = f"`{name}{inspect.Signature(plain)}`\n\n"
    return f"### {name}\n\n{call}{markdown(inspect.getdoc(target))}\n"


def page():
    public = {name: getattr(br, name) for name in br.__all__ if name != "families"}
    models = {n: t for n, t in public.items() if inspect.isclass(t) and issubclass(t, Estimator)}
    results = {
        "LooResult": LooResult,
        "ShortList": ShortList,
        "Evaluation": public.pop("Evaluation"),
    }
    sections = {"Models": [entry(*item) for item in models.items()]}
    for title, (owner, names) in SHARED.items():
        sections[title] = [entry(name, getattr(owner, name)) for name in names]
    sections["Functions and splitters"] = [
        entry(n, t) for n, t in public.items() if n not in models
    ]
    sections["Results"] = [entry(*item, with_signature=False) for item in results.items()]
    for title, module in {"families": br.families, "plots": br.plots, "steps": br.steps}.items():
        members = [entry(f"{title}.{name}", getattr(module, name)) for name in module.__all__]
        sections[title.capitalize()] = members
    body = [f"## {title}\n\n" + "\n".join(entries) for title, entries in sections.items()]
    head = "# API reference\n\nWritten from the docstrings by `python docs/write_api.py`.\n"
    return "\n".join([head, *body])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
