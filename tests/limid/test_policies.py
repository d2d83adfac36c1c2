"""Actions with `given`: each method against the naive interpreter, known answers at size, and what is shown."""

import csv
import itertools
import random
from contextlib import suppress

import naive
import numpy as np
import pytest
from generate import FAMILIES
from generate.tables import restricted_tables
from limids import COLUMNS, ENUMERATION, FLEET, HERD, INDUCTION, PIGS, UPDATING, best
from properties.agreement import assert_agrees
from properties.plans import assert_search_is_honest
from support import EXAMPLES, quick_or_long

import pdecm
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.limid.beliefs import Beliefs
from pdecm.runtime.limid.diagram import Limid
from pdecm.runtime.limid.table_pricing import generate_tables
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import Bound


def generated(name, rounds):
    families = [restricted_tables, restricted_tables, FAMILIES["stages"]]
    for number, family in enumerate(families * rounds):
        yield family(random.Random(f"{name}{number}"))


def test_the_chosen_method_agrees_with_the_naive_interpreter():
    checked = 0
    for text in generated("any", 12):
        with suppress(naive.TooLarge):
            assert_agrees(text)
            checked += 1
    assert checked > 20


@pytest.mark.parametrize("method", ["doing nothing", INDUCTION, ENUMERATION, COLUMNS, UPDATING, "linearisation"])
def test_each_method_agrees_with_the_naive_interpreter(method):
    checked = 0
    for text in generated(method, quick_or_long(8, 12)):
        with suppress(naive.TooLarge):
            assert_search_is_honest(text, method=method)
            checked += 1
    assert checked > 10


@pytest.mark.parametrize("method", [INDUCTION, ENUMERATION])
@pytest.mark.parametrize("text", [HERD, PIGS], ids=["herd", "pigs"])
def test_an_exact_method_proves_what_the_naive_interpreter_finds(method, text):
    result = best(text, method)
    assert (result.method, result.status) == (method, "optimal")
    assert result.expected_utility == pytest.approx(naive.Worlds(naive.Model(text)).best[0].expected_utility())


def single_decisions(random):
    """Two or three, each of which sees some of what came before, and an effect on 3 alike individuals."""

    def chance():
        return random.choice([0.1, 0.25, 0.4, 0.7, 0.9])

    lines = ["logvar X in 1..3", "prv Good: bool", f"prob Good = {chance()}"]
    known = []
    for stage in range(random.choice([2, 3])):
        seen = known[-2:] if random.random() < 0.7 else random.sample(known, min(1, len(known)))
        lines += [
            f"action A{stage}: bool" + (f" given {', '.join(seen)}" if seen else ""),
            f"prv S{stage}: bool",
            f"prob S{stage} = if A{stage} then (if Good then {chance()} else {chance()}) else 0.5",
            f"utility u{stage} = A{stage} * ({random.randint(-3, 1)} + {random.randint(0, 4)} * Good)",
        ]
        known += [f"A{stage}", f"S{stage}"]
    lines += ["prv Buys(X): bool", f"prob Buys(X) = if Good then {chance()} else {chance()}"]
    return "\n".join([*lines, f"utility sales = A{stage} * (4 * Buys(X) - 2)", "solve meu"])


def test_lifted_induction_proves_what_the_naive_interpreter_finds():
    proved = 0
    for number in range(20):
        text = single_decisions(random.Random(number))
        with suppress(LimitError):  # an action forgets what an earlier one saw
            result = best(text, "lifted backward induction")
            assert result.status == "optimal"
            assert result.expected_utility == pytest.approx(naive.Worlds(naive.Model(text)).best[0].expected_utility())
            proved += 1
    assert proved >= 10


