"""The posterior's solvers, against closed forms, direct integration and each other."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import pdecm
from pdecm.common.pareto_smoothing import smoothed
from pdecm.runtime.learning.posteriors.chain_diagnostics import diagnosed
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.solvers import posterior_of
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

EXACTLY = {"rel": 1e-9, "abs": 1e-12}


def trials(priors, chance, found=3, count=20):
    return f"""{priors}
logvar I in 1..{count}
prv Y(I): bool
prob Y(I) = {chance}
observe Y(I) = true where I <= {found}
observe Y(I) = false where I > {found}
"""


def run(text, *tasks, **flags):
    return pdecm.load("\n".join([text, *tasks, ""])).run(**flags)


def posterior(text):
    return posterior_of(pdecm.load(text).lowering, Budget(Options()))


def warnings(text):
    return [each["message"] for each in run(text, "query r").json()["warnings"]]


def assert_is(result, distribution, row=0):
    answer = result.answers[row]
    assert result.status == "exact"
    assert [answer.mean, answer.deviation] == pytest.approx([distribution.mean(), distribution.std()], **EXACTLY)
    assert list(answer.quantiles.values()) == pytest.approx(distribution.ppf(list(map(float, answer.quantiles))), 1e-8)


TOTAL = "param r ~ beta(2, 8)\nprv K: 0..20\nobserve K = 3\n"
ORDERS = math.log(math.comb(20, 3))


@pytest.mark.parametrize(
    ("text", "ways"),
    [
        (trials("param r ~ beta(2, 8)", "r"), 0),
        (trials("param r ~ beta(2, 8)", "1 - r", 17), 0),
        (trials("param r ~ beta(2, 8)", "sigmoid(log(r / (1 - r)))"), 0),
        (TOTAL + "prob K = binomial(20, r)", ORDERS),
        (TOTAL + "logvar I in 1..20\nprv Y(I): bool\nprob Y(I) = r\nprob K = count(Y(I) for I)", ORDERS),
    ],
)
@pytest.mark.parametrize("method", ["conjugate prior", "quadrature"])
def test_a_beta_posterior_in_any_phrasing(text, ways, method):
    rate, evidence = run(text, "query r", "solve logz", method=method)
    assert rate.method == method
    assert_is(rate, stats.beta(5, 25))
    assert evidence.log_z == pytest.approx(ways + special.betaln(5, 25) - special.betaln(2, 8), **EXACTLY)


def test_gamma_and_dirichlet_posteriors():
    text = """logvar J in 1..3
