"""The Lagrangian index policy, against the naive interpreter and against queues that are simulated one by one."""

import numpy as np
import pytest
from bandits import Joint, bandit
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.output.tables import cells
from pdecm.runtime.limid.queues.bandit import simulation

METHOD = "Lagrangian index policy"
FLEET = """
param n = 100
logvar K in 1..n
logvar T in 1..4
data Loss(K): number = if K <= n / 4 then 30 else 12
prv Down(K, T): bool
prv Alarm(K, T): bool
action Repair(K, T): bool given Down(K, T) by priority over T
prob Down(K, 1) = 0.4
prob Down(K, T + 1) = if Down(K, T) then 1 - 0.8 * Repair(K, T) else 0.3
prob Alarm(K, T) = if Down(K, T) then 0.8 else 0.2
utility outage = -Loss(K) * Down(K, T)
utility labour = -2 * Repair(K, T)
restrict Repair(K, T) = true at most floor(n / 5) per T
solve meu
"""
BY_ALARM = FLEET.replace("given Down", "given Alarm")
ONCE_EACH = FLEET + "restrict Repair(K, T) = true at most 1 per K\n"


@pytest.fixture(autouse=True)
def _always_simulate(monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_LISTED_GROUNDINGS", 0)


def best(text, **params):
    return pdecm.load(text, params).run(method=METHOD).results[0]


@pytest.mark.parametrize("seed", range(quick_or_long(18, 36)))
def test_the_bound_is_true_and_the_scores_are_worth_what_is_claimed(seed):
    joint = Joint(bandit(seed))
    found = best(bandit(seed))
    assert found.bound >= joint.best() - 1e-9
    assert found.expected_utility == pytest.approx(joint.value(found.tables()), abs=4 * (found.stderr or 0) + 1e-9)


def one_by_one(found, n, sees_alarm, most_each):
    """The mean and standard error of the scores on FLEET."""
    scores = np.full((4, n, 2), np.nan)
    for k, t, seen, _, score in zip(*map(cells, found.tables()["Repair"].values()), strict=True):
        scores[t - 1, k - 1, int(seen == "true")] = score
    random = np.random.default_rng(0)
    shape = 2000, n
    down = random.random(shape) < 0.4
    repairs = np.zeros(shape)
    total = np.zeros(len(down))
    for own in scores:
        seen = random.random(shape) < np.where(down, 0.8, 0.2) if sees_alarm else down
        score = np.where(repairs < most_each, own[np.arange(n), seen.astype(int)], np.nan)
        served = (np.argsort(np.argsort(-score, kind="stable")) < n // 5) & ~np.isnan(score)
        total -= down @ np.where(np.arange(n) < n / 4, 30, 12) + 2 * served.sum(axis=1)
        repairs += served
        down = random.random(shape) < np.where(down, 1 - 0.8 * served, 0.3)
    return total.mean(), total.std() / np.sqrt(len(total))


@pytest.mark.parametrize(
    ("text", "sees_alarm", "most_each"), [(FLEET, False, 4), (BY_ALARM, True, 4), (ONCE_EACH, False, 1)]
)
def test_counts_of_alike_machines_are_served_in_the_order_of_their_domain(monkeypatch, text, sees_alarm, most_each):
    monkeypatch.setattr(simulation, "_MOST_SINGLES", 0)
    monkeypatch.setattr(simulation, "_BAND_CELLS", 0)
    found = best(text, n=400)
    value, stderr = one_by_one(found, 400, sees_alarm, most_each)
    assert found.expected_utility == pytest.approx(value, abs=4 * np.hypot(stderr, found.stderr))


def test_a_billion_in_two_groups_come_to_their_bound():
    found = best(FLEET, n=10**9)
    assert found.expected_utility == pytest.approx(found.bound, rel=1e-4)
    assert found.bound == pytest.approx(10**6 * best(FLEET, n=1000).bound, rel=1e-6)


def test_a_sample_of_distinct_machines_gives_prices_for_all():
    text = FLEET.replace("if K <= n / 4 then 30 else 12", "5 + K * 37 % 4001 / 100")
    found = best(text, n=4000)
    assert found.expected_utility == pytest.approx(found.bound, rel=2e-3)


def test_with_crews_to_spare_the_scores_are_proved_best():
    found = best(FLEET.replace("floor(n / 5)", "n"), n=10**6)
    assert (found.status, found.stderr) == ("optimal", None)


def test_a_single_stage_is_bounded_by_what_is_seen():
    found = best(
        """
        logvar P in 1..1000000
        prv Ill(P): bool
        prv Positive(P): bool
        action Treat(P): bool given Positive(P) by priority
        prob Ill(P) = 0.1
        prob Positive(P) = if Ill(P) then 0.9 else 0.1
        utility cure = (10 * Ill(P) - 1) * Treat(P)
        restrict Treat(P) = true at most 100000
        solve meu
        """
    )
    assert (found.expected_utility, found.bound) == pytest.approx((400_000, 400_000), rel=1e-4)


def test_prices_follow_a_shared_cause_that_is_seen():
    found = best(
        """
        logvar K in 1..1000000
        prv Storm: bool
        prv Down(K): bool
        action Repair(K): bool given Down(K), Storm by priority
        prob Storm = 0.5
        prob Down(K) = if Storm then 0.35 else 0.05
        utility mended = (3 * Down(K) - 1) * Repair(K)
        restrict Repair(K) = true at most 200000
        solve meu
        """
    )
    assert (found.expected_utility, found.bound) == pytest.approx((250_000, 250_000), rel=1e-3)


def test_it_pays_for_a_test_that_shows_whom_to_treat():
    found = best(
        """
        logvar K in 1..100
        logvar T in 1..2
        prv Ill(K): bool
        prv Found(K): bool
        action Test(K, T): bool by priority over T where T == 1
        action Treat(K, T): bool given Found(K) by priority over T where T == 2
        prob Ill(K) = 0.2
        prob Found(K) = Ill(K) * Test(K, 1)
        utility tests = -Test(K, T)
        utility cures = (30 * Ill(K) - 10) * Treat(K, T)
        restrict Test(K, T) = true at most 50
        solve meu
        """
    )
    assert found.expected_utility == pytest.approx(50 * (0.2 * 20 - 1), abs=4 * found.stderr)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("utility pair = -Down(K, T) * Down(K + 1, T)", "ties individuals together"),
        ("utility crowd = -max(count(Down(K, T) for K), 2)", "aggregate"),
    ],
)
def test_it_declines_individuals_who_bear_on_each_other(line, reason):
    with pytest.raises(pdecm.PdecmError, match=reason):
        best(FLEET + line, n=20)


def test_an_uncertain_param_is_averaged_over_and_not_plugged_in():
    text = """
        param p ~ uniform(0, 1)
        logvar K in 1..2
        prv Down(K): bool
        action Repair(K): bool given Down(K) by priority
        prob Down(K) = p
        utility mended = (4 * Down(K) - 1) * Repair(K)
        restrict Repair(K) = true at most 1
        solve meu
        query utility
        """
    found, risk = pdecm.load(text).run().results
    assert risk.json()["answers"][0]["mean"] == pytest.approx(2, abs=0.05)
    assert found.expected_utility == pytest.approx(3 * (1 - 1 / 3), abs=4 * found.stderr)
    assert found.stderr < 0.05
