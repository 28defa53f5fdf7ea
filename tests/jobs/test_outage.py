"""An outage between a checkpoint and its commit that outlasts the transaction."""

from densiflow.jobs.embedded.ports import free_port
from tests.kit.cases import metric
from tests.kit.outage import outlast_a_transaction, relayed_case
from tests.kit.waiting import wait_for


def test_a_running_job_writes_the_lost_output_again(tmp_path):
    port = free_port()
    with relayed_case(tmp_path, metrics_port=port) as (case, relay), case.run() as run:
        case.feed(2000)
        case.wait_for_answers(run)
        outlast_a_transaction(case, relay)
        relay.come_back()
        case.feed(1000)
        case.wait_for_answers(run)
        wait_for(lambda: metric(port, "rewritten"), "the count of messages written again")
        case.assert_as_undisturbed("scores")
