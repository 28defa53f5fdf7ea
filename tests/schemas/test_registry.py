"""Looking schemas up, registering ours, and reading each format that a registry knows."""

import json
import pickle
import ssl
from pathlib import Path

import numpy as np
import pytest
import trustme

from densiflow.operators.decode import Decoder
from densiflow.schemas.codecs.avro import avro_schema
from densiflow.schemas.codecs.codec import Codec
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.errors import UserError
from densiflow.schemas.inputs import SchemaRegistry
from densiflow.schemas.mapping import Mapping
from densiflow.schemas.messages import OUTPUTS
from densiflow.schemas.sections import Secret
from tests.kit.formats import PLAIN, REGISTERED, kafka_records, record, writer
from tests.kit.registry import StandInRegistry

SALES = Mapping(values=["price.net"], key="shop", time="at")
RELEASED = json.loads(Path(__file__).with_name("released_outputs.json").read_text())


def sales(codec, records):
    part = Decoder(1, codec, SALES)(records)[0]
    block = part.block or ()
    rows = block and zip(block.streams, block.times / 1000, block.numbers[:, 0], strict=True)
    return list(rows), [letter.reason for _, letter in part.dead_letters]


def framed(number, body=b"\x0e"):
    return b"\0" + number.to_bytes(4) + body


def refer(name, subject):
    return [{"name": name, "subject": subject, "version": 1}]


@pytest.mark.parametrize("kind", [*REGISTERED, *PLAIN])
def test_each_format(registry, codec, kind):
    write = writer(kind, registry, kind)
    records = kafka_records([write("a", 60, 1250), write("é", 1_772_323_200, -7)], kind)
    codec = Codec() if kind in PLAIN else codec
    assert sales(codec, records) == ([("a", 60, 12.5), ("é", 1_772_323_200, -0.07)], [])
    assert set(codec.formats(list(records.payloads), records.origins)) == {kind.partition("-")[0]}
    assert sales(pickle.loads(pickle.dumps(codec)), records) == sales(codec, records)


def test_one_batch_may_hold_every_format_and_bad_records(registry, codec):
    sent = [writer(kind, registry, kind)(kind, 60, 100) for kind in REGISTERED]
    bad = {
        None: "tombstone",
        b"": "does not start with a schema id",
        b"{}": "does not start with a schema id",
        b"\0\0": "does not start with a schema id",
        framed(999): "has no schema with the id 999",
        framed(2**32 - 1): "has no schema with the id -1",
        b"\1" + b"\xff" * 20: "has no schema with the id ffffffff-",
        sent[0][0] + bytes(2**20): "over the limit",
    }
    records = kafka_records(sent + [(value, []) for value in bad], [*REGISTERED, *"t" * len(bad)])
    rows, reasons = sales(codec, records)
    assert rows == [(kind, 60, 1) for kind in REGISTERED]
    assert all(words in reason for words, reason in zip(bad.values(), reasons, strict=True))
    assert sales(codec, records.take(np.array([0, 3])))[0] == [rows[0], rows[3]]


def test_references_may_be_soft_deleted_or_in_a_context(registry, codec):
    registry.add("inner", record("Inner", b="string"))
    registry.add(":.eu:inner", record("Inner", b="long"))
    registry.soft_deleted.add(":.eu:inner")
    number = registry.add(
        ":.eu:t-value", record("R", a="Inner"), references=refer("Inner", "inner")
    )
    lost = registry.add("lost", record("R", a="Inner"), references=refer("Inner", "purged"))
    records, problems = kafka_records([(framed(number), []), (framed(lost), [])]), {}
    assert codec(list(records.payloads), problems, records.origins) == [{"a": {"b": 7}}, {}]
    assert "no version 1 of 'purged'" in problems[1]


def test_an_outage_is_never_bad_data(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    guid = b"\1" + bytes(16)
    with StandInRegistry() as registry:
        payload = framed(registry.add("t-value", record("R", a="long")))
        astray = Codec(Registry(SchemaRegistry(url=registry.url + "/wrong/path")))
        for one in (payload, guid):
            with pytest.raises(UserError, match="404 Not Found"):
                astray([one], {})
        codec, problems = Codec(Registry(SchemaRegistry(url=registry.url))), {}
        registry.is_down = True
        with pytest.raises(UserError, match="Error in the backend data store"):
            codec([payload], {})
        registry.is_down = registry.knows_guids = False
        assert codec([payload, guid], problems) == [{"a": 7}, {}]
        assert "has no schema" in problems[1]
    with pytest.raises(UserError, match="refused"):
        codec([framed(2)], {})


def test_tls_and_a_login_travel_to_a_worker_without_their_files(tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    (secret := tmp_path / "secret").write_text("a:secret")
    with StandInRegistry("job:a:secret", tls) as server:
        login = {"url": server.url, "password": Secret(file=str(secret))}
        with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
            Registry(SchemaRegistry(username="job", **login)).check()
        with pytest.raises(UserError, match="Unauthorized") as refusal:
            Registry(SchemaRegistry(username="other", ca_file=str(ca_file), **login)).check()
        assert "a:secret" not in str(refusal.value)
        sent = pickle.dumps(Registry(SchemaRegistry(username="job", ca_file=str(ca_file), **login)))
        ca_file.unlink()
        secret.unlink()
        pickle.loads(sent).check()


@pytest.mark.parametrize("output", RELEASED)
def test_an_output_registers_over_its_released_schema(registry, output):
    client, schema = Registry(SchemaRegistry(url=registry.url)), avro_schema(OUTPUTS[output])
    released = registry.add(f"{output}-value", RELEASED[output])
    assert client.register(output, schema) != released
    schema["fields"].append({"name": "without_default", "type": "long"})
    with pytest.raises(UserError, match=r"incompatible with an earlier schema.*without_default"):
        client.register(output, schema)
