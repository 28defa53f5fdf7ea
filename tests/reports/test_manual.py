import json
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


def test_among_thirty_hosts_on_a_daily_cycle_the_planted_faults_rank_first(tmp_path):
    """The README's picture, through the command and the real model."""
    picture = runpy.run_path(DOCS / "picture.py")
    (data,) = re.findall(r'id="data">(.*?)</script>', picture["report"](tmp_path))
    ranking = json.loads(data)[0]["head"]["ranking"]["items"]
    alerting = [stream for stream, badge, *_ in ranking if badge]
    assert (alerting[0], len(ranking)) == ("checkout-1", 30)
    assert {"checkout-1", "cart-5", "search-3"} <= set(alerting[:4])
    assert len(alerting) <= 6
