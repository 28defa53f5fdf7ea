"""`flink run` on a standalone cluster with two TaskManager processes."""

from tests.kit.classify_case import ClassifyCase
from tests.kit.flink import Standalone
from tests.kit.waiting import wait_for


def test_keeps_its_state_unasked_through_a_stop_a_rescale_a_new_output_and_a_kill(
    make_case, tmp_path
):
    case = make_case(ClassifyCase, parallelism=1)
    case.feed(6000)
    case.flush()
    with Standalone(tmp_path) as flink:
        flink.submit(case.file)
        wait_for(lambda: case.count("predictions"), "the first predictions")
        assert "is already running" in flink.flink("run", "-pym", "densiflow.jobs", case.file)
        savepoint = flink.stop_with_savepoint()
        assert case.count("predictions") < case.expected["predictions"]

        features = case.document["features"]
        case.change(features=features | {"categorical": []})
        refusal = flink.flink("run", "-s", savepoint, "-pym", "densiflow.jobs", case.file)
        assert "features.categorical was ['soil'] and is now []" in refusal

        outputs = case.topics("predictions", "events", "weighted", "dead_letters")
        case.change(features=features, output=outputs, parallelism=2)
        assert f"Resuming from {savepoint}" in flink.submit(case.file)
        case.feed(6000)
        case.flush()
        flink.kill_task_manager(0)
        case.feed(3000)
        case.finish()
        case.wait_for_answers(seconds=300)
        assert flink.view.failures()
    case.assert_as_undisturbed("predictions", "events")
    assert case.count("weighted") > 0
