"""The classify job on real Flink, with topics that fall silent and clocks that are wrong."""

from tests.kit.cases import YEAR_2200_MS
from tests.kit.classify_case import ClassifyCase
from tests.kit.waiting import wait_for


def test_answers_through_silence_wrong_clocks_and_a_missing_source(make_case):
    wait = {"order_seconds": 1, "model_seconds": 4}
    case = make_case(ClassifyCase, partitions=3, wait=wait, delivery="at_least_once")
    case.change(output=case.topics("predictions", "weighted", "dead_letters"))
    case.feed(3000, partition=1)
    case.send("target", {"id": 1, "x0": 1, "shop": 0}, "predictions", timestamp=YEAR_2200_MS)
    case.send("target", {"x0": 1, "shop": "no labels"}, "predictions", timestamp=case.start_ms)
    with case.run() as run:
        case.wait_for_answers(run)
        # These lie after all that came before, but not after the year 2200.
        case.feed(1000, partition=2)
        case.wait_for_answers(run)
        late = {"x1": None, "soil": "never seen", "shop": 1, "extra": [1]}
        case.send("target", late, "predictions", timestamp=case.start_ms - 10**6)
        case.wait_for_answers(run)

        # The source keeps coming with old timestamps, so the watermark never reaches this row.
        def answered_beside_a_trailing_source():
            case.rows += 1
            timestamp = case.start_ms + case.rows * case.step_ms
            case.send(
                "source", {"x0": 0, "shop": 1, "kind": 1}, None, timestamp=timestamp, partition=0
            )
            case.flush()
            return case.count("predictions") == case.expected["predictions"]

        learned = case.count("weighted")
        wait_for(
            lambda: answered_beside_a_trailing_source() and case.count("weighted") > learned,
            "the source to be read again",
        )
        case.send("target", {"x0": 1, "shop": 1}, "predictions")
        wait_for(answered_beside_a_trailing_source, "the row that is ahead of the source")
    case.assert_answered_once()
    unlabeled = [p for p in case.read("predictions") if p["label"] is None]
    assert {(p["stream"], p["status"]) for p in unlabeled if p["time"] != YEAR_2200_MS} == {
        ("no labels", "warming_up")
    }
