"""A logistic regression by statsmodels, as JSON: statsmodels_logit.py (bank | records) FILE."""

import json
import sys

import pandas
from statsmodels.discrete.discrete_model import Logit

kind, path = sys.argv[1:]
table = pandas.read_csv(path, sep=";" if kind == "bank" else ",")
outcomes = table.pop("y")
if kind == "bank":
    outcomes = outcomes == "yes"
    columns = {
        "talk": table["duration"] / 300,
        "mortgage": table["housing"] == "yes",
        "debt": table["loan"] == "yes",
        "repeat": table["poutcome"] == "success",
        "unreached": table["contact"] == "unknown",
    }
    table = pandas.DataFrame(columns).astype(float)
table.insert(0, "base", 1.0)
found = Logit(outcomes, table).fit(disp=False)
print(json.dumps({name: {"value": found.params[name], "stderr": found.bse[name]} for name in table}))
