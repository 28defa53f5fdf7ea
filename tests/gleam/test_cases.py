"""Inputs that break other density estimators."""

from typing import Any

import numpy as np
import pandas as pd
import pytest

from densiflow.estimators import Gleam
from densiflow.estimators.gleam.scores import SIDES
from tests.gleam.variants import learnt

FORGETTING = [
    {"window": 2000},
    {"half_life": 300},
    {"window_seconds": 2000},
    {"half_life_seconds": 300},
]


@pytest.fixture
def random() -> np.random.Generator:
    return np.random.default_rng(7)


@pytest.mark.parametrize("estimator", ["default", "paper"])
def test_a_constant_stream_then_another_value(estimator: str) -> None:
    g = Gleam(estimator=estimator)
    scores = g.score_then_learn([7.25] * 500 + [7.3, 7.25])
    assert scores.outlier[-2:].tolist() == [True, False]
    assert np.isfinite(scores.density[-2:]).all() and scores.p_value[-1] > 0.5
    assert g.modes().tolist() == pytest.approx([7.25])


def test_the_odd_value_stays_rare_and_is_no_mode() -> None:
    g = learnt([7.25] * 999 + [7.3])
    assert g.modes().tolist() == [7.25]
    assert g.p_value(7.3) < 0.005 and g.p_value(7.25) > 0.9


def test_zeros_and_ones(random: np.random.Generator) -> None:
    g = learnt(random.integers(0, 2, 3000))
    assert g.modes().tolist() == [0, 1]
    assert g.cdf(0.99) - g.cdf(0.01) < 0.001 and g.p_value(0.5) < 0.001
    assert g.p_value([0, 1]).min() > 0.4
    assert set(g.sample(1000, seed=0).round(2)) == {0, 1}


def test_small_counts(random: np.random.Generator) -> None:
    x = random.poisson(3, 5000)
    g, values = Gleam(), np.arange(8)
    assert not g.score_then_learn(x).outlier[x < 8].any()
    masses = g.cdf(values + 0.01) - g.cdf(values - 0.01)
    np.testing.assert_allclose(masses, np.bincount(x)[:8] / len(x), atol=0.002)
    assert set(g.modes()) <= set(x)


def test_many_integers_stay_one_smooth_mode(random: np.random.Generator) -> None:
    g = learnt(random.normal(100, 15, 20_000).round())
    assert g.modes().tolist() == pytest.approx([100], abs=1)
    assert g.pdf(100.5) == pytest.approx(g.pdf(100), rel=0.02)


def test_mostly_zeros(random: np.random.Generator) -> None:
    x = np.where(random.random(10_000) < 0.7, 0, random.gamma(5, 2, 10_000))
    g = Gleam()
    scores = g.score_then_learn(x)
    assert not scores.outlier[x == 0].any() and scores.outlier.mean() < 0.004
    assert g.cdf(0.001) - g.cdf(-0.001) == pytest.approx(np.mean(x == 0), abs=0.002)
    assert g.modes().tolist() == pytest.approx([0, 8], abs=0.7)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1.7e12)])
def test_units_do_not_matter(random: np.random.Generator, scale: float, shift: float) -> None:
    x = random.normal([20, 51], [1, 1.35], (10_000, 2)).ravel()
    plain, moved = learnt(x), learnt(x * scale + shift)
    np.testing.assert_allclose(moved.p_value(x * scale + shift), plain.p_value(x), rtol=0.02)
    np.testing.assert_allclose((moved.modes() - shift) / scale, plain.modes(), atol=0.005)
    widths = [[region.bandwidth for region in g.regions()] for g in (plain, moved)]
    np.testing.assert_allclose(np.divide(widths[1], scale), widths[0], rtol=0.01)


@pytest.mark.parametrize("estimator", ["default", "paper"])
def test_a_spike_that_leaves_the_window_leaves_no_trace(
    random: np.random.Generator, estimator: str
) -> None:
    x = random.normal(size=6000)
    spiked = np.where(np.arange(len(x)) == 500, 1e15, x)
    clean, hit = (learnt(each, window=2000, estimator=estimator) for each in (x, spiked))
    np.testing.assert_array_equal(hit.pdf(x), clean.pdf(x))


