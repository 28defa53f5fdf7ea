"""The two reports. Each takes a job's output messages, and gives one HTML page."""

from collections.abc import Iterable

from densiflow.reports.base import Report
from densiflow.reports.classify.report import ClassifyReport
from densiflow.reports.density.report import DensityReport
from densiflow.reports.page import render

__all__ = ["ClassifyReport", "DensityReport", "Report", "page"]


def page(title: str, reports: Iterable[Report]) -> str:
    """One HTML page with a tab for each report."""
    return render(title, [report.contents() for report in reports])