logvar S in {a, b, c}
logvar I in 1..5
param Rate(J) ~ gamma(2, J)
param Share(S) ~ dirichlet(if S == c then 0 else 0.5 for S)
prv N(J): 0..200
prv Kind(I): S
prob N(J) = poisson(1.5 * Rate(J))
prob Kind(I) = [Share(S) for S]
observe N(J) = 4 where J < 3
observe Kind(I) = a where I <= 3"""
    found = run(text, "query Rate(J)", "query Share(S)", "solve logz")
    for row, (shape, rate) in enumerate([(6, 2.5), (6, 3.5), (2, 3)]):
        assert_is(found[0], stats.gamma(shape, scale=1 / rate), row)
    assert_is(found[1], stats.beta(3.5, 0.5))
    counts = sum(stats.nbinom.logpmf(4, 2, rate / (rate + 1.5)) for rate in (1, 2))
    assert found[2].log_z == pytest.approx(counts + special.betaln(3.5, 0.5) - special.betaln(0.5, 0.5), **EXACTLY)
    assert found.json()["warnings"] == []


@pytest.mark.parametrize(
    ("prior", "density", "chance", "function"),
    [
        ("beta(2, 2)", stats.beta(2, 2), "min(r, 0.3)", lambda r: min(r, 0.3)),
        ("beta(2, 2)", stats.beta(2, 2), "if r > 0.3 then 0.2 else 0.1", lambda r: 0.2 if r > 0.3 else 0.1),
        ("beta(2, 2)", stats.beta(2, 2), "0.999999 * r", lambda r: 0.999999 * r),
        ("triangular(0, 0.3, 1)", stats.triang(0.3), "r", lambda r: r),
        ("lognormal(-1, 0.5)", stats.lognorm(0.5, scale=1 / math.e), "r / (1 + r)", lambda r: r / (1 + r)),
        ("normal(0.3, 2)", stats.norm(0.3, 2), "sigmoid(r * r - 9)", lambda r: special.expit(r * r - 9)),
    ],
)
def test_quadrature_of_one_number(prior, density, chance, function):
    def integral(factor, until=math.inf):
        def weight(r):
            return factor(r) * density.pdf(r) * function(r) ** 3 * (1 - function(r)) ** 17

        low, high = np.clip(density.support(), -20, min(until, 20))
        points = [each for each in (-3, 0.3, 3) if low < each < high]
        return integrate.quad(weight, low, high, points=points, epsabs=0, epsrel=1e-11)[0]

    rate, evidence = run(trials(f"param r ~ {prior}", chance), "query r", "solve logz")
    [answer] = rate.answers
    whole = integral(lambda r: 1)
    assert (rate.status, rate.method) == ("exact", "quadrature")
    assert evidence.log_z == pytest.approx(math.log(whole), **EXACTLY)
    assert answer.mean == pytest.approx(integral(lambda r: r) / whole, **EXACTLY)
    assert integral(lambda r: 1, answer.quantiles["0.025"]) / whole == pytest.approx(0.025, abs=1e-9)


def test_quadrature_of_two_numbers_and_its_rules():
    text = trials("param r ~ normal(1, 3)\nparam s ~ gamma(9, 3)", "sigmoid(r - s)", 30, 100)
    r, s = np.meshgrid(np.linspace(-4, 16, 400), np.linspace(0, 16, 400))
    weights = (
        stats.norm.pdf(r, 1, 3) * stats.gamma.pdf(s, 9, scale=1 / 3) * stats.binom.pmf(30, 100, special.expit(r - s))
    )
    weights /= weights.sum()
    found = posterior(text)
    assert found.method() == "quadrature"
    assert found.marginals("s").mean() == pytest.approx((weights * s).sum(), **EXACTLY)
    both = found.rule(["r", "s"], 15)
    wanted = (weights * r**2 * s).sum()
    assert both.weights @ (both.values["r"] ** 2 * both.values["s"]) == pytest.approx(wanted, **EXACTLY)
    one = found.rule(["s"], 4)
    assert one.weights @ one.values["s"] ** 3 == pytest.approx((weights * s**3).sum(), **EXACTLY)
    draws = found.draws().values
    assert np.mean((draws["r"] - draws["s"]) ** 2) == pytest.approx((weights * (r - s) ** 2).sum(), rel=0.01)
    assert np.median(draws["s"]) == pytest.approx(found.marginals("s").quantiles(np.array([0.5])).item(), abs=0.03)


def test_functions_of_one_number_are_exact():
    queries = "query -g", "query z * z", "query J * g", "query g > 1 and g < 1.00001"
    found = run("param g ~ gamma(3, 2)\nparam z ~ normal(0, 1)\nlogvar J in 1..2", *queries)
    gamma = stats.gamma(3, scale=0.5)
    assert found[0].answers[0].quantiles["0.025"] == pytest.approx(-gamma.ppf(0.975), **EXACTLY)
    assert_is(found[1], stats.chi2(1))
    assert_is(found[2], stats.gamma(3), 1)
    assert found[3].answers[0].distribution["true"] == pytest.approx(gamma.cdf(1.00001) - gamma.cdf(1), abs=1e-11)


def test_totals_of_params_are_drawn():
    text = "logvar J in 1..4\nparam E(J) ~ normal(J, 1)"
    total, positive = run(text, "query sum(E(J) for J)", "query count(E(J) > J for J)")
    assert (total.status, total.converged) == ("approximate", True)
    assert total.answers[0].mean == pytest.approx(10, abs=5 * total.stderr)
    assert total.answers[0].deviation == pytest.approx(2, rel=0.05)
    assert positive.answers[0].distribution["2"] == pytest.approx(3 / 8, abs=0.03)
    with pytest.raises(pdecm.LimitError, match="no closed form"):
        run(text, "query sum(E(J) for J)", exact=True)


EVERY_FAMILY = """logvar T in 1..4
logvar S in {a, b, c}
param m ~ beta(2, 3)
param g ~ gamma(3, 2 + m)
param h ~ lognormal(m, g)
param u ~ uniform(-m, g)
param t ~ triangular(0, m, 1 + g)
param Share(S) ~ dirichlet(if S == a then 0 else 1 + g for S)
param Effect(T) ~ normal(u, g)
param Level(T) ~ normal(if T == 1 then u else m * Level(T - 1), if T == 1 then 1 else g)
param Stock(T) ~ gamma(4, if T == 1 then g else Stock(T - 1))
param Cap(T) ~ uniform(0, if T == 1 then g else Cap(T - 1))
prv Y(T): bool
prob Y(T) = sigmoid(Effect(T) + Level(T) - Stock(T) + Cap(T) - h * t + Share(b))
observe Y(T) = true
"""


@pytest.mark.parametrize("centring", [0, 0.4, 1])
def test_the_gradient_of_every_family(centring):
    density = Density(posterior(EVERY_FAMILY).parts[0], centring)
    at = np.random.default_rng(1).normal(0, 0.5, (1, density.size))
    steps = 1e-6 * np.eye(density.size)
    differences = (density.log_at(at + steps) - density.log_at(at - steps)) / 2e-6
    assert density.with_gradient(at)[1][0] == pytest.approx(differences, abs=1e-6)


@pytest.mark.parametrize("method", ["importance sampling", "NUTS"])
def test_draws_agree_with_quadrature(method):
    text = trials("param m ~ uniform(-1, 2)\nparam r ~ normal(m, 0.7)", "sigmoid(r)")
    tasks = "query m", "query r", "solve logz"
    *exact, evidence = run(text, *tasks)
    *drawn, estimate = run(text, *tasks, method=method)
    assert (evidence.status, estimate.status, estimate.method) == ("exact", "approximate", method)
    assert estimate.log_z == pytest.approx(evidence.log_z, abs=5 * estimate.stderr)
    for right, found in zip(exact, drawn, strict=True):
        assert found.converged
        assert found.answers[0].mean == pytest.approx(right.answers[0].mean, abs=5 * found.stderr)
        assert found.answers[0].deviation == pytest.approx(right.answers[0].deviation, rel=0.06)


TWO_MODES = trials("param r ~ normal(0.5, 2)", "sigmoid(r * r - 9)", 600, 1000)


def test_modes_are_weighed_or_owned_up_to():
    [exact] = run(TWO_MODES, "query r")
    [weighed] = run(TWO_MODES, "query r", method="importance sampling")
    assert weighed.answers[0].mean == pytest.approx(exact.answers[0].mean, abs=5 * weighed.stderr)
    assert "2 modes" in weighed.text()
    stuck = run(TWO_MODES, "query r", method="NUTS")
    assert not stuck[0].converged
    assert stuck.json()["warnings"][0]["message"].startswith("NOT CONVERGED: the posterior of r")


def test_an_estimated_likelihood_is_moved_to_the_peak():
    text = """param r ~ uniform(0, 3)