@pytest.mark.parametrize("dimensions", [1, 2])
def test_a_remembered_spike_does_not_spoil_the_rest(
    random: np.random.Generator, dimensions: int
) -> None:
    x = random.normal(size=(20_000, dimensions))
    x[500] = 1e15
    g = learnt(x)
    assert g.pdf(np.zeros((1, dimensions))) == pytest.approx(0.3989**dimensions, rel=0.04)
    assert g.p_value(np.full((1, dimensions), 6.0)) < 0.001
    assert len(g.modes()) == 1


@pytest.mark.parametrize("estimator", ["default", "paper"])
def test_no_mass_lies_beyond_declared_bounds(random: np.random.Generator, estimator: str) -> None:
    g = learnt(random.beta(1, 3, 5000), bounds=(0, 1), estimator=estimator)
    assert g.cdf([-1, 0, 1, 2]).tolist() == [0, 0, 1, 1]
    assert g.pdf([-1e-9, 1.001]).tolist() == [0, 0] and g.quantile([0, 1]).tolist() == [0, 1]
    assert g.pdf(0.01) == pytest.approx(2.94, rel=0.2)
    assert g.sample(5000, seed=0).min() >= 0


def test_a_value_beyond_the_bounds_is_refused_or_flagged_but_never_learnt() -> None:
    g = learnt(np.linspace(1, 2, 40), bounds=[0, None])
    with pytest.raises(ValueError, match=r"value 1 is -3.0, outside the declared bounds"):
        g.learn_many([1, -3])
    scores = g.score_then_learn([-3] * 10)
    assert scores.outlier.all() and not scores.density.any() and not scores.p_value.any()
    assert g.quantile(0.05) > 0.9


def test_bounds_hold_in_several_dimensions(random: np.random.Generator) -> None:
    g = learnt(random.random((5000, 2)), bounds=(0, 1))
    assert g.pdf([0.5, 1.01]) == 0 and g.sample(2000, seed=0).max() <= 1
    assert g.pdf(random.random((20_000, 2))).mean() == pytest.approx(1, abs=0.02)


def test_next_to_no_mass_lies_beyond_an_evident_edge(random: np.random.Generator) -> None:
    assert learnt(random.exponential(size=5000)).cdf(0) < 0.001


