"""Planted incidents in metrics that have a time, and healthy metrics that must stay quiet."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from benchmarks.monitor.streams import DAY, START, latencies, minutes, traffic
from densiflow.estimators import Monitor

HOUR = 60


@pytest.fixture
def random():
    return np.random.default_rng(0)


def watch(x, times=None, **settings):
    return Monitor(**settings).score_then_learn(x, minutes(len(x)) if times is None else times)


def assert_incidents(scores, *spans, since=0, within=10, closed_within=30):
    """Exactly one incident opens at the start of each span, and closes at its end."""
    alerts = [alert for alert in scores.alerts if alert.row >= since]
    assert [alert.state for alert in alerts] == ["open", "closed"] * len(spans)
    for span, opened, closed in zip(spans, alerts[::2], alerts[1::2], strict=True):
        assert span.start <= opened.row < span.start + within
        assert span.stop <= closed.row <= span.stop + closed_within
        assert (closed.incident, closed.ending) == (opened.incident, "recovered")
    return alerts


def assert_quiet(scores, since=0):
    assert not [alert for alert in scores.alerts if alert.row >= since]
    assert 0.0005 <= scores.outlier[since:].mean() <= 0.002


def at(day, hour, length):
    start = day * DAY + int(hour * HOUR)
    return slice(start, start + length)


@pytest.mark.parametrize("day", [3, 9, 19, 21])
@pytest.mark.parametrize(("hour", "factor"), [(13, 0.3), (13, 0.6), (2, 4)])
def test_a_drop_at_the_peak_or_a_rise_at_night_is_one_incident(random, day, hour, factor):
    x, span = traffic(random, minutes((day + 2) * DAY)), at(day, hour, 2 * HOUR)
    usual = x[span].mean()
    x[span] *= factor
    scores = watch(x)
    opened, closed = assert_incidents(scores, span)
    assert opened.side == ("low" if factor < 1 else "high")
    assert opened.expected == pytest.approx(usual, rel=0.2)
    assert not opened.low <= opened.value <= opened.high
    assert closed.severity >= opened.severity >= 1
    assert opened.time == START + 60 * opened.row
    assert closed.started == opened.started == opened.time - 60 * (opened.length - 1)
    assert scores.outlier[span].mean() > 0.95


@pytest.mark.parametrize("growth", [0, 0.01])
def test_healthy_traffic_is_quiet_with_or_without_a_trend(random, growth):
    times = minutes(24 * DAY)
    x = traffic(random, times) * (1 + growth * np.arange(len(times)) / DAY)
    scores = watch(x)
    assert_quiet(scores)
    assert np.median(np.abs(scores.expected / x - 1)[-7 * DAY :]) < 0.035


@pytest.mark.parametrize("step", [10, 300, 3600])
def test_any_sampling_step_is_quiet_from_its_first_morning_and_finds_a_drop(random, step):
    days = 3 if step == 10 else 25
    times = START + np.arange(0, days * 86_400, step) + random.uniform(0, 1, days * 86_400 // step)
    x = traffic(random, times, weekend=1, noise=0.03)
    span = slice(*times.searchsorted(START + 3600 * (24 * days - np.array([37, 33]))))
    x[span] *= 0.5
    assert_incidents(watch(x, times), span)


def test_summer_time_in_a_stated_zone_changes_nothing(random):
    zone = ZoneInfo("Europe/Berlin")
    times = minutes(24 * DAY, datetime(2024, 3, 11, tzinfo=zone).timestamp())
    local = times + np.where(times < datetime(2024, 3, 31, 3, tzinfo=zone).timestamp(), 3600, 7200)
    x = traffic(random, local) + 400 * (local % 86_400 // 3600 == 9)
    assert_quiet(watch(x, times, time_zone="Europe/Berlin"), since=3 * DAY)
    assert watch(x, times).alerts[-1].row > 20 * DAY


def daily_job(random, days, first_day=0, length=20):
    x = random.normal(10, 1, days * DAY)
    for day in range(first_day, days):
        x[at(day, 6, length)] += 80 * random.normal(1, 0.03)
    return x


@pytest.mark.parametrize("length", [2, 20])
def test_a_daily_job_alerts_only_when_it_is_missed_or_out_of_hours(random, length):
    x, missed, extra = daily_job(random, 16, 0, length), at(10, 6, length), at(13, 15, length)
    x[missed] = random.normal(10, 1, length)
    x[extra] += 80
    scores = watch(x)
    assert_incidents(scores, missed, extra, since=2 * DAY)
    assert scores.outlier[missed][1:].all() and scores.outlier[extra].all()


def test_a_new_daily_job_is_expected_by_its_third_run(random):
    scores = watch(daily_job(random, 14, first_day=5))
    assert_incidents(scores, at(5, 6, 20), at(6, 6, 20))
    assert scores.expected[at(12, 6, 20)].mean() > 70


def test_a_counter_is_scored_by_its_rate_and_a_restart_is_no_incident(random):
    rises = random.poisson(traffic(random, minutes(12 * DAY), weekend=1)).astype(float)
    stall, burst = at(9, 12, 30), at(10, 16, 10)
    rises[stall], rises[burst] = 0, 5 * rises[burst]
    x = np.concatenate([part.cumsum() for part in np.split(rises, [3000, 3100, 9000, 16_000])])
    scores = watch(x)
    opened, *_ = assert_incidents(scores, stall, burst)
    assert (opened.value, opened.side) == (0, "low")
    assert scores.rate[5000] == pytest.approx(rises[5000] / 60)
    assert scores.outlier[: stall.start].mean() < 0.002
    assert not scores.outlier[[3000, 3100, 9000, 16_000]].any()


@pytest.mark.parametrize("kind", ["traffic", "gauge", "up or down"])
def test_an_outage_stays_open_and_its_repeat_alerts_again(random, kind):
    times, first, second = minutes(15 * DAY), at(9, 13, 2 * HOUR), at(11, 4, 2 * HOUR)
    healthy = {"traffic": traffic(random, times), "gauge": random.normal(100, 5, len(times))}
    x = healthy.get(kind, np.ones(len(times)))
    x[first] = x[second] = 0
    scores = watch(x)
    assert_incidents(scores, first, second)
    assert scores.outlier[first].all() and scores.outlier[second].all()


@pytest.mark.parametrize("learn_outliers", [True, False])
@pytest.mark.parametrize("kind", ["traffic", "gauge"])
def test_a_lasting_change_is_one_alert_and_then_the_new_normal(random, kind, learn_outliers):
    times, deploy = minutes(22 * DAY), at(9, 11, 0).start
    x = traffic(random, times, weekend=1) if kind == "traffic" else random.normal(900, 30, 22 * DAY)
    x[deploy:] += 400
    scores = watch(x, learn_outliers=learn_outliers, accept_after_seconds=6 * 3600)
    opened, closed = scores.alerts
    assert deploy <= opened.row < deploy + 10
    assert (closed.time - closed.started, closed.ending) == (6 * 3600, "new_normal")
    assert scores.outlier[closed.row + HOUR :].mean() < 0.003


@pytest.mark.parametrize("kind", ["traffic", "gauge"])
def test_a_frozen_value_alerts_until_it_moves(random, kind):
    x = traffic(random, minutes(11 * DAY)) if kind == "traffic" else random.normal(9, 1, 11 * DAY)
    span = at(9, 11, 6 * HOUR)
    x[span] = np.median(x[span.start - 5 : span.start])
    opened, _ = assert_incidents(watch(x), span, within=30)
    assert opened.kind == "frozen"
    assert opened.started == START + 60 * span.start


@pytest.mark.parametrize("width", [0.08, 0.25, 0.45])
def test_slower_latencies_alert_and_name_the_quantiles(random, width):
    x = latencies(random, 14_000, width)
    x[12_000:] *= 1.3
    times = START + random.exponential(0.05, len(x)).cumsum()
    (opened,) = watch(x, times).alerts
    assert 12_000 <= opened.row < 13_000
    assert (opened.kind, opened.side) == ("distribution", "high")
    assert np.median([moved.value / moved.expected for moved in opened.quantiles]) == pytest.approx(
        1.3, abs=0.3
    )


@pytest.mark.parametrize("before", [100, 240])
def test_a_young_stream_alerts_on_a_step(random, before):
    x = random.normal(100, 6, before + 60)
    x[before:] += 60
    (opened,) = watch(x).alerts
    assert before <= opened.row < before + 10


def test_gaps_raise_no_alert_and_an_incident_after_one_does(random):
    times = minutes(18 * DAY)
    times = np.delete(times, np.r_[4000:4300, 15_000:15_700, 22_300:22_400])
    times = times[random.random(len(times)) > 0.1]
    x = traffic(random, times)
    span = slice(after := int(times.searchsorted(START + 60 * 22_400)), after + 60)
    x[span] *= 0.3
    assert_incidents(watch(x, times), span)


def test_with_no_times_a_drop_is_found_and_alerts_have_none(random):
    x, span = traffic(random, minutes(10 * DAY), weekend=1), at(9, 13, 120)
    x[span] *= 0.3
    opened, _ = assert_incidents(Monitor().score_then_learn(x), span)
    assert opened.time is opened.started is None


@pytest.mark.parametrize("odd", [365.3 * 86_400, -40.6 * 86_400, 999 * START, 7200])
@pytest.mark.parametrize("settings", [{}, {"half_life_seconds": 86_400}])
def test_one_odd_time_changes_nothing(random, odd, settings):
    times = minutes(6 * DAY)
    x, span = traffic(random, times, weekend=1), at(5, 13, 60)
    x[span] *= 0.3
    stamped = times.copy()
    stamped[[0, 20, 5000]] += odd
    m, usual = Monitor(**settings), Monitor(**settings)
    scores, expected = m.score_then_learn(x, stamped), usual.score_then_learn(x, times)
    assert_incidents(scores, span)
    np.testing.assert_allclose(scores.expected[5001:], expected.expected[5001:], rtol=0.03)
    assert m.density.model.size == pytest.approx(usual.density.model.size, rel=0.15)


def test_a_stream_stamped_in_the_future_forgets_by_its_own_clock(random):
    x, m = random.normal(size=4000), Monitor(window_seconds=6 * 3600, accept_after_seconds=600)
    x[2000:] += 50
    m.score_then_learn(x, minutes(4000, datetime(2130, 1, 1).timestamp()))
    assert m.density.quantile(0.01) > 45


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, "brief dip small"),
        ({"side": "low"}, "dip"),
        ({"side": "high"}, "brief small"),
        ({"min_seconds": 600}, "dip small"),
        ({"min_size": 30}, "brief dip"),
        ({"min_size": 100}, ""),
    ],
)
def test_side_least_duration_and_least_size_choose_the_alerts(random, settings, wanted):
    spans = {"brief": slice(3000, 3003), "dip": slice(5000, 5060), "small": slice(7000, 7060)}
    x = random.normal(100, 1, 8000)
    for span, size in zip(spans.values(), (50, -50, 20), strict=True):
        x[span] += size
    scores = watch(x, **settings)
    alerts = assert_incidents(scores, *(spans[name] for name in wanted.split()), within=11)
    assert all(alert.time - alert.started >= settings.get("min_seconds", 0) for alert in alerts)
    assert [alert.incident for alert in alerts[::2]] == list(range(1, len(alerts) // 2 + 1))
    assert scores.outlier[spans["dip"]].all()
