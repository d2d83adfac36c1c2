"""Make some of a model's numbers uncertain."""

import re

_CHANCE = r"(?:(?<=then )|(?<=else )|(?<=: )|(?<=[^=<>!]= ))0\.\d+(?=;| }| else| where|$)"
_LIST = r"\[(0\.\d+), (0\.\d+)(?=[,\]])"
_AMOUNT = r"(?:(?<=: )|(?<=[^=<>!]= ))-?[1-9][\d.]*(?=;| }| \*)"


def with_priors(text, random):
    """Tasks whose answer would be continuous are left out, and so is a parfactor that an action may bear on."""
    share = random.choice([0.2, 0.5, 0.9])
    gain = random.choice(["rate", "rate", "worth"])

    def changed(pattern, new, line):
        return re.sub(pattern, lambda found: new(found) if random.random() < share else found[0], line)

    def chance(found):
        return random.choice(["rate", f"{found[0]} * rate", f"{found[0]} * (1 - rate * rate)"])

    lines = [f"param rate ~ {random.choice(['beta(2, 5)', 'beta(1, 1)', 'beta(0.5, 3)', 'uniform(0.2, 0.9)'])}"]
    if gain == "worth":
        lines.append(f"param worth ~ {random.choice(['normal(1, 2)', 'gamma(3, 2)'])}")
    for line in text.splitlines():
        if line.startswith("prob"):
            line = changed(_CHANCE, chance, line)
            line = changed(_LIST, lambda found: f"[{found[1]} * rate, {found[2]} + {found[1]} * (1 - rate)", line)
        elif line.startswith("parfactor"):
            line = changed(_AMOUNT, lambda found: f"({found[0]} + rate)", line) if "exp(" not in line else line
        elif line.startswith("utility") and not re.search("expected|cvar", line):
            line = changed(_AMOUNT, lambda found: f"({found[0]} * {gain})", line)
        if not (line.startswith("scenario") or re.search(r"^query.*\butility\b|800", line)):
            lines.append(line)
    return "\n".join(lines) + "\n"


def without_parfactors(family, random):
    """The first model of the family that has none."""
    return next(text for text in iter(lambda: family(random), None) if "parfactor" not in text)