logvar R, C in 1..4
prv Sick(R, C): bool
parfactor down = exp(r * (Sick(R, C) == Sick(R + 1, C)))
parfactor right = exp(r * (Sick(R, C) == Sick(R, C + 1)))
observe Sick(R, C) = true where (R <= 2) == (C <= 2)
observe Sick(R, C) = false where (R <= 2) != (C <= 2)"""
    exact = run(text, "query r", "solve logz")
    drawn = posterior_of(pdecm.load(text).lowering, Budget(Options(methods=("Monte Carlo maximum likelihood",))))
    assert exact.json()["warnings"] == []
    assert drawn.convergence().worlds
    assert drawn.draws().weights @ drawn.draws().values["r"] == pytest.approx(exact[0].answers[0].mean, abs=0.03)
    assert drawn.log_evidence().value == pytest.approx(exact[1].log_z, abs=0.1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (trials("param r ~ beta(50, 950)", "r", 800, 1000), "very unlikely under the prior of r: it points far above"),
        (trials("param r ~ normal(3, 0.1)", "sigmoid(r)"), "very unlikely under the prior of r: it points far below"),
        (trials("param r ~ normal(0, 1)", "sigmoid(r / 1000)", 10), "no narrower than its prior"),
        (trials("param r ~ beta(2, 8)", "r"), None),
        (trials("param r ~ beta(0.01, 0.01)", "0.5 * r + 0.1", 19), None),
        (trials("param r ~ normal(0, 1)", "0.3"), None),
    ],
)
def test_warnings(text, words):
    assert [words in each for each in warnings(text)] == ([True] if words else [])


def test_values_with_no_meaning_get_no_weight():
    draws = posterior(trials("param m ~ normal(1, 1)\nparam r ~ normal(0, m)", "sigmoid(r)")).draws().values
    assert (draws["m"] > 0).all()
    assert np.isfinite(draws["r"]).all()


def test_vague_priors_on_large_data():
    text = """logvar J in 1..2
