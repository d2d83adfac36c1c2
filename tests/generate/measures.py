"""`expected` and `cvar`, in queries, utilities and `require`s."""

from generate import expressions as e

LEVELS = ("0.5", "0.9", "0.3", "0.99", "0")


def measure(draft, pool, scope, functions=("expected", "cvar")):
    """As a term. Its logvars are those of the scope that it leaves free."""
    parts = e.terms(draft, pool, scope, draft.pick(1, 2, 2))
    if not parts:
        return e.Term("expected(1)", None, (), False, False, False)
    body = draft.pick(" + ", " * ", " - 2.5 * ").join(e.number(draft, part) for part in parts)
    text = f"expected({body})" if draft.pick(*functions) == "expected" else f"cvar({body}, {draft.pick(*LEVELS)})"
    return e.Term(text, None, e.free(parts), False, False, False)


def total(draft, term, functions=("sum",)):
    """Over all its logvars, or else over none."""
    if not term.logvars or draft.chance(35):
        return term
    return term._replace(text=f"{draft.pick(*functions)}({term.text} for {', '.join(term.logvars)})", logvars=())


def add_queries(draft, *counts):
    pool = draft.prvs + draft.actions
    for _ in draft.repeat(*counts):
        scope = draft.pick("", "X", *draft.style.scopes)
        first, second = (total(draft, measure(draft, pool, scope)) for _ in range(2))
        form = draft.pick("{0}", "{0}", "{0} - {1} ^ 2", "max({0}, 0.3 * {1})", "{0} > 0.3712")
        logvars = e.free([first, second] if "{1}" in form else [first])
        draft.write(f"query {form.format(first.text, second.text)}", draft.condition(logvars))
    if any(line.startswith("utility") for line in draft.lines):
        draft.write(draft.pick("query cvar(-utility, 0.8)", "query utility", "query expected(utility)"))


def add_to_plans(draft, functions=("expected",)):
    """Limits and utilities, most of them linear in the measures."""
    pool = draft.actions * 2 + draft.prvs
    for _ in draft.repeat(1, 1, 2):
        scope = draft.pick("X", "X", "", *draft.style.scopes)
        first, second = (total(draft, measure(draft, pool, scope, functions)) for _ in range(2))
        limit = draft.pick("1.0137", "0.5231", "2.3173", "0.2113")
        form = draft.pick(
            "require {0} <= {2}",
            "require {0} <= {2}",
            "require {0} > 0.3 * {2}",
            "require {0} - 0.5 * {1} <= {2}",
            "require {0} * {1} <= {2}",
            "require {0} / (0.1 + {1} ^ 2) <= {2}",
            "utility {3} = -1.5 * {0}",
            "utility {3} = -{0} ^ 2",
        )
        logvars = e.free([first, second] if "{1}" in form else [first])
        draft.write(form.format(first.text, second.text, limit, draft.name("u")), draft.condition(logvars, 20))
