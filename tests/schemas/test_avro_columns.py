import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densiflow.operators.columns import Columns
from densiflow.schemas.block import objects
from densiflow.schemas.codecs.avro import avro_encoder
from densiflow.schemas.codecs.avro_columns import avro_records
from densiflow.schemas.places import Places


class Message(msgspec.Struct):
    id: str | int
    time: int | None
    value: float | list[float] | None
    flag: bool | None
    side: str | None
    version: int


LONGS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(allow_nan=False)


@given(st.integers(1, 5), st.data())
def test_columns_give_the_bytes_of_their_messages(count, data):
    def column(cells, make=objects):
        return st.lists(cells, min_size=count, max_size=count).map(make)

    codes = np.arange(count, dtype=np.int32) % 2
    places = st.just(Places(["a", "b"], codes, codes, np.arange(count) * 10**12))
    pairs = st.tuples(FLOATS, FLOATS) | st.just((np.nan, np.nan))
    choices = {
        "id": places | column(st.text() | LONGS) | column(st.text(min_size=60)) | column(LONGS),
        "time": column(LONGS, np.array) | column(st.none() | LONGS),
        "value": column(FLOATS | st.just(np.nan), np.array) | column(pairs, np.array) | st.none(),
        "flag": column(st.booleans(), np.array) | column(st.none() | st.booleans()),
        "side": column(st.none() | st.text()) | st.just("low"),
        "version": st.just(1),
    }
    fields = data.draw(st.fixed_dictionaries(choices))
    fields = {name: fields[name] for name in choices}
    wanted = Columns(Message, fields | {"id": np.asarray(fields["id"])}).messages()
    assert avro_records(Message, 7, fields).to_pylist() == list(
        map(avro_encoder(Message, 7), wanted)
    )
