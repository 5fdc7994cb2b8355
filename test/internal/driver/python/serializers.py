"""Writes a record in each format with Confluent's serializers: serializers.py BROKER REGISTRY SCRATCH"""

import datetime
import decimal
import importlib
import json
import pathlib
import sys
import uuid

import grpc_tools
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

broker, url, scratch = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
producer = Producer({"bootstrap.servers": broker})
by_topic = {"subject.name.strategy.type": "TOPIC"}
paid = datetime.datetime(2026, 1, 31, 9, 30, tzinfo=datetime.timezone.utc)


def send(topic, serializer, value, key=None):
    producer.produce(topic, serializer(value, SerializationContext(topic, MessageField.VALUE)), key)


def record(name, **fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})


def avro():
    cents = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    registry.register_schema("money", Schema(record("shop.Money", amount=cents), "AVRO"))
    order = record(
        "shop.Order",
        id={"type": "string", "logicalType": "uuid"},
        total="shop.Money",
        paid=["null", {"type": "long", "logicalType": "timestamp-millis"}],
        note=["null", "string"],
        due={"type": "int", "logicalType": "date"},
        tags={"type": "map", "values": {"type": "array", "items": "long"}},
    )
    schema = Schema(order, "AVRO", [SchemaReference("shop.Money", "money", 1)])
    key = AvroSerializer(registry, '"string"', conf=by_topic)("ab", SerializationContext("avro", MessageField.KEY))
    value = {
        "id": uuid.UUID(int=1), "total": {"amount": decimal.Decimal("-12.50")}, "paid": paid, "note": None,
        "due": paid.date(), "tags": {"a": [1, 2]},
    }
    send("avro", AvroSerializer(registry, schema, conf=by_topic), value, key)
    send("avro-bytes", AvroSerializer(registry, '"bytes"', conf=by_topic), b"\xff\x00\x01\x02")


PROTOS = {
    "item.proto": 'syntax = "proto3"; package common; message Item { string sku = 1; }',
    "shop.proto": """syntax = "proto3"; package shop;
        import "item.proto"; import "google/protobuf/timestamp.proto";
        message Order { string order_id = 1; int32 count = 2; }
        message Event {
          message Placed { string order_id = 1; }
          message Paid { common.Item item = 1; google.protobuf.Timestamp at = 2; int64 cents = 3; }
        }
        message Basket { map<string, int32> counts = 1; message Line { string sku = 1; } }""",
}


def protobuf():
    for name, text in PROTOS.items():
        pathlib.Path(scratch, name).write_text(text)
    well_known = pathlib.Path(grpc_tools.__file__).parent / "_proto"
    assert protoc.main(["protoc", f"-I{scratch}", f"-I{well_known}", f"--python_out={scratch}", *PROTOS]) == 0
    sys.path.append(scratch)
    shop = importlib.import_module("shop_pb2")
    for topic, message in {
        "protobuf": shop.Order(order_id="o-1"),
        "protobuf-nested": shop.Event.Paid(item={"sku": "s"}, at=paid, cents=2**60),
        "protobuf-map": shop.Basket(counts={"s": 2}),
        "protobuf-after-map": shop.Basket.Line(sku="s"),
    }.items():
        send(topic, ProtobufSerializer(type(message), registry, by_topic), message)


def json_schema():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "User", "type": "object"}
    send("json", JSONSerializer(json.dumps(schema), registry, conf=by_topic), {"name": "Zoë"})


avro()
protobuf()
json_schema()
assert producer.flush(30) == 0