def test_a_signal_that_single_actions_share_agrees_with_the_naive_interpreter():
    text = "prv Alarm: bool\nprob Alarm = 0.3\nresource Crew = 2\n"
    for number in range(5):
        text += f"action A{number}: bool given Alarm\nrestrict A{number} = true uses 1 of Crew\n"
        text += f"utility u{number} = A{number} * (if Alarm then {number + 1} else {3 - number})\n"
    assert_agrees(text + "solve meu")


def test_a_wide_hidden_state_is_weighed_term_by_term():
    causes = [f"C{number}" for number in range(11)]
    text = "".join(f"prv {cause}: bool\n" for cause in causes)
    text += "".join(f"parfactor tie{one} = 1 + ({one} == {other})\n" for one, other in itertools.pairwise(causes))
    text += "prv Sign: bool\nprob Sign = if C5 then 0.99 else 0.01\naction Act: bool given Sign\n"
    text += "".join(f"utility u{cause} = Act * (2 * {cause} - 1)\n" for cause in causes) + "solve meu"
    induced = best(text, INDUCTION)
    assert induced.expected_utility == pytest.approx(best(text, ENUMERATION).expected_utility)
    assert induced.expected_utility == pytest.approx(0.49 * (1 + 2 * sum(3.0**-step for step in range(1, 6))))


def test_forgetful_stages_are_proved_where_single_updates_stall():
    positive, next_ill = np.array([0.1, 0.8]), np.array([[0.2, 0.1], [0.9, 0.5]])
    worth = np.array([[1000.0, 300.0]])
    for _ in range(9):
        steps = []
        for table in itertools.product([0, 1], repeat=2):
            treated = (1 - positive) * table[0] + positive * table[1]
            ill = next_ill[:, 0] * (1 - treated) + next_ill[:, 1] * treated
            steps.append(worth[:, :1] * (1 - ill) + worth[:, 1:] * ill - 100 * treated)
        worth = np.vstack(steps)
    result = best(PIGS, months=10)
    assert (result.status, result.expected_utility) == ("optimal", pytest.approx((worth @ [0.9, 0.1]).max()))
    assert best(PIGS, months=150).status == "optimal"


def test_a_table_too_large_to_list_is_found_row_by_row():
    signs = [f"S{number}" for number in range(10)]
    text = "prv Ill: bool\nprob Ill = 0.3\n"
    text += "".join(f"prv {sign}: bool\nprob {sign} = if Ill then 0.7 else 0.4\n" for sign in signs)
    text += f"action Treat: bool given {', '.join(signs)}\nutility u = Treat * (if Ill then 5 else -2)\nsolve meu"
    shown = np.array([sum(row) for row in itertools.product([0, 1], repeat=10)])
    gains = 5 * 0.3 * 0.7**shown * 0.3 ** (10 - shown) - 2 * 0.7 * 0.4**shown * 0.6 ** (10 - shown)
    result = best(text)
    assert (result.status, result.expected_utility) == ("optimal", pytest.approx(gains.clip(min=0).sum()))
    assert "--out DIR writes every table of Treat" in result.text()


def test_a_wide_network_upstream_is_left_to_the_engine():
    text = """
    logvar R in 1..30
    logvar C in 1..3
    prv Wet(R, C): bool
    prob Wet(R, C) = 0.2 + 0.3 * (if R > 1 then Wet(R - 1, C) else 0) + 0.3 * (if C > 1 then Wet(R, C - 1) else 0)
    """
    seen = [f"Wet({row}, 2)" for row in range(24, 31)]
    text += f"action Drain: bool given {', '.join(seen)}\nutility u = Drain * (2 * Wet(R, 3) - 0.9)\n"
    result = best(text + "solve meu")
    assert result.status == "optimal"
    assert result.expected_utility > best(text + "fix Drain = true\nsolve meu").expected_utility + 0.1


