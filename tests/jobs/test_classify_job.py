"""The classify job under `densiflow run`, on a real broker and real Flink."""

from tests.kit.classify_case import ClassifyCase


def test_a_backfill_of_three_inputs_gives_the_results_of_time_order(make_case, unique_name):
    labels = {"topic": f"{unique_name}-labels", "id": "order", "label": "kind", "key": "shop"}
    target = {"topic": f"{unique_name}-target", "id": "order", "key": "shop"}
    case = make_case(ClassifyCase, parallelism=2, stop="end", target=target, labels=labels)
    case.change(output=case.topics("predictions", "events", "weighted", "dead_letters"))
    case.feed(6000)
    case.finish()
    with case.run() as run:
        assert run.process.wait(300) == 0, run.said
    case.assert_as_undisturbed("predictions", "events", "weighted")
    case.assert_valid()
    assert {prediction["label"] for prediction in case.read("predictions")} == {0, 1}
    assert all(record.key().startswith(b"order-") for record in case.records("predictions"))
    statuses = [event for event in case.read("events") if event["health"]]
    assert max(statuses, key=lambda event: event["count"])["health"]["measured"]["accuracy"] > 0.8
