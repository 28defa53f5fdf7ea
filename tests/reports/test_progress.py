"""What the live page says of a job, from the offsets that it sees."""

from densiflow.reports.live.lookout import Look
from densiflow.reports.live.progress import Progress

IN, OUT = "in:0", "out:0"


def states(looks, last_message=None, checkpoint_seconds=5, from_earliest=True, fault=""):
    """A look every 10 s, as the input's end, the committed offset and the output's end."""
    progress, names = Progress(checkpoint_seconds, from_earliest), []
    for turn, (end, committed, written) in enumerate(looks):
        places = {} if committed is None else {IN: committed}
        progress.see(Look({IN: 0, OUT: 0}, {OUT: written}, {IN: end}, places, fault), 10 * turn)
        names.append(progress.state(10 * turn, last_message).name)
    return names, progress.lag


def test_a_job_that_writes_nothing_but_reads_on_is_live():
    names, lag = states([(100 * n + 150, 100 * n + 100, 0) for n in range(30)])
    assert (names[0], set(names[1:]), lag) == ("Checking the job", {"Live"}, 50)


def test_a_job_that_stops_while_input_flows_is_stopped_until_it_reads_again():
    looks = [(10, 10, 1), (20, 20, 2), (30, 20, 2), (40, 20, 2), (50, 20, 2), (60, 20, 2)]
    assert states(looks)[0][1:] == ["Live"] * 4 + ["Job stopped"]
    assert states(looks)[1] == 40
    assert states([*looks, (70, 25, 3), (80, 80, 4)])[0][-2:] == ["Job behind", "Live"]


def test_a_job_that_was_stopped_before_the_watch_is_never_live():
    for committed in (20, None):
        names, _ = states([(50, committed, 9)] * 4, last_message=-3600)
        assert names == ["Checking the job"] * 3 + ["Job stopped"]


def test_slow_checkpoints_are_waited_for():
    assert "Job stopped" not in states([(50, 20, 9)] * 20, checkpoint_seconds=60)[0]


def test_a_job_with_nothing_to_read_is_not_called_live_or_stopped():
    # The last offset is a transaction's marker.
    names, lag = states([(21, 20, 9)] * 20, last_message=-1)
    assert (names[0], names[-1], lag) == ("Live", "No input", 0)
    assert states([(500, None, 0)] * 5, from_earliest=False) == (["No input"] * 5, 0)


def test_without_the_right_to_see_the_offsets_only_output_shows_life():
    looks = [(10, None, 1), (20, None, 2), *[(30, None, 2)] * 3]
    names, lag = states(looks, fault="GROUP_AUTHORIZATION_FAILED")
    assert (names[1], names[-1], lag) == ("Live", "Job unknown", None)
