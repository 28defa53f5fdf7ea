"""Monitoring tools' exports give the plain file's rows, to the file commands and through `feed`."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from densiflow.cli.work.features import Choices, find_features
from densiflow.schemas.codecs.envelopes import unwrap
from densiflow.schemas.codecs.json import decode_json
from densiflow.schemas.errors import UserError
from densiflow.schemas.mapping import Mapping, numbered_rows, pluck
from densiflow.tables.blocks import BlockReader
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading
from densiflow.tables.records import Fields, RecordReader
from tests.files.kit import as_csv, as_json_lines, read, refusal, run, save

START = datetime(2025, 3, 14, tzinfo=UTC)
TIMES = [START + timedelta(hours=hour) for hour in range(20)]
HOSTS = {"a": [1200 + n for n in range(20)], "b": [2010 - n for n in range(20)]}
PLAIN = [
    (host, time.timestamp() * 1000, value)
    for host, values in HOSTS.items()
    for time, value in zip(TIMES, values, strict=True)
]


def rows(time=datetime.isoformat, value=int):
    return [
        {"host": host, "t": time(datetime.fromtimestamp(ms / 1000, UTC)), "v": value(number)}
        for host, ms, number in PLAIN
    ]


def kibana(time):
    return time.strftime("%b %d, %Y @ %H:%M:%S.000")


def duration(ms):
    return f"{ms} ms" if ms % 2 else f"{ms / 1000} s"


def series(**fields):
    seconds = [time.timestamp() for time in TIMES]
    return [
        {name: make(host, seconds, values) for name, make in fields.items()}
        for host, values in HOSTS.items()
    ]


def host_of(host, *_):
    return host


def points(_, seconds, values):
    return [{"t": time, "v": value} for time, value in zip(seconds, values, strict=True)]


def pairs(_, seconds, values):
    return [[time, str(value)] for time, value in zip(seconds, values, strict=True)]


def by_hour(row):
    return {"host": row["host"], "Date": row["t"][:10], "Hour": int(row["t"][11:13]), "v": row["v"]}


def enveloped(row):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"type": "struct", "fields": [{"field": "v", "type": "bytes"} | decimal]}
    return {
        "schema": schema,
        "payload": row | {"v": b64encode((row["v"] * 100).to_bytes(3)).decode()},
    }


FIRST, SECOND = rows()[:20], rows()[20:]
ANNOTATIONS = "#group,false,true,false\n#datatype,string,dateTime,double\n"
EXPORTS = {
    "another order of columns": (
        as_csv(FIRST)
        + as_csv([{name: row[name] for name in ("v", "host", "t")} for row in SECOND]),
        {},
    ),
    "a header in capitals": (
        as_csv(FIRST) + as_csv([{n.upper(): row[n] for n in ("v", "host", "t")} for row in SECOND]),
        {},
    ),
    "a wider table below": (
        "\n".join(
            ANNOTATIONS + as_csv([{"": ""} | more | row for row in part])
            for more, part in [({}, FIRST), ({"site": "x", "table": 1}, SECOND)]
        ),
        {},
    ),
    "counts": (as_csv(rows(value=lambda v: v if v % 2 else f"{v / 1000} K")), {}),
    "durations": (as_csv(rows(value=duration)), {}),
    "durations in JSON": (as_json_lines([{"a": r} for r in rows(kibana, duration)]), {"in": "a."}),
    "bytes": (as_csv(rows(value=lambda v: f"{v} B" if v % 2 else f"{v / 1024} KiB")), {}),
    "degrees": (as_csv(rows(value="{} °C".format)), {}),
    "Kibana": (as_csv(rows(kibana, "{:,}.0".format)), {}),
    "a date and an hour": (as_csv(list(map(by_hour, rows()))), {"t": "Date+Hour"}),
    "a date and an hour in JSON": (as_json_lines(map(by_hour, rows())), {"t": "Date+Hour"}),
    "a pattern": (as_csv(rows(lambda t: t.strftime("%Hh %j/%y"))), {"time_format": "%Hh %j/%y"}),
    "rows in a document": (json.dumps({"count": 40, "data": {"points": rows()}}, indent=1), {}),
    "series in a document": (
        json.dumps({"data": {"result": series(host=host_of, values=pairs)}}),
        {"t": "values.0", "v": "values.1"},
    ),
    "series in an array": (json.dumps(series(host=host_of, points=points)), {}),
    "series in lines": (as_json_lines(series(host=host_of, points=points)), {}),
    "lists side by side": (
        json.dumps({"r": series(host=host_of, t=lambda *s: s[1], v=lambda *s: s[2])}),
        {},
    ),
    "arrays in lines": (as_json_lines([rows()[n : n + 4] for n in range(0, 40, 4)]), {}),
    "Kafka Connect's envelope": (as_json_lines(map(enveloped, rows())), {}),
    "the same, with Kibana's times": (as_json_lines(map(enveloped, rows(kibana))), {}),
    "one of two lists": (json.dumps({"old": FIRST, "new": rows()}), {"rows": "new"}),
}


def as_tuples(block):
    return list(zip(block.streams, block.times, block.numbers[:, 0], strict=True))


def blocks_and_records(paths, mapping, **reading):
    """What a file command reads, its dead letters, and what a job reads of `feed`'s records."""
    with open_table(paths, Reading(**reading), mapping.paths) as table:
        blocks, letters = zip(*BlockReader(table, mapping), strict=True)
    with open_table(paths, Reading(**reading), [*mapping.keys, mapping.time]) as table:
        sent = list(RecordReader(table, Fields(mapping.keys, mapping.time, [])))
    documents = list(map(unwrap, decode_json([v for batch in sent for v in batch.values], {})))
    start = numbered_rows(pd.RangeIndex(len(documents)).to_numpy())
    as_job = mapping.value_block(start, lambda path: pluck(documents, path), {})
    assert [key.decode() for batch in sent for key in batch.keys] == as_job.streams.tolist()
    reasons = [letter.reason for batch in letters for letter in batch]
    return [row for block in blocks for row in as_tuples(block)], reasons, as_tuples(as_job)


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_plain_rows(export):
    content, options = EXPORTS[export]
    options = dict(options)
    inside = options.pop("in", "")
    host, time, value = (inside + options.pop(name, name) for name in ("host", "t", "v"))
    mapping = Mapping(values=[value], key=host, time=time)
    found, reasons, as_job = blocks_and_records(Path(save("in", content)), mapping, **options)
    assert found == as_job == PLAIN
    assert set(reasons) <= {"the row is a header"}


