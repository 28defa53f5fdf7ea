"""Both jobs on a cluster, against a broker that needs SCRAM over TLS and grants little."""

from tests.kit.classify_case import ClassifyCase
from tests.kit.density_case import DensityCase
from tests.kit.flink import Standalone
from tests.kit.secured import (
    MARK,
    PASSWORD,
    grant,
    rest_replies,
    rights_in_the_manual,
    secured_broker,
)
from tests.kit.waiting import wait_for


def test_no_log_or_reply_holds_the_password(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    with secured_broker(tmp_path_factory.mktemp("kafka")) as secured, Standalone(tmp_path) as flink:
        secured.scram["sasl"]["password"] = {"env": "KAFKA_PASSWORD"}
        replies = ""
        for kind in (DensityCase, ClassifyCase):
            case = secured.case(kind, tmp_path, kind.__name__, secured.scram, parallelism=2)
            grant(case.cluster, rights_in_the_manual(case.job))
            flink.submit(case.file)
            for worker in flink.python_workers():
                worker.kill()
            case.feed(3000)
            case.finish()
            wait_for(flink.view.failures, "a restart")
            flink.wait_for_checkpoint()
            case.wait_for_answers()
            replies += rest_replies(f"http://127.0.0.1:{flink.port}", flink.job_id)
            flink.stop_with_savepoint()
            case.assert_as_undisturbed()
    logs = [path for path in flink.folder.iterdir() if path.suffix in (".log", ".out")]
    assert any(b"sasl.jaas.config = [hidden]" in path.read_bytes() for path in logs)
    assert [path.name for path in logs if MARK.encode() in path.read_bytes()] == []
    assert MARK not in replies
    print(f"\nSearched {len(logs)} logs and {len(replies):,} characters of REST replies.")
