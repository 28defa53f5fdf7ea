"""Densities, p-values and ranges: calibrated on healthy streams, and no worse than Gleam's."""

import numpy as np
import pytest

from benchmarks.monitor.streams import DAY, HEALTHY, START, latencies, minutes, traffic
from densiflow.estimators import Gleam, Monitor
from densiflow.estimators.gleam.scores import SIDES


@pytest.fixture
def random():
    return np.random.default_rng(0)


def gain_over_gleam(x):
    own, plain = Monitor().score_then_learn(x, minutes(len(x))), Gleam().score_then_learn(x)
    return np.nanmean(np.log(own.density / plain.density))


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_streams_are_flagged_at_the_stated_rate_and_seldom_alert(random, kind):
    x = HEALTHY[kind](random, 40_000)
    scores = Monitor(outlier_rate=0.002).score_then_learn(x, minutes(len(x)))
    # The rarest count that is not an outlier may be far more common than the rate.
    assert (0.001 if "0.02" not in kind else 0) <= scores.outlier.mean() <= 0.004
    assert sum(alert.state == "open" for alert in scores.alerts) <= (3 if "heavy" in kind else 1)
    seen = np.where(np.isnan(scores.rate), x, scores.rate)
    assert scores.outlier[(seen < scores.low) | (seen > scores.high)].mean() > 0.9


@pytest.mark.parametrize(
    ("kind", "least"),
    [
        ("normal", -0.02),
        ("two modes", -0.05),
        ("Pareto, 1.5", -0.05),
        ("daily", 1.5),
        ("random walk", 2),
    ],
)
def test_the_forecast_gains_where_it_can_and_costs_independent_values_nothing(random, kind, least):
    assert gain_over_gleam(HEALTHY[kind](random, 10_000)) > least


@pytest.mark.parametrize(("kind", "count"), [("daily", 40), ("daily", 3000), ("normal", 3000)])
def test_the_density_of_the_next_value_has_a_mass_of_one(random, kind, count):
    x, m = HEALTHY[kind](random, count), Monitor()
    m.score_then_learn(x)
    saved, spread = m.to_bytes(), np.abs(np.diff(x[-30:])).mean()
    grid = x[-9:].mean() + spread * np.sinh(np.linspace(-4.5, 4.5, 121))
    scores = [Monitor.from_bytes(saved).score_then_learn([value]) for value in grid]
    assert np.trapezoid([s.density[0] for s in scores], grid) == pytest.approx(1, abs=0.03)
    assert len({(s.expected[0], s.low[0], s.high[0]) for s in scores}) == 1


def test_a_value_between_two_modes_is_an_outlier(random):
    scores = Monitor().score_then_learn(np.r_[latencies(random, 3000, 0.1), 100])
    assert (scores.outlier[-1], SIDES[scores.side[-1]]) == (True, "between")
    assert scores.mode[-1] == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("count", [100, 500])
def test_a_constant_is_normal_and_its_first_change_an_outlier(count):
    scores = Monitor().score_then_learn([7.25] * count + [7.3, 7.25])
    assert scores.outlier.nonzero()[0].tolist() == [count]
    assert scores.mode[count - 1] == scores.expected[count - 1] == 7.25
    assert np.isnan(scores.p_value[:30]).all() and np.isfinite(scores.density[30:]).all()


def test_rare_counts_get_no_p_value_far_under_one_in_n():
    for seed in range(20):
        x = np.random.default_rng(seed).poisson(0.02, 600)
        scores = Monitor().score_then_learn(x)
        assert np.nanmin(scores.p_value * np.arange(1, 601)) > 0.005
        assert np.nanmin(scores.low) >= -1e-3
        assert not scores.alerts


def test_poisson_counts_have_one_mode(random):
    m = Monitor()
    for _ in range(8):
        m.score_then_learn(random.poisson(6, 301))
        assert len(m.scoring_density.modes()) == len(m.density.modes()) == 1


def test_modes_sit_on_the_peaks(random):
    m = Monitor()
    m.score_then_learn(
        random.permutation(np.r_[random.normal(86, 3, 3000), random.normal(500, 9, 15)])
    )
    assert m.density.modes()[0] == pytest.approx(86, abs=2)