@pytest.mark.parametrize("paths", [["parts"], ["a2.csv", "a10.jsonl"], ["a*"]])
def test_folders_and_several_files_are_one_table(paths):
    pd.DataFrame(rows()).to_parquet("parts", partition_cols=["host"])
    save("parts/_SUCCESS", "done")
    save("parts/empty", "")
    save("a2.csv", [{name.upper(): row[name] for name in ("v", "t", "host")} for row in FIRST])
    save("a10.jsonl", [{name.upper(): cell for name, cell in row.items()} for row in SECOND])
    names = "host t v" if paths == ["parts"] else "HOST T V"
    host, time, value = names.split()
    mapping = Mapping(values=[value], key=host, time=time)
    assert blocks_and_records(list(map(Path, paths)), mapping) == (PLAIN, [], PLAIN)


def test_a_folder_above_the_input_gives_no_column():
    pd.DataFrame(rows()).to_parquet("parts", partition_cols=["host"])
    with open_table(Path("parts/host=a"), Reading()) as table:
        assert table.names == ["t", "v"]


def test_several_keys_name_a_stream_as_a_job_does():
    path = Path(save("in.csv", [row | {"path": "x/y"} for row in rows()]))
    found, _, as_job = blocks_and_records(
        path, Mapping(values=["v"], key=["host", "path"], time="t")
    )
    assert found == as_job == [(rf"{host}/x\/y", time, value) for host, time, value in PLAIN]


@pytest.mark.parametrize("header", ["site,t,v", "site,t,load", "\nsite,when,load"])
def test_a_table_that_lacks_a_column_is_named(header):
    save("in.csv", as_csv(FIRST) + as_csv(SECOND).replace("host,t,v", header))
    said = run("density in.csv --value v --key host")
    assert "41 rows, 21 skipped" in said
    assert "the table from row 21 of in.csv has no column" in said


