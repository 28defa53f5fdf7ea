from collections import Counter

import numpy as np
import pytest

from densiflow.reports.report import ClassifyReport
from densiflow.schemas.block import objects
from densiflow.schemas.classify_job import Features
from densiflow.schemas.classify_messages import Measured
from densiflow.schemas.messages import Event, Prediction
from tests.reports.made import (
    cards,
    column,
    facts,
    feature_block,
    filled,
    orders,
    prediction,
    status,
    trace,
)


def predicted(report):
    card = cards(report)["Classes"]
    counts = (int(count.replace(",", "")) for count in column(card, "Predicted"))
    return dict(zip(column(card, "Label"), counts, strict=True))


def test_the_pictures_show_what_the_messages_say():
    report = filled(ClassifyReport("orders"), orders())
    drawn, events = cards(report), [message for message in orders() if type(message) is Event]
    healths = [event.health for event in events if event.health]
    assert predicted(report) == Counter(p.label for p in orders() if type(p) is Prediction)
    assert drawn["Source against target"].parts[0].title == "price"
    assert drawn["Weights"].figure["data"][0]["y"] == healths[-1].weight_histogram.counts
    estimates = [health.estimated_target_accuracy for health in healths]
    (line,) = (t for t in drawn["Accuracy"].figure["data"] if t.get("name") == "Estimated")
    assert line["y"] == pytest.approx(estimates, rel=1e-5)
    assert facts(report)["Estimated accuracy, latest rows"].startswith(f"{estimates[-1]:.1%}")
    kinds = Counter(event.kind for event in events if not event.health)
    assert kinds["target_shift"]
    assert {kind: len(trace(drawn["Drift timeline"], kind)["x"]) for kind in kinds} == kinds
    assert "Target moved in price" in column(drawn["Latest drifts"], "What changed")


def test_labels_of_different_types_stay_apart():
    report = filled(ClassifyReport("t"), [prediction(x) for x in (1, True, True, "1", "1", "1")])
    assert predicted(report) == {"1": 1, "true": 2, '"1"': 3}


def test_the_class_mix_follows_the_stream_and_sums_to_one():
    report = ClassifyReport("t")
    report.add([prediction("early")] * 3000 + [prediction(f"late {n % 20}") for n in range(3000)])
    bands = cards(report)["Predictions over time"].figure["data"]
    assert (bands[0]["name"], bands[0]["y"][0], bands[0]["y"][-1]) == ("early", 1, 0)
    assert bands[-1]["name"] == "(others)"
    assert np.sum([band["y"] for band in bands], axis=0) == pytest.approx(1, abs=1e-3)


def test_a_rare_class_has_the_chart_to_itself():
    report = filled(ClassifyReport("t"), ([prediction("fine")] * 99 + [prediction("fraud")]) * 60)
    (band,) = cards(report)["Predictions over time"].figure["data"]
    assert (band["name"], set(band["y"])) == ("fraud", {0.01})


def test_rows_without_a_label_are_counted_apart():
    report = filled(ClassifyReport("t"), [Prediction(0, "", None, *[None] * 3, "warming_up")] * 4)
    assert dict(report.contents().facts) == {"Rows labeled": "0", "Unlabeled in warm-up": "4"}
    assert "None has come yet" in cards(report)["Source against target"].reading


def test_the_least_accurate_pair_is_first_and_true_labels_outweigh_an_estimate():
    estimates = {"unknown": None, "good": 0.9, "poor": 0.6}
    statuses = [status(name, estimated_target_accuracy=x) for name, x in estimates.items()]
    statuses.append(status("wrong", estimated_target_accuracy=0.99, measured=Measured(9, 0.5, [])))
    page = filled(ClassifyReport("t"), statuses).contents()
    assert [(item.stream, item.badge) for item in page.ranking.items] == [
        ("wrong", "50.0%"),
        ("poor", "60.0%"),
        ("good", "90.0%"),
        ("unknown", ""),
    ]
    assert page.verdict.words == "Measured accuracy 50.0% in the least accurate pair (wrong)"


def test_files_are_compared_as_a_whole_with_missing_values_and_many_categories():
    report, rows = filled(ClassifyReport("t"), [status()]), np.arange(60_000)
    shops = objects([None, *(f"shop {n}" for n in range(19))])
    for side, late in (("source", 0.0), ("target", 1.0)):
        numbers = np.c_[rows % 2, np.where(rows >= 54_000, late, 0), np.full(len(rows), np.nan)]
        block = feature_block(numbers, shops[rows % 20, None], objects([None] * len(rows)))
        report.add_rows(side, block)
    features = Features(numeric=["same", "moved", "empty"], categorical=["shop"])
    report.compare_files(features, lambda pair, numbers, categories: 2 * numbers[:, 0])
    card = cards(report)["Source against target"]
    shares = {part.title: [t["y"] for t in part.figure["data"]] for part in card.parts}
    assert "a random 20,000 of 60,000 source rows" in card.reading
    assert card.parts[0].title == "moved"
    assert [side[-1] for side in shares["moved"]] == pytest.approx([0, 0.1, 0], abs=0.01)
    assert [side[-1] for side in shares["same"]] == pytest.approx([0.5, 0.5, 1], abs=0.01)
    assert (sum(shares["shop"][0]), sum(shares["empty"][0])) == pytest.approx((0.95, 0), abs=0.01)