param a ~ normal(0, 100)
param b ~ normal(0, 100)
prv N(J): 0..2000
prob N(J) = poisson(exp(a + b * 50000 * J))
observe N(1) = 100
observe N(2) = 200"""
    [slope] = run(text, "query b")
    assert slope.answers[0].mean == pytest.approx((special.digamma(200) - special.digamma(100)) / 50000, rel=1e-4)


def test_chains_cross_jumps():
    text = trials("param r ~ uniform(0, 20)", "if I <= r then 0.8 else 0.3", 8)
    [exact] = run(text, "query r")
    [drawn] = run(text, "query r", method="NUTS")
    assert (exact.status, drawn.converged) == ("exact", True)
    assert drawn.answers[0].mean == pytest.approx(exact.answers[0].mean, abs=5 * drawn.stderr)


def test_errors():
    with pytest.raises(pdecm.InfeasibleError, match="probability zero"):
        run(trials("param r ~ beta(1, 1)", "0 * r"), "query r")
    with pytest.raises(pdecm.ModelError, match="the prior of r allows values"):
        run("param r ~ normal(1, 1)", "query log(r)")
    with pytest.raises(pdecm.ModelError, match="r is continuous"):
        run("param r ~ normal(1, 1)", "query r, r > 0")


def test_the_evidence_of_a_pinned_param_is_scaled():
    text = "param w ~ gamma(2, 1)\nprv A: bool\nparfactor f = if A then w else 1\nobserve A = true\nsolve logz\n"
    assert pdecm.load(text, params={"w": 3}).run()[0].log_z == pytest.approx(math.log(3 / 4))


def test_a_params_answer_in_every_form(tmp_path):
    found = run("logvar J in {a, b}\nparam Rate(J) ~ beta(2, 8)", "query Rate(J)", "query Rate(a)")
    assert set(found.json()["results"][0]["answers"][0]) == {"count", "group", "mean", "deviation", "quantiles"}
    assert "Mean 0.2, standard deviation 0.1206." in found.text()
    assert "<svg" in found[1].html()
    header, first, _ = found[0].write(tmp_path)[0].read_text().splitlines()
    assert header == "J,mean,deviation,1%,2.5%,5%,25%,50%,75%,95%,97.5%,99%"
    assert first.startswith("a,0.2,")


def test_the_diagnostics_of_known_draws():
    rng = np.random.default_rng(2)
    chains = rng.standard_normal((20, 1000, 1))
    for step in range(1, 1000):
        chains[:, step] += 0.6 * chains[:, step - 1]
    effective, r_hat = diagnosed(chains)
    assert effective == pytest.approx(20_000 * 0.4 / 1.6, rel=0.15)
    assert r_hat < 1.01 < 1.05 < diagnosed(chains * np.linspace(0.3, 3, 20)[:, None, None])[1]
    assert smoothed(0.8 * rng.exponential(size=100_000))[1] == pytest.approx(0.8, abs=0.12)
