"""Small tables, and the commands called in this process."""

import csv
import io
import json
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from densiflow.cli.main import app
from densiflow.schemas.errors import UserError
from densiflow.tables.formats import open_table
from densiflow.tables.reading import Reading
from densiflow.tables.records import Fields, RecordReader


def run(command):
    """What the command printed."""
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def refusal(command):
    try:
        run(command)
    except UserError as error:
        assert "\n" not in str(error)
        return str(error)
    raise AssertionError(f"{command} was not refused")


def metrics(count, seed=0):
    random = np.random.default_rng(seed)
    latencies = random.normal(1500, 400, count).round(2).tolist()
    return [
        {
            "request": f"r{row}",
            "time": (datetime(2024, 1, 3, 8) + timedelta(hours=7 * row)).isoformat(),
            "host": ["web one", "Zürich"][random.integers(2)],
            "latency": latency,
            "share": random.random(),
            "kind": "slow" if latency > 1500 else "fast",
        }
        for row, latency in enumerate(latencies)
    ]


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def save(name, content):
    if isinstance(content, list):
        content = as_csv(content) if name.endswith(".csv") else as_json_lines(content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def messages(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def read(content, time=None, **reading):
    """A file's rows as typed objects, its times, and the reason for each refused row."""
    rows, times, refused = [], [], {}
    with open_table(Path(save("table", content)), Reading(**reading)) as table:
        for records in RecordReader(table, Fields([], time, [])):
            rows += map(json.loads, records.values)
            times += records.times.tolist()
            refused |= {letter.offset: letter.reason for letter in records.refused}
    return rows, times, refused
