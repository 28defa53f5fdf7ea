"""The graph's reaches past PyFlink's Python API into Java, each with the gap that it fills.

py4j raises at a class, field or method that has moved, and each start checks `FLINK_VERSION`.
"""

import logging
from itertools import count
from typing import Any

from py4j.protocol import Py4JJavaError
from pyflink.common import Types
from pyflink.datastream import DataStream, KeyedStream, StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.util.exceptions import JavaException
from pyflink.util.java_utils import get_j_env_configuration, load_java_class, to_jarray

from densiflow.jobs.kafka.partitions import Offsets, place
from densiflow.schemas.errors import UserError

FLINK_VERSION = "2.2"
JavaError = (Py4JJavaError, JavaException)
_CONNECTOR = "org.apache.flink.connector.kafka"
_KAFKA = "org.apache.flink.kafka.shaded.org.apache.kafka"


def flink() -> Any:
    return get_gateway().jvm.org.apache.flink


def require_version(found: str, what: str) -> None:
    if not found.startswith(f"{FLINK_VERSION}."):
        raise UserError(f"Densiflow needs Flink {FLINK_VERSION}, and {what} is Flink {found}.")


def own_version() -> str:
    return str(flink().runtime.util.EnvironmentInformation.getVersion())


def has_class(name: str) -> bool:
    try:
        load_java_class(name)
    except JavaError:
        return False
    return True


def option(env: StreamExecutionEnvironment, name: str) -> str | None:
    """An option in force, which may come from the cluster or the command line."""
    value: str | None = configuration_of(env).toMap().get(name)
    return value


def even_keys(shards: int) -> list[int]:
    """For each shard, an integer key that Flink hashes to a key group of its own.

    The shards' own numbers would collide, and leave some workers idle.
    """
    jvm = get_gateway().jvm
    assign = flink().runtime.state.KeyGroupRangeAssignment.assignToKeyGroup
    row = flink().types.Row.of(to_jarray(jvm.Object, [0]))
    keys: dict[int, int] = {}
    for key in count():
        row.setField(0, key)
        keys.setdefault(assign(row, shards), key)
        if len(keys) == shards:
            break
    return [keys[shard] for shard in range(shards)]


def key_by_first_field(stream: DataStream) -> KeyedStream:
    """Keys rows of (INT, BYTES) in the JVM.

    `key_by` would put a Python stage in front, only to build just such a row.
    """
    selector = get_gateway().jvm.KeyByKeySelector()
    keyed = stream._j_data_stream.keyBy(selector, Types.ROW([Types.INT()]).get_java_type_info())
    return KeyedStream(keyed, Types.PRIMITIVE_ARRAY(Types.BYTE()), stream)


def set_up_source(stream: DataStream, uid: str, starts: Offsets, ends: Offsets | None) -> None:
    """A table's source gets no stable uid, so a changed graph would lose its offsets. Its options
    take offsets for one topic only, and a source that they bound drops the job's state at its end.
    This one goes idle at `ends`."""
    steps = stream._j_data_stream.getTransformation().getTransitivePredecessors()
    step = next(step for step in steps if step.getInputs().isEmpty())
    step.setUid(uid)
    step.setName(uid)
    source = step.getSource()
    for field, offsets in {"starting": starts, "stopping": ends}.items():
        if offsets is not None:
            initializer = _offsets_initializer(source.getClass().getClassLoader(), offsets)
            open_field(source.getClass(), f"{field}OffsetsInitializer").set(source, initializer)


def _offsets_initializer(loader: Any, offsets: Offsets) -> Any:
    jvm = get_gateway().jvm
    new_partition = loader.loadClass(f"{_KAFKA}.common.TopicPartition").getConstructor(
        to_jarray(jvm.Class, [load_java_class("java.lang.String"), jvm.Integer.TYPE])
    )
    by_partition = jvm.java.util.HashMap()
    for name, offset in offsets.items():
        at = place(name)
        partition = new_partition.newInstance(to_jarray(jvm.Object, [at.topic, at.partition]))
        _put_long(by_partition, partition, offset)
    initializer = loader.loadClass(f"{_CONNECTOR}.source.enumerator.initializer.OffsetsInitializer")
    make = initializer.getMethod(
        "offsets", to_jarray(jvm.Class, [load_java_class("java.util.Map")])
    )
    return make.invoke(None, to_jarray(jvm.Object, [by_partition]))


def _put_long(target: Any, key: Any, number: int) -> None:
    """py4j passes a small number as an Integer, so the Long never leaves the JVM."""
    jvm, anything = get_gateway().jvm, load_java_class("java.lang.Object")
    arguments = to_jarray(jvm.Object, [key, None])
    jvm.System.arraycopy(to_jarray(jvm.Long, [number]), 0, arguments, 1, 1)
    put = target.getClass().getMethod("put", to_jarray(jvm.Class, [anything, anything]))
    put.invoke(target, arguments)


def name_last_sink(env: StreamExecutionEnvironment, uid: str) -> None:
    """A table's sink gets no stable uid either, and it holds the transactions."""
    sink = list(env._j_stream_execution_environment.getTransformations())[-1]
    sink.setUid(uid)
    sink.setName(uid)


def stop_with_savepoint(client: Any, folder: str, *, drain: bool = False) -> str:
    """The savepoint's path. PyFlink 2.2.1's own method for it is broken."""
    canonical = flink().core.execution.SavepointFormatType.CANONICAL
    return str(client._j_job_client.stopWithSavepoint(drain, folder, canonical).get())


def is_recovering(env: StreamExecutionEnvironment) -> bool:
    """In application mode, whether Flink has brought the job back from its own storage."""
    owner = load_java_class("org.apache.flink.streaming.api.environment.StreamExecutionEnvironment")
    loader = open_field(owner, "executorServiceLoader").get(env._j_stream_execution_environment)
    return not open_field(loader.getClass(), "submittedJobIds").get(loader).isEmpty()


def configuration_of(env: StreamExecutionEnvironment) -> Any:
    return get_j_env_configuration(env._j_stream_execution_environment)


def allow_token_url(name: str, url: str) -> None:
    """For this JVM, which also runs the whole job or its JobManager unless it is a client."""
    system = get_gateway().jvm.System
    system.setProperty(name, ",".join(filter(None, [system.getProperty(name), url])))


def bind_to_loopback() -> None:
    """Makes every server that this JVM opens on "any address" listen on loopback instead.

    Beam's ports for the Python workers, which ask for no login, have no setting for it, and nor
    has the Prometheus reporter. Both take the address from one field that the JDK caches.
    Connections to other hosts do not use it.
    """
    loopback = get_gateway().jvm.java.net.InetAddress.getLoopbackAddress()
    addresses = open_field(load_java_class("java.net.InetAddress"), "impl").get(None)
    open_field(addresses.getClass(), "anyLocalAddress").set(addresses, loopback)


def disconnect() -> None:
    """Call before the JVM is ended, or each Java object that Python frees logs a traceback."""
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    get_gateway().shutdown()


def open_field(owner: Any, name: str) -> Any:
    field = owner.getDeclaredField(name)
    field.setAccessible(True)
    return field
