"""The posterior of a model of the bank's calls by NumPyro's NUTS, as JSON: numpyro_bank.py MODEL FILE."""

import csv
import json
import sys

import jax
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

CHAINS = 4
LENGTH = 1000
NAMES = "base", "talk", "mortgage", "debt", "repeat", "unreached"


def logistic(columns):
    features = np.column_stack(
        [
            np.ones(len(columns["y"])),
            columns["duration"].astype(float) / 300,
            columns["housing"] == "yes",
            columns["loan"] == "yes",
            columns["poutcome"] == "success",
            columns["contact"] == "unknown",
        ]
    )
    weights = numpyro.sample("weights", distributions.Normal(0, 2.5).expand([len(NAMES)]))
    for place, name in enumerate(NAMES):
        numpyro.deterministic(name, weights[place])
    numpyro.sample("bought", distributions.Bernoulli(logits=features @ weights), obs=columns["y"] == "yes")


def jobs(columns):
    kinds, job = np.unique(columns["job"], return_inverse=True)
    base = numpyro.sample("base", distributions.Normal(-2, 1))
    spread = numpyro.sample("spread", distributions.LogNormal(-1, 0.5))
    effects = numpyro.sample("effects", distributions.Normal(0, spread).expand([len(kinds)]))
    numpyro.sample("bought", distributions.Bernoulli(logits=base + effects[job]), obs=columns["y"] == "yes")


def main(name, path):
    numpyro.set_host_device_count(CHAINS)
    with open(path, newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=";")
    columns = dict(zip(header, np.array(rows).T, strict=True))
    model = {"bank_logistic": logistic, "bank_jobs": jobs}[name]
    chains = MCMC(
        NUTS(lambda: model(columns)), num_warmup=LENGTH, num_samples=LENGTH, num_chains=CHAINS, progress_bar=False
    )
    chains.run(jax.random.key(0))
    draws = {key: np.asarray(values) for key, values in chains.get_samples(group_by_chain=True).items()}
    effective = min(float(np.min(effective_sample_size(values))) for values in draws.values())
    moments = {key: [float(each.mean()), float(each.std())] for key, each in draws.items() if each.ndim == 2}
    print(json.dumps({"effective": effective, "moments": moments}))


if __name__ == "__main__":
    main(*sys.argv[1:])