def test_groups_share_the_doses_when_a_signal_keeps_them_apart():
    text = HERD.replace("given Positive(A)", "given Alarm, Positive(A)")
    result = best(text, n=10**6, doses=300_000)
    under_alarm, otherwise = 0.2 * (0.45 * 70 - 0.05 * 15), 0.8 * (0.045 * 70 - 0.095 * 15)
    assert result.status == "optimal"
    assert result.expected_utility == pytest.approx(-14e6 + 300_000 * (under_alarm + otherwise))
    assert result.resources[0]["used"] == 300_000
    assert result.resources[0]["one_more_adds"] == pytest.approx(under_alarm + otherwise)


def test_prices_find_and_bound_the_plan_that_listing_proves():
    proved = best(FLEET, months=7, trucks=9, slots=3)
    bookings = Limid(pdecm.load(FLEET, {"months": 7, "trucks": 9, "slots": 3}).lowering, Budget(Options())).bookings
    found = list(generate_tables(bookings, Budget(Options()), breadth=4))
    value = max(each.value for each in found if not isinstance(each, Bound))
    bound = min(each.value for each in found if isinstance(each, Bound))
    assert proved.status == "optimal"
    assert value == pytest.approx(proved.expected_utility, rel=1e-3)
    assert proved.expected_utility - 1e-6 <= bound < 0.99 * proved.expected_utility


def test_a_small_fleet_agrees_with_the_naive_interpreter():
    assert_agrees(FLEET.replace("= 40", "= 2").replace("= 15", "= 1").replace("= 12", "= 3") + "query utility")


def test_a_coupled_population_gets_a_plan_and_a_bound():
    text = HERD.replace("solve meu", "utility queue = -max(0, count(Treat(A) for A) - 20)\nsolve meu")
    model = pdecm.load(text, {"n": 300, "doses": 100})
    (result,) = model.run().results
    assert result.bound >= result.expected_utility > -14 * 300 + 100 * 6
    assert result.resources[0]["used"] <= 100


def test_a_conflict_names_its_statements():
    with pytest.raises(InfeasibleError, match=r"`restrict` of Treat on line 14 and the `require` on line 15"):
        best(HERD.replace("solve meu", "require Positive(A) => Treat(A)\nsolve meu"))


def test_an_action_with_no_groundings_needs_no_tables():
    text = "logvar X in 1..0\nprv P: 0..29\nparfactor g = 1 + P\naction A(X): bool given P\n"
    assert_agrees(text + "restrict A(X) = true at least 1\nsolve meu")


def test_distinct_individuals_are_solved_together():
    text = FLEET.replace("-400 *", "-(300 + K) *").replace(
        "solve meu", "restrict Service(K, M) = true at most 2 per K\nsolve meu"
    )
    induced = best(text, INDUCTION, months=5, trucks=30, slots=12)
    listed = best(text, ENUMERATION, months=5, trucks=30, slots=12)
    priced = best(text, COLUMNS, months=5, trucks=30, slots=12)
    assert induced.expected_utility == pytest.approx(listed.expected_utility) == pytest.approx(priced.bound, rel=1e-4)


@pytest.mark.parametrize("limit", ["at most 1", "at least 1", "at most 0"])
def test_a_limit_for_each_alike_individual_agrees_with_the_naive_interpreter(limit):
    text = FLEET.replace("= 40", "= 2").replace("= 15", "= 2").replace("= 12", "= 3")
    assert_agrees(text.replace("solve meu", f"restrict Service(K, M) = true {limit} per K\nsolve meu"))


def test_a_limit_for_each_alike_individual_stays_lifted():
    text = FLEET.replace("solve meu", "restrict Service(K, M) = true at most 3 per K\nsolve meu")
    few, many = best(text, trucks=4, slots=4), best(text, trucks=4 * 10**8, slots=4 * 10**8)
    assert (many.status, many.expected_utility) == ("optimal", pytest.approx(10**8 * few.expected_utility))
    assert sum(resource["used"] for resource in few.resources) == 12


