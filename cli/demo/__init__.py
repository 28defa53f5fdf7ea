"""`densiflow demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    report: Annotated[Path, Option(help="Where the report goes.")] = Path("densiflow-demo.html"),
) -> None:
    """Run both jobs on a local broker, on generated streams whose truth is known."""
    from densiflow.cli.demo.run import run_demo

    run_demo(report)
