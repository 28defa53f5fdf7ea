import os
import re
import subprocess
import sys

import psutil


def test_the_demo_finds_its_truth_and_leaves_nothing_behind(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    done = subprocess.run(
        [sys.executable, "-m", "densiflow.cli.main", "demo"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch), "COLUMNS": "120"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Every record was answered once: 67,200 scores" in done.stdout
    assert done.stdout.count("8 of 8") == 3
    before_drift, after_drift = map(float, re.findall(r"([\d.]+)% right", done.stdout))
    assert min(before_drift, after_drift) > 85
    assert re.search(r"as slow as at noon +02:00 +02:[01]\d ", done.stdout)
    assert re.search(r"over +04:00 +04:\d\d Recovered", done.stdout)
    assert re.search(r"other incidents in 10 days +0 +0", done.stdout)
    assert re.search(r"row 18,000\s+row 18,\d\d\d", done.stdout)
    assert "checkout" in (tmp_path / "densiflow-demo.html").read_text()
    assert not list(scratch.glob("densiflow*"))
    started_by_it = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("TMPDIR") == str(scratch)
    ]
    assert started_by_it == []