def test_rules_leave_out_what_cannot_occur(cli, tmp_path):
    model = EXAMPLES / "oil_wildcatter.pdecm"
    text = cli("run", model, "--out", tmp_path, "--html", tmp_path / "report.html").out
    for shown in text, (tmp_path / "report.html").read_text():
        assert "echo pattern: closed or open" in shown
        assert "unknown" not in shown
    with open(tmp_path / "Drill.csv", encoding="utf-8-sig") as file:
        assert list(map(",".join, csv.reader(file))) == [
            "Test,Echo,Drill",
            "true,closed,true",
            "true,open,true",
            "true,diffuse,false",
        ]
    (policy,) = cli("run", model, "--json").json["results"][0]["policies"]
    assert policy["rules"][0] == {
        "when": {"Test": "true", "Echo": "closed"},
        "value": "true",
        "probability": pytest.approx(0.24),
    }


def test_who_follows_which_rule_is_said():
    lines = [" ".join(line.split()) for line in best(HERD, n=1000, doses=300).text().splitlines()]
    assert {"A Positive(A) = false false", "B always false", "A 300 A in 1..300", "B 700 A in 301..1000"} <= set(lines)
    assert "A 9 T in 1..9" in " ".join(best(PIGS, months=12).text().split())
    assert "rule for M = 2 3 4 K = 1" in " ".join(best(FLEET, months=4, trucks=2, slots=1).text().split())


def test_answers_under_the_tables_name_groups_in_the_models_words():
    answers = pdecm.load(HERD + "query Treat(A)").run().results[1].json()["answers"]
    assert [(answer["group"], answer["distribution"].get("true", 0)) for answer in answers] == [
        ("A in 1..2", pytest.approx(0.14 * 0.9 + 0.86 * 0.1)),
        ("A = 3", 0),
    ]


def test_why_lists_the_rules_that_change():
    contrast = pdecm.load(HERD).why("Treat(1) = false").json()
    assert contrast["loses"] == 0
    heeding = "false if Positive(A) = false; true if Positive(A) = true"
    assert [(change["group"], change["before"], change["after"]) for change in contrast["table_changes"]] == [
        ("A = 1", heeding, "always false"),
        ("A = 3", "always false", heeding),
    ]
    assert pdecm.load(PIGS).why("Treat(3) = false").loses > 0


def test_a_table_past_the_limit_is_refused():
    text = "".join(f"prv {name}: 1..1000\nparfactor {name} = 1 + 0 * {name}\n" for name in "ABC")
    with pytest.raises(LimitError, match="a table for Act has 1,000,000,000 rows"):
        best(text + "action Act: bool given A, B, C\nutility u = Act\nsolve meu")


def test_beliefs_found_all_at_once_are_those_found_one_by_one():
    text = FLEET.replace("Worn(K, 1) = 0.2", "Worn(K, 1) = 0.1 * K")
    network = Limid(pdecm.load(text, {"months": 5, "trucks": 3}).lowering, Budget(Options())).bookings.network
    (batch,) = network.batches
    tables = {action: np.array([[0, 1], [1, 1], [1, 0]]) for action in batch.sights}
    seasoned = Beliefs(network, batch, tables)
    for place, parents in batch.parents.items():
        scopes = [(place, *parents[:1]), (place,)]
        fresh = Beliefs(network, batch, tables)(scopes, batch.sights)
        for found, wanted in zip(seasoned(scopes, batch.sights), fresh, strict=True):
            assert found == pytest.approx(wanted)


def test_a_model_past_exact_inference_is_refused():
    text = """
    logvar R in 1..40
    logvar C in 1..40
    prv Wet(R, C): bool
    parfactor down = 1 + (Wet(R, C) == Wet(R + 1, C))
    parfactor across = 1 + (Wet(R, C) == Wet(R, C + 1))
    action Drain: bool given Wet(1, 1)
    utility u = Drain * (2 * Wet(20, 20) - 0.9) + Wet(3, 3)
    solve meu
    """
    with pytest.raises(LimitError, match="exact inference"):
        best(text)
