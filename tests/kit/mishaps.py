"""What operators and time do to topics and transactions."""

from itertools import product

from densiflow.jobs.kafka.partitions import place
from densiflow.jobs.kafka.transactions import id_prefix
from tests.kit.cases import ANY_TIME
from tests.kit.waiting import wait_for


def pass_retention(cluster, topic):
    """Deletes all that the topic holds now."""
    ends = cluster.offsets.ends(cluster.offsets.of([topic]))
    asked = cluster.offsets.admin.delete_records([place(name, end) for name, end in ends.items()])
    for answer in asked.values():
        answer.result()


def delete_topic(cluster, topic):
    cluster.offsets.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not cluster.offsets.described([topic]), "the topic to go", every=0.05)
    cluster.refresh()


def make_again(cluster, topic):
    partitions = cluster.partitions[topic]
    delete_topic(cluster, topic)
    cluster.create([topic], partitions, ANY_TIME)


def wait_for_abort(cluster, topic, after):
    """Until the topic has grown past `after` records, and has no open transaction."""

    def ended():
        ends = cluster.offsets.ends(cluster.offsets.of([topic]))
        return sum(ends.values()) > after and cluster.offsets.stable_ends(ends) == ends

    wait_for(ended, "the broker to expire the transaction")


def abort_open_transactions(case):
    """As their timeout would, for a job of one or two workers."""
    for subtask, pooled in product(range(2), range(3)):
        name = f"{id_prefix(case.job)}-{subtask}-{pooled}"
        case.cluster.producer(**{"transactional.id": name}).init_transactions()
    wait_for_abort(case.cluster, case.job.output.scores, 0)
