"""Records of one reading in each format, made by confluent-kafka's own serializers."""

import base64
import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from densiflow.operators.decode import SCHEMA_ID_HEADER, KafkaRecords
from densiflow.schemas.block import objects
from densiflow.schemas.codecs.reader import fields_of

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
MICRO_TIMESTAMP = "io.debezium.time.MicroTimestamp"


def record(name, **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def proto_files(*texts):
    """A pool with these descriptors, each in Protobuf's text format, and what they import."""
    pool = descriptor_pool.DescriptorPool()

    def add(file):
        for name in file.dependency:
            if name.startswith(("google/", "confluent/")):
                known = descriptor_pool.Default().FindFileByName(name).serialized_pb
                add(descriptor_pb2.FileDescriptorProto.FromString(known))
        pool.Add(file)

    for text in texts:
        add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def proto_message(name, *inner, **fields):
    """A field's type is such as `double`, `.shop.Price` or `repeated string`."""
    lines = []
    for number, (field, spelled) in enumerate(fields.items(), 1):
        label, _, kind = spelled.rpartition(" ")
        kind = f'type_name: "{kind}"' if "." in kind else f"type: TYPE_{kind.upper()}"
        label = f"LABEL_{(label or 'optional').upper()}"
        lines.append(f'field {{ name: "{field}" number: {number} label: {label} {kind} }}')
    return f'{{ name: "{name}" {" ".join([*inner, *lines])} }}'


def proto_file(name, *messages, imports=()):
    parts = [f'dependency: "{other}"' for other in imports]
    parts += [f"message_type {message}" for message in messages]
    return f'name: "{name}" package: "shop" syntax: "proto3" {" ".join(parts)}'


def serializing(serializer, topic):
    """Gives a record's value and its headers."""

    def serialize(value):
        headers = []
        return serializer(value, SerializationContext(topic, MessageField.VALUE, headers)), headers

    return serialize


def unscaled(cents):
    return cents.to_bytes(8, signed=True)


def _time(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def _avro(client, topic, conf):
    """Of a union of event types, with a referenced price."""
    cents = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
    client.register_schema("price-avro", Schema(json.dumps(record("Price", net=cents)), "AVRO"))
    at = {"type": "long", "logicalType": "timestamp-micros"}
    events = [record("Refund", why="string"), record("Sale", shop="string", at=at, price="Price")]
    schema = Schema(json.dumps(events), "AVRO", [SchemaReference("Price", "price-avro", 1)])
    serialize = serializing(AvroSerializer(client, schema, conf=conf), topic)
    return lambda shop, seconds, cents: serialize(
        {"shop": shop, "at": _time(seconds), "price": {"net": Decimal(cents) / 100}}
    )


def _protobuf(client, topic, conf):
    """Of a nested message that is not its file's first, with a referenced price."""
    price = proto_message("Price", net=".confluent.type.Decimal")
    sale = proto_message(
        "Sale", shop="string", at=".google.protobuf.Timestamp", price=".shop.Price"
    )
    find = proto_files(
        proto_file("price.proto", price, imports=["confluent/type/decimal.proto"]),
        proto_file(
            "sale.proto",
            proto_message("Refund", why="string"),
            proto_message("Events", f"nested_type {sale}"),
            imports=["price.proto", "google/protobuf/timestamp.proto"],
        ),
    )
    kind = find("shop.Events.Sale")
    serialize = serializing(ProtobufSerializer(kind, client, conf), topic)
    return lambda shop, seconds, cents: serialize(
        kind(
            shop=shop,
            at={"seconds": seconds},
            price={"net": {"value": unscaled(cents), "scale": 2}},
        )
    )


def _json_schema(client, topic, conf):
    """As Kafka Connect's converter writes it, with a referenced price."""
    cents = {"title": CONNECT_DECIMAL, "connect.parameters": {"scale": "2"}}
    price = {"type": "object", "properties": {"net": {"oneOf": [{"type": "null"}, cents]}}}
    client.register_schema("price-json", Schema(json.dumps(price), "JSON"))
    at = {"type": "integer", "title": MICRO_TIMESTAMP}
    sale = {"title": "Sale", "properties": {"at": at, "price": {"$ref": "price.json"}}}
    schema = Schema(json.dumps(sale), "JSON", [SchemaReference("price.json", "price-json", 1)])
    serialize = serializing(JSONSerializer(schema, client, conf=conf), topic)
    return lambda *reading: serialize(_connect_row(*reading))


def _connect_row(shop, seconds, cents):
    net = base64.b64encode(unscaled(cents)).decode()
    return {"shop": shop, "at": seconds * 10**6, "price": {"net": net}}


def change_event(row, op="c"):
    return {"before": None, "after": row, "source": {"ts_ms": 5}, "op": op}


def _debezium_avro(client, topic, conf):
    variable = record("VariableScaleDecimal", scale="int", value="bytes")
    variable["connect.name"] = "io.debezium.data.VariableScaleDecimal"
    at = {"type": "long", "connect.name": MICRO_TIMESTAMP}
    row = record("Value", shop="string", at=at, price=record("Price", net=["null", variable]))
    source = record("Source", ts_ms="long")
    schema = record(
        "Envelope", before=["null", row], after=["null", "Value"], source=source, op="string"
    )
    serialize = serializing(AvroSerializer(client, json.dumps(schema), conf=conf), topic)
    return lambda shop, seconds, cents: serialize(
        change_event(
            _connect_row(shop, seconds, cents)
            | {"price": {"net": {"scale": 2, "value": unscaled(cents)}}}
        )
    )


def connect_envelope(shop, seconds, cents, as_change=False):
    net = {"field": "net", "type": "bytes", "name": CONNECT_DECIMAL, "parameters": {"scale": "2"}}
    fields = [
        {"field": "shop", "type": "string"},
        {"field": "at", "type": "int64", "name": MICRO_TIMESTAMP},
        {"field": "price", "type": "struct", "fields": [net]},
    ]
    schema, payload = {"type": "struct", "fields": fields}, _connect_row(shop, seconds, cents)
    if as_change:
        schema = schema | {"fields": [schema | {"field": side} for side in ("before", "after")]}
        payload = change_event(payload)
    return {"schema": schema, "payload": payload}


_IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
REGISTERED = {
    "avro": (_avro, {}),
    "avro-header": (_avro, _IN_HEADER),
    "avro-debezium": (_debezium_avro, {}),
    "protobuf": (_protobuf, {}),
    "protobuf-header": (_protobuf, _IN_HEADER),
    "json_schema": (_json_schema, {}),
    "json_schema-header": (_json_schema, _IN_HEADER),
}
PLAIN = ("json-connect", "json-debezium")


def writer(kind, registry, topic):
    """Takes a shop, a time in seconds and cents, which become `shop`, `at` and `price.net`."""
    if kind in PLAIN:
        as_change = kind == "json-debezium"
        return lambda *reading: (json.dumps(connect_envelope(*reading, as_change)).encode(), [])
    make, conf = REGISTERED[kind]
    return make(SchemaRegistryClient({"url": registry.url}), topic, conf)


def read_both_ways(codec, payloads, paths):
    """Each record's values at `paths`, or its reason. Fields and whole documents must agree."""
    problems, of_documents = {}, {}
    fields = codec.fields(payloads, problems, None, paths)
    columns = [fields(path) for path in paths]
    whole = fields_of(codec(payloads, of_documents, None, paths))
    assert problems == of_documents
    found = [problems.get(row) or [c[row] for c in columns] for row in range(len(payloads))]
    columns = [whole(path) for path in paths]
    wanted = [problems.get(row) or [c[row] for c in columns] for row in range(len(payloads))]
    assert repr(found) == repr(wanted)
    return found


def kafka_records(sent, topics="t", keys=None):
    """From pairs of a value and its headers."""
    count, offsets = len(sent), np.arange(len(sent))
    return KafkaRecords(
        keys=objects(keys or [None] * count),
        payloads=objects(value for value, _ in sent),
        partitions=offsets * 0,
        offsets=offsets,
        timestamps=offsets,
        topics=objects([topics] * count if isinstance(topics, str) else topics),
        schema_ids=objects(dict(headers).get(SCHEMA_ID_HEADER) for _, headers in sent),
    )