@pytest.mark.parametrize("stray", ["\nx, $5", "\nx,NA", "x,oops", "\n\nSecond part"])
def test_a_stray_row_is_no_header(stray):
    assert read(f"k,v\n\nk,(ms)\na,1\na,2\na,3\n{stray}\na,4\n")[0][-1]["k"] == "a"


def test_a_column_of_a_later_table_can_be_named():
    save("in.csv", as_csv(FIRST) + as_csv(SECOND).replace("host", "site"))
    found, reasons, _ = blocks_and_records(
        Path("in.csv"), Mapping(values=["v"], key="site", time="t")
    )
    assert found == PLAIN[20:]
    assert set(reasons[:20]) == {"in.csv has no column 'site'"}


def test_a_gap_in_a_wide_file_costs_only_its_cell():
    with open_table(Path(save("in.csv", "a,b\n1,\n2,3\nx,4\n")), Reading()) as table:
        ((block, letters),) = BlockReader(table, Mapping(each=["a", "b"]))
    assert list(zip(block.streams, block.numbers[:, 0], strict=True)) == [
        ("a", 1),
        ("a", 2),
        ("b", 3),
        ("b", 4),
    ]
    assert [letter.offset for letter in letters] == [3]


def test_the_summary_names_the_unit():
    save("in.csv", "t,v\n1,0\n2,124 ms\n3,2.01 s\n4,1 min\n")
    said = run("density in.csv --value v")
    assert "'v' is in ms; 1 s is 1,000; 1 min is 60,000" in said
    assert [row["v"] for row in read(Path("in.csv").read_text())[0]] == [0, 124, 2010, 60_000]


@pytest.mark.parametrize(
    ("usual", "odd"), [("5 ms", "2 MB"), ("5 °C", "41 °F"), ("5", "2.4 s"), ("5 ms", "7")]
)
def test_units_that_cannot_be_reconciled_are_refused(usual, odd):
    save("in.csv", "t,v\n" + f"1,{usual}\n" * 5 + f"2,{odd}\n")
    assert f"row 6 has {odd!r}" in refusal("density in.csv --value v")


def test_words_that_begin_with_a_digit_stay_words():
    cells = [
        {"drive": "4WD", "seat": "12A", "term": "1 year"},
        {"drive": "2WD", "seat": "3A", "term": "2 years"},
    ]
    assert read(as_csv(cells * 3))[0] == cells * 3


def test_times_that_are_numbers_are_no_features():
    days = [
        {"date": 45_294.5 + n / 7, "at": [1.7e9 + n, n % 3], "wait time": n * n} for n in range(9)
    ]
    with open_table(Path(save("in", as_json_lines([days] * 2))), Reading()) as table:
        found = find_features(table, Choices(), {})
    assert found.left_out == {"date": "a time", "at.0": "a time"}


def test_several_lists_name_the_option():
    with pytest.raises(UserError, match="Give --rows old or --rows new"):
        read(json.dumps({"old": FIRST, "new": SECOND}))


def test_records_with_lists_stay_whole():
    orders = [{"shop": "x", "items": [{"price": n}, {"price": 2}]} for n in range(3)]
    assert read(as_json_lines(orders))[0] == orders
    tagged = [{"shop": "x", "tags": ["a", "b"], "codes": ["c", "d"]}] * 2
    assert read(json.dumps(tagged))[0] == tagged
    save("table", as_json_lines(orders))
    assert "3 values, mean 1," in run("density table --value items.0.price")


def test_a_parents_field_that_a_row_has_too_is_kept():
    document = json.dumps({"id": "p", "rows": [{"id": 1}, {"id": 2}]}, indent=1)
    assert read(document)[0] == [{"id": n, "parent.id": "p"} for n in (1, 2)]


@pytest.mark.parametrize("command", ["density in --value v", "feed in --topic t", "init in"])
def test_no_option_drops_a_repeat(command):
    assert "--time takes one value" in refusal(f"{command} --time a --time b")


def test_no_output_goes_into_a_folder_that_is_read():
    Path("parts").mkdir()
    save("parts/a.csv", FIRST)
    assert "input's folder" in refusal("density parts --value v -o parts/scores.csv")
