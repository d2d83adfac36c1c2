"""Each individual's gain, rank and data, and a page's list of everyone who is acted on."""

import csv
import math

import naive
import numpy as np
import pytest
from generate import DECISIONS, FAMILIES
from msgspec.structs import replace
from naive.values import show
from properties.answers import solve
from properties.plans import listed
from properties.search import try_out

import pdecm
from pdecm.grammar.diagnostics import PdecmError
from pdecm.output.blocks import PAGE_ROWS, PageOnly, Table
from pdecm.output.tables import cells
from pdecm.runtime.decisions.gains import gains_over_idle

REGIONS = ["north", "south", "east"]
OFFERS = """logvar C from "customers.csv"[id]  # customer
data Region(C): {north, south, east} from "customers.csv"[id, region]  # region
data Lift(C): number from "customers.csv"[id, lift]
action Offer(C): {none, mail, call}  # offer
prv Buys(C): bool
prob Buys(C) | Offer(C) {
  none: 0.1
  mail: 0.1 + Lift(C) / 2
  call: 0.1 + Lift(C)
}
utility sales = 100 * Buys(C)
resource Budget = 300
restrict Offer(C) = mail uses 1 of Budget
restrict Offer(C) = call uses 3 of Budget
solve meu
"""
COVER = "logvar S in 1..6\nlogvar T in 1..9\naction Open(S): bool\nrestrict Open(S) = true at most 2\n"
COVER += "utility u = T * any(Open(S) for S where (S * T) % 4 == 1 or S == T)\nsolve meu\n"
AMOUNTS = "logvar S in 1..3\naction Give(S): 0..300\nresource R = 400\nrestrict Give(S) uses Give(S) of R\n"
AMOUNTS += "utility u = S * (1 - exp(-Give(S) / 100))\nutility all = -(sum(Give(S) for S) / 900)^2\nsolve meu\n"


@pytest.fixture
def offers(tmp_path):
    lifts = np.random.default_rng(0).uniform(0, 0.8, 1000).round(4)
    lines = [f"c{number},{REGIONS[number % 3]},{lift}\n" for number, lift in enumerate(lifts)]
    (tmp_path / "customers.csv").write_text("id,region,lift\n" + "".join(lines))
    (tmp_path / "offers.pdecm").write_text(OFFERS)
    return tmp_path / "offers.pdecm"


def page_tables(result):
    blocks = (each for block in result.blocks() if isinstance(block, PageOnly) for each in block.blocks())
    return {each.title: each for each in blocks if isinstance(each, Table)}


def columns_of(table):
    return {name: cells(column) for name, column in table.columns.items()}


def test_details_are_the_gain_the_rank_and_the_data(offers):
    run = pdecm.load(offers).run()
    assert list(run.to_pandas()) == ["C", "Offer"]
    frame = run.to_pandas(details=True)
    assert list(frame) == ["C", "Offer", "gain", "rank", "Region", "Lift"]
    assert list(frame.Region) == [REGIONS[number % 3] for number in range(1000)]
    share = frame.Offer.map({"none": 0, "mail": 0.5, "call": 1}).astype(float)
    np.testing.assert_allclose(frame.gain, 100 * share * frame.Lift, atol=1e-9)
    acted = frame[frame.Offer != "none"].sort_values("rank")
    assert list(acted["rank"]) == list(range(1, len(acted) + 1))
    assert acted.gain.is_monotonic_decreasing
    assert frame["rank"][frame.Offer == "none"].isna().all()


def test_the_flag_gives_a_csv_file_the_same_columns(cli, offers, tmp_path):
    assert cli("run", offers, "--out", tmp_path / "plan", "--details").code == 0
    rows = list(csv.DictReader((tmp_path / "plan/Offer.csv").read_text().splitlines()))
    assert list(rows[0]) == ["C", "Offer", "gain", "rank", "Region", "Lift"]
    assert all((row["rank"] == "") == (row["Offer"] == "none") for row in rows)
    assert cli("run", offers, "--details").code == 2


def test_a_page_lists_everyone_best_first_and_sums_by_region(offers):
    run = pdecm.load(offers).run()
    frame = run.to_pandas(details=True)
    acted = frame[frame.Offer != "none"].sort_values("rank")
    everyone, sums = map(columns_of, page_tables(run["meu"]).values())
    assert everyone["customer"] == list(acted.C)
    assert sums["region"] == REGIONS
    assert sums["offer: mail"] == [sum((acted.Region == each) & (acted.Offer == "mail")) for each in REGIONS]
    assert sums["in all"] == [334, 333, 333]
    page = run.html()
    assert all(f">{each}<" in page for each in acted.C)


def test_a_page_says_how_many_it_leaves_out():
    text = "logvar X in 1..1000000000\naction Do(X): bool\nutility u = (1 + (X > 999999990)) * Do(X)\n"
    result = pdecm.load(text + "restrict Do(X) = true at most 3000000\nsolve meu\n").run()["meu"]
    table, *_ = page_tables(result).values()
    assert columns_of(table)["X"][9:11] == ["1000000000", "1"]
    assert (len(table.columns["X"]), table.omitted) == (PAGE_ROWS, 3_000_000 - PAGE_ROWS)


@pytest.mark.parametrize("text", [COVER, AMOUNTS], ids=["cover", "amounts"])
def test_gains_on_terms_and_by_inference_are_those_of_the_changed_plan(text):
    result = pdecm.load(text).run(method="lazy greedy")["meu"]
    assert result.decision.on_terms
    frame = result.to_pandas(details=True)
    plan = {row[0]: {"true": 1, "false": 0}.get(row[1]) or 0 if text is COVER else int(row[1]) for row in frame.values}

    def worth(chosen):
        if text is COVER:
            return sum(t * any(on for s, on in chosen.items() if s * t % 4 == 1 or s == t) for t in range(1, 10))
        return sum(s * (1 - math.exp(-n / 100)) for s, n in chosen.items()) - (sum(chosen.values()) / 900) ** 2

    wanted = [worth(plan) - worth(plan | {site: 0}) for site in plan]
    assert max(wanted) > 0
    assert list(frame.gain) == pytest.approx(wanted)
    inferred = gains_over_idle(replace(result.decision, on_terms=None, solution=None))
    assert list(inferred) == pytest.approx(list(gains_over_idle(result.decision)))


@pytest.mark.parametrize("family", DECISIONS)
def test_gains_agree_with_the_naive_interpreter(family):
    def check(text, random):
        text = text[: text.index("solve meu")] + "solve meu\n"
        try:
            worlds = naive.Worlds(naive.Model(text))
            (result,) = solve(text).results
        except (naive.Invalid, naive.Impossible, PdecmError):
            return
        model = worlds.model
        if any(model.actions.values()):
            assert result.html()
            return
        values = {action: {show(value): value for value in model.ranges[action]} for action in model.actions}
        plan = {action: {(): values[action][row[()]]} for action, row in listed(result, model.actions).items()}
        for action in model.actions:
            rows = zip(*map(cells, result.tables()[action.name].detailed(False).values()), strict=True)
            count = len(action.args)
            gain = next(
                row[count + 1] for row in rows if tuple(map(show, row[:count])) == tuple(map(show, action.args))
            )
            idle = next((values[action][word] for word in ("false", "none", "0") if word in values[action]), None)
            if idle is not None and not math.isnan(gain):
                other = naive.Outcome(worlds, plan | {action: {(): idle}})
                assert gain == pytest.approx(result.expected_utility - other.expected_utility(), abs=1e-7), action

    try_out(FAMILIES[family], f"gains {family}", 5, check)