@pytest.mark.parametrize("estimator", ["default", "paper"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_very_few_values(count: int, estimator: str) -> None:
    g, x = Gleam(estimator=estimator), [3.0, 1.0, 4.0, 1.5, 9.0][:count]
    scores = g.score_then_learn(x)
    assert np.isnan([scores.density, scores.p_value]).all() and not scores.outlier.any()
    assert g.scoring_density is None
    assert min(x) <= g.quantile(0.5).round(6) <= max(x) and np.isfinite(g.logpdf([0, 1e9])).all()


def test_no_values() -> None:
    g = Gleam()
    g.learn_many([])
    assert len(g.score_then_learn([]).p_value) == 0
    with pytest.raises(ValueError, match="remembers no values yet"):
        g.pdf(1.0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, "1e999", None, "", True, [1], 1j, 10**400, pd.NA])
def test_what_is_not_a_number_is_rejected(bad: Any) -> None:
    g = learnt([1.0, 2.0])
    before = g.to_bytes()
    with pytest.raises(ValueError, match="value"):
        g.learn_one(bad)
    assert g.to_bytes() == before


def test_a_number_in_a_string_is_that_number() -> None:
    assert learnt(["12.5"]).to_bytes() == learnt([12.5]).to_bytes()


@pytest.mark.parametrize("learn_outliers", [True, False])
@pytest.mark.parametrize("forgetting", FORGETTING)
def test_a_lasting_shift_becomes_normal(
    random: np.random.Generator, forgetting: dict[str, int], learn_outliers: bool
) -> None:
    x = random.normal(size=10_000) + 50 * (np.arange(10_000) >= 4000)
    g = Gleam(**forgetting, learn_outliers=learn_outliers)
    scores = g.score_then_learn(x, np.arange(len(x)))
    assert scores.outlier[4000:4004].all()
    assert scores.outlier[-2000:].mean() < 0.005 and np.isfinite(scores.p_value[-2000:]).all()
    assert g.modes().tolist() == pytest.approx([50], abs=0.5)
    assert g.p_value(0.0) < 0.001


def test_a_half_life_halves_the_weight(random: np.random.Generator) -> None:
    x = random.normal(size=44_000) + 50 * (np.arange(44_000) >= 40_000)
    assert learnt(x, half_life=4000).cdf(25) == pytest.approx(0.5, abs=0.01)


def test_time_forgets_by_the_latest_time_seen(random: np.random.Generator) -> None:
    g = Gleam(window_seconds=60)
    g.learn_many(random.normal(size=100), np.full(100, 1000.0))
    assert np.isfinite(g.score_then_learn([0.0, 0.0], [5.0, 1001.0]).p_value).all()
    assert np.isnan(g.score_then_learn([0.0], [1070.0]).p_value).all()
    with pytest.raises(ValueError, match="pass times"):
        g.learn_many([1.0])
    g.learn_many([1.0], pd.to_datetime(["2030-01-01"]))
    assert g.modes().tolist() == [1.0]


def test_outliers_that_are_not_learnt_stay_outliers(random: np.random.Generator) -> None:
    x = random.normal(size=20_000)
    x[2000::50] += 30
    cautious, trusting = (Gleam(learn_outliers=each).score_then_learn(x) for each in (False, True))
    assert cautious.outlier[2000::50].all() and trusting.outlier[10_000::50].mean() < 0.1


def test_refusing_outliers_does_not_erode_the_tails(random: np.random.Generator) -> None:
    g = Gleam(half_life=2000, learn_outliers=False, outlier_rate=0.01)
    assert 0.003 < g.score_then_learn(random.normal(size=150_000)).outlier[-50_000:].mean() < 0.02


@pytest.mark.parametrize("dimensions", [1, 2])
def test_a_score_names_its_nearest_mode_and_side(
    random: np.random.Generator, dimensions: int
) -> None:
    g = learnt(random.normal(size=(4000, dimensions)) + random.choice([20, 50], (4000, 1)))
    scores = g.score_then_learn(np.outer([5, 30, 40, 70], np.ones(dimensions)))
    assert [SIDES[side] for side in scores.side] == ["low", "between", "between", "high"]
    np.testing.assert_allclose(scores.mode.reshape(4, -1)[:, 0], [20, 20, 50, 50], atol=0.3)


def test_a_trend_needs_few_fits() -> None:
    g = Gleam(half_life=16_000)
    g.score_then_learn(np.arange(50_000.0))
    assert g.revision < 150


def test_a_value_on_a_mode_is_at_it() -> None:
    assert SIDES[Gleam().score_then_learn([0, 1] * 50).side[-1]] == "at"


def test_a_repeated_value_beside_a_rarer_one_is_the_mode(random: np.random.Generator) -> None:
    g = learnt(random.choice([0, 1, 28, 105, 215], 40_000, p=[0.95, 0.005, 0.01, 0.034, 0.001]))
    assert g.modes()[0] == 0


@pytest.mark.parametrize("dimensions", [1, 2])
def test_rare_counts_get_no_p_value_far_under_one_in_n(dimensions: int) -> None:
    for seed in range(10):
        x = np.random.default_rng(seed).poisson(0.02, (600, dimensions))
        assert np.nanmin(Gleam().score_then_learn(x).p_value * np.arange(1, 601)) > 0.01


@pytest.mark.parametrize("step", [1, 0.1])
@pytest.mark.parametrize("mean", [1, 6, 10])
def test_counts_have_one_mode(random: np.random.Generator, mean: int, step: float) -> None:
    x = random.poisson(mean, 5000) * step
    for count in (100, 101, 300, 1000, 5000):
        assert learnt(x[:count]).modes().tolist() == pytest.approx([mean * step], abs=2.01 * step)


def test_counts_from_two_rates_have_two_modes(random: np.random.Generator) -> None:
    g = learnt(random.poisson([1.5, 9.5], (4000, 2)).ravel())
    assert g.modes().tolist() == pytest.approx([1, 9], abs=0.6)


@pytest.mark.parametrize(("seed", "spread"), [(141, 5), (257, 5), (394, 10)])
def test_a_spike_on_a_few_values_does_not_take_the_mode(seed: int, spread: int) -> None:
    random = np.random.default_rng(seed)
    x = np.append(random.normal(86, spread, 3000), random.normal(500, [1, 5, 30][seed % 3], 15))
    g = Gleam(half_life=16_000)
    g.score_then_learn(random.permutation(x))
    assert g.scoring_density is not None
    for modes in (g.modes(), g.scoring_density.modes()):
        assert modes[modes < 300].tolist() == pytest.approx([86], abs=2)


@pytest.mark.parametrize(("day", "noise"), [(288, 2), (1440, 2), (1440, 10), (8640, 2)])
@pytest.mark.parametrize("phase", [0, 1.6, 3.1])
def test_refusing_outliers_does_not_shut_out_a_daily_swing(
    random: np.random.Generator, day: int, noise: float, phase: float
) -> None:
    x = 100 + 40 * np.sin(np.arange(60_000) * 2 * np.pi / day + phase)
    x += random.normal(0, noise, len(x))
    x[50_000:50_120] = -50
    outliers = Gleam(half_life=16_000, learn_outliers=False).score_then_learn(x).outlier
    assert outliers[20_000:50_000].mean() < 0.003 and outliers[50_000:50_120].all()


@pytest.mark.parametrize("mean", [0.005, 0.02, 0.1])
def test_refusing_outliers_does_not_shut_out_rare_counts(mean: float) -> None:
    for seed in range(10):
        x = np.random.default_rng(seed).poisson(mean, 10_000)
        g = Gleam(half_life=16_000, learn_outliers=False)
        assert g.score_then_learn(x).outlier[2000:].mean() < 0.002


@pytest.mark.parametrize("odd", [3e7, 1.7e12, 200], ids=["a year", "milliseconds", "minutes"])
@pytest.mark.parametrize("forgetting", FORGETTING[2:])
def test_one_odd_time_changes_no_other_score(
    random: np.random.Generator, forgetting: dict[str, int], odd: float
) -> None:
    x, times = random.normal(size=3000) + np.arange(3000) / 100, 1.7e9 + np.arange(3000.0)
    times[1010] = times[1009]
    clean, hit = Gleam(**forgetting), Gleam(**forgetting)
    expected = clean.score_then_learn(x, times)
    times[1010] += max(odd, next(iter(forgetting.values())) / 2)
    own = hit.score_then_learn(x[:1011], times[:1011]).p_value[-1]
    assert own == expected.p_value[1010] or odd < 1e7
    hit = Gleam.from_bytes(hit.to_bytes())
    later = hit.score_then_learn(x[1011:], times[1011:])
    np.testing.assert_array_equal(later.p_value, expected.p_value[1011:])
    assert hit.count == 3000


@pytest.mark.parametrize("odd", [slice(0, 1), slice(500, 540)], ids=["the first", "a run"])
def test_forgetting_goes_on_after_odd_times(random: np.random.Generator, odd: slice) -> None:
    x, times = random.normal(size=3000) + 50 * (np.arange(3000) > 1500), 1.7e9 + np.arange(3000.0)
    times[odd] *= 1000
    g = Gleam(window_seconds=500)
    g.learn_many(x, times)
    assert g.modes().tolist() == pytest.approx([50], abs=0.5)


def test_a_lagging_partition_does_not_set_the_clock_back(random: np.random.Generator) -> None:
    times = np.arange(3000.0) - 5000 * (np.arange(3000) % 200 >= 100) * (np.arange(3000) > 400)
    scores = Gleam(window_seconds=800).score_then_learn(random.normal(size=3000), times)
    assert np.isfinite(scores.p_value[30:]).all()