@pytest.mark.parametrize("kind", ["daily", "counts, mean 0.02", "normal"])
def test_refusing_outliers_keeps_the_stated_rate(random, kind):
    x = HEALTHY[kind](random, 30_000)
    assert Monitor(learn_outliers=False).score_then_learn(x).outlier[3000:].mean() < 0.002


@pytest.mark.parametrize("place", [0, 10, 500, 3000])
def test_a_wild_spike_leaves_no_trace(random, place):
    x = traffic(random, minutes(6 * DAY), weekend=1)
    clean = Monitor().score_then_learn(x)
    x[place] = 1e15
    scores = Monitor().score_then_learn(x)
    assert np.log(clean.density / scores.density)[-DAY:].mean() < 0.05
    assert not [alert for alert in scores.alerts if alert.row > place + 30]


def test_a_value_beyond_the_bounds_is_impossible_and_not_learnt(random):
    m = Monitor(bounds=(0, 1))
    scores = m.score_then_learn(np.r_[random.beta(1, 5, 200), -0.1, 7, random.beta(1, 5, 400)])
    assert scores.p_value[200:202].tolist() == scores.density[200:202].tolist() == [0, 0]
    assert 0 <= np.nanmin(scores.low) < np.nanmax(scores.high) <= 1
    assert m.density.model.size == 600


def test_the_expected_range_and_the_seasons_show_the_day_and_the_week(random):
    times, m = minutes(21 * DAY), Monitor(time_zone="Asia/Tokyo")
    assert np.isnan(m.expected_range([START]).expected).all()
    x = traffic(random, times + 9 * 3600)
    m.score_then_learn(x, times)
    later = times[-1] + 3600 * np.arange(1, 168)
    truth, ahead = traffic(random, later + 9 * 3600, noise=0), m.expected_range(later)
    assert np.median(np.abs(ahead.expected / truth - 1)) < 0.02
    assert ((ahead.low < truth) & (truth < ahead.high)).mean() > 0.95
    day, week = m.seasons()
    assert (day.period, week.period) == ("day", "week")
    assert 24 * day.expected.argmax() / len(day.expected) == pytest.approx(14, abs=1)
    assert week.expected.reshape(7, -1).max(axis=1) == pytest.approx(
        [1000] * 5 + [700] * 2, rel=0.05
    )
    quantiles = m.scoring_density.quantile([0.1, 0.9])
    assert quantiles == pytest.approx(np.quantile(x, [0.1, 0.9]), rel=0.1)


def test_independent_values_show_no_season(random):
    m = Monitor()
    m.score_then_learn(random.normal(size=10 * DAY))
    assert m.seasons() == []


def test_several_dimensions_name_the_one_at_fault(random):
    times, span = minutes(4 * DAY), slice(5000, 5060)
    x = np.column_stack(
        [traffic(random, times), random.normal(size=4 * DAY), traffic(random, times)]
    )
    x[span, 2] *= 0.4
    scores = Monitor().score_then_learn(x, times)
    opened, closed = scores.alerts
    assert 5000 <= opened.row < 5010
    assert (opened.dimension, opened.value) == (2, x[opened.row].tolist())
    assert 5060 <= closed.row < 5090 and closed.length == opened.length + closed.row - opened.row
    assert scores.outlier[span].all() and (scores.dimension[span] == 2).all()
    assert scores.outlier[DAY:5000].mean() < 0.004
    assert np.median(np.abs(scores.expected[-DAY:, 0] / x[-DAY:, 0] - 1)) < 0.04


def test_dimensions_that_stop_agreeing_alert_though_each_looks_normal(random):
    x = random.normal(size=(4000, 1)) + random.normal(0, 0.05, (4000, 2))
    x[3000:3200, 1] *= -1
    scores = Monitor().score_then_learn(x)
    opened, closed = scores.alerts
    assert 3000 <= opened.row < 3020 and 3200 <= closed.row < 3230
    assert scores.outlier[3000:3200].mean() > 0.7


def test_a_lasting_disagreement_becomes_the_new_normal(random):
    x = random.normal(size=(3000, 1)) + random.normal(0, 0.05, (3000, 2))
    x[1500:, 1] *= -1
    scores = Monitor(accept_after_seconds=3 * 3600).score_then_learn(x)
    opened, closed = scores.alerts
    assert (closed.ending, closed.length) == ("new_normal", 181)
    assert opened.row < 1520 and scores.outlier[2200:].mean() < 0.01
