import re
import runpy
from pathlib import Path

from tests.reports.made import hosts

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manuals_example_writes_a_report(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / "reports.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {"blocks": [hosts()]})
    assert "4 incidents in 4 of 5 streams" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_readmes_picture_lists_the_planted_incident(tmp_path):
    html = runpy.run_path(DOCS / "picture.py")["report"](tmp_path, services=("checkout",))
    assert re.search(r'\["checkout-1","[^"]*","bad",\["[^"]*","2026-03-08 13:[01]', html)
