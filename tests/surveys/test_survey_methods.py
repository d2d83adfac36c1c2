"""The planner's choice for a survey: each solver against the naive interpreter, and what forces or refuses one."""

import signal

import naive
import pytest
from fleets import fleet
from support import quick_or_long
from surveys import FIELD, budget, run, run_by, survey_of, write_sheet

import pdecm
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.options import Options
from pdecm.runtime.surveys import budgets
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.perfect_information import ceiling
from pdecm.runtime.surveys.solvers import METHODS, forecast_survey

COUNTS = "backward induction over counts"
SOLVED_COUNTS = "backward induction over solved counts"
HISTORIES = "backward induction"
SIMULATION = "policy simulation"


def small(*variety, **more):
    return fleet(*variety, **more).replace("n = 4", "n = 3").replace("steps = 3", "steps = 2")


def optimum(text):
    return naive.run(text)["results"][-1]["value"]


@pytest.mark.parametrize("variety", [("service", "alarms", "meu"), ("worn", "alarms", "mpm"), ("all", "alarms", "map")])
@pytest.mark.parametrize("method", [COUNTS, HISTORIES, SOLVED_COUNTS])
def test_each_exact_solver_agrees_with_the_interpreter(variety, method):
    found = run_by(small(*variety), [method])
    assert (found["method"], found["status"]) == (method, "optimal")
    assert found["value"] == pytest.approx(optimum(small(*variety)), rel=1e-10)


@pytest.mark.parametrize("method", ["mixture valuation", "joint tables", "solving each state"])
def test_so_does_each_way_to_value_the_states(method):
    text = small("knapsack", distinct=True)
    found = run_by(text, [method])
    assert (found["method"], found["value"]) == (HISTORIES, pytest.approx(optimum(text), rel=1e-10))


@pytest.mark.parametrize(
    ("variety", "belief"),
    [
        *((("service",), belief) for belief in ("tabled belief", "mixture belief", "solved belief")),
        (("worn", "alarms", "mpm"), "mixture belief"),
        (("all", "alarms", "map"), "solved belief"),
    ],
)
def test_rollouts_on_each_exact_belief_reach_the_optimum(variety, belief):
    found = run_by(small(*variety), [belief], policy="rollout")
    assert (found["method"], found["status"]) == (SIMULATION, "approximate")
    assert found["value"] == pytest.approx(optimum(small(*variety)), rel=1e-9)


@pytest.mark.parametrize("method", ["summed counts", "summed outcomes", "summed solved counts"])
def test_each_sum_for_perfect_information_agrees_with_the_interpreter(method):
    text = small(distinct=True)
    free = text.replace("alpha 1", "alpha 0").replace("steps = 2", "steps = 3")
    assert ceiling(survey_of(text), budget(methods=(method,))).value == pytest.approx(optimum(free))


@pytest.mark.parametrize(
    ("text", "params", "method"),
    [
        (fleet(), {"n": 10**9}, "abridged backward induction over counts"),
        (fleet(), {"n": 50}, COUNTS),
        (FIELD, {}, HISTORIES),
        (fleet("outage"), {"n": 70, "steps": 1}, SOLVED_COUNTS),
        (FIELD, {"rows": 9, "cols": 9}, SIMULATION),
    ],
)
def test_a_run_takes_the_solver_of_its_forecast(text, params, method):
    model = pdecm.load(text, params)
    trace = forecast_survey(model.context(Options()).lowering, model.checked.tasks[-1], budget(time_limit=1e-3))
    assert trace.chosen.method == run(text, params, time_limit=1e-3)["method"] == method
    assert all(entry.method in METHODS and (entry.cost or entry.refusal) for entry in trace.entries)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        (COUNTS, {}, "no two sites are exchangeable"),
        ("mixture belief", {}, "no two sites are exchangeable"),
        (HISTORIES, {"policy": "random"}, "another policy"),
        (SIMULATION, {"exact": True}, "the exact policy is asked for"),
    ],
)
def test_a_forced_method_that_declines_is_an_error(method, options, words):
    with pytest.raises(LimitError, match=f"{method} declines: .*{words}"):
        run_by(FIELD, [method], **options)


def test_explain_does_not_list_the_sites_of_a_crowd(cli, model_file):
    done = cli("explain", model_file(fleet()), "-D", f"n={10**9}")
    assert "A run begins with abridged backward induction over counts" in done.out


def test_tables_past_the_memory_limit_give_way_beforehand():
    params, options = {"rows": 4, "cols": 4, "steps": 8}, {"memory_limit": 0.05, "time_limit": 0.01}
    assert run_by(FIELD, [], params, **options)["method"] == SIMULATION
    with pytest.raises(LimitError, match="GB of memory"):
        run_by(FIELD, [], params, exact=True, **options)


def test_no_time_limit_cuts_the_solving_of_states_short():
    text, params = fleet("crowding"), {"n": 70, "steps": quick_or_long(2, 3)}
    found = run(text, params, time_limit=1e-6)
    assert (found["status"], found["value"]) == ("optimal", run(text, params)["value"])


def test_ctrl_c_in_the_search_for_one_state_ends_the_survey():
    survey, interrupted = survey_of(fleet("crowding")), budget()
    with interrupted.catching_interrupts():
        signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), budgets.counted(interrupted).in_force():
        criterion_of(survey.task).solve(survey.origin)


def test_next_and_replay_name_their_methods(cli, model_file, tmp_path):
    rows = [(r, c, "true") for r in (1, 2, 3) for c in (1, 2, 3)]
    truth, done = (write_sheet(tmp_path / f"{n}.csv", ["R", "C", "Weed"], rows[:n]) for n in (9, 3))

    def results(*arguments):
        return cli(arguments[0], model_file(FIELD), *arguments[1:], "--json").json["results"]

    assert results("next")[0]["method"] == HISTORIES
    [forced] = results("next", "--method", f"{SIMULATION},Markov chains")
    assert (forced["method"], forced["map_method"]) == (SIMULATION, "Markov chains")
    assert results("next", "--sheet", done)[0]["method"] == "elimination"
    replayed = results("replay", "--truth", truth, "--policy", "exact,grid")
    assert [each["method"] for each in replayed] == [HISTORIES, SIMULATION]


CROWD = """
    logvar X in 1..10^12
    logvar W in 1..3
    prv Epidemic: bool
    prv Sick(X): bool
    prv Drain(W): bool
    parfactor busy = if Sick(X) == Epidemic then 3 else 1.7
    prob Epidemic = 0.4
    prob Drain(W) = if Epidemic then 0.8 else 0.3
"""
AIMS = {
    "map": "sampling s { sites Drain(W); reconstruct Epidemic; criterion map; steps 2 }",
    "meu": "action Close: bool\nutility u = Close == Epidemic\nsampling s { sites Drain(W); criterion meu; steps 2 }",
}


@pytest.mark.parametrize("aim", AIMS)
@pytest.mark.parametrize("method", [COUNTS, HISTORIES, SOLVED_COUNTS])
def test_a_huge_population_costs_no_digits(aim, method):
    """Its weight is the same with an epidemic as without, so it must change nothing."""
    wanted = 0.4 * 0.8**2 + 0.6 * 2 * 0.3 * 0.7 + 0.6 * 0.7**2
    assert run_by(CROWD + AIMS[aim], [method])["value"] == pytest.approx(wanted, rel=1e-12)


def test_nor_does_it_in_the_map_so_far():
    survey = pdecm.load(CROWD + AIMS["map"]).survey()
    survey.observe("Drain(1)", True)
    assert survey.advice().quality == pytest.approx(0.32 / (0.32 + 0.18), rel=1e-12)
