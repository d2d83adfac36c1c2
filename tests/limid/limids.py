"""Models with `given`, and the names of their solvers."""

import pdecm

HERD = """
param n = 3
param doses = 2
logvar A in 1..n
prv Alarm: bool
prv Ill(A): bool
prv Positive(A): bool
action Treat(A): bool given Positive(A)
prob Alarm = 0.2
prob Ill(A) = if Alarm then 0.5 else 0.05
prob Positive(A) = if Ill(A) then 0.9 else 0.1
utility outcome(Ill(A), Treat(A)) { true, false: -100; true, true: -30; false, true: -15; false, false: 0 }
resource Dose = doses
restrict Treat(A) = true uses 1 of Dose
solve meu
"""
PIGS = """
param months = 4
logvar T in 1..months
prv Ill(T): bool
prv Positive(T): bool where T < months
action Treat(T): bool given Positive(T) where T < months
prob Ill(1) = 0.1
prob Positive(T) = if Ill(T) then 0.8 else 0.1
prob Ill(T + 1) | Ill(T), Treat(T) { true, true: 0.5; true, false: 0.9; false, true: 0.1; false, false: 0.2 }
utility drug = -100 * Treat(T)
utility sale = if Ill(months) then 300 else 1000
solve meu
"""
FLEET = """
param trucks = 40
param slots = 15
param months = 12

logvar K in 1..trucks
logvar M in 1..months

prv Worn(K, M): bool
prv Light(K, M): bool where M < months
action Service(K, M): bool given Light(K, M - 1) where M > 1

prob Worn(K, 1) = 0.2
prob Worn(K, M + 1) | Worn(K, M), Service(K, M + 1) {
  _,     true:  0.02
  true,  false: 1
  false, false: 0.1
}
prob Light(K, M) = if Worn(K, M) then 0.85 else 0.1

utility breakdowns = -400 * Worn(K, M)
utility servicing = -300 * Service(K, M)

resource Workshop(M) = slots
restrict Service(K, M) = true uses 1 of Workshop(M)

solve meu
"""


INDUCTION = "backward induction"
ENUMERATION = "policy enumeration"
UPDATING = "single policy updating"
COLUMNS = "column generation"


def best(text, method=None, **params):
    return pdecm.load(text, params).run(method=method).results[0]
