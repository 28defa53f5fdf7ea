"""The `densiflow` command. Commands import what they need when they run, so that help is quick."""

import os
import signal
import sys

import typer

from densiflow.cli.check import check
from densiflow.cli.classify import classify
from densiflow.cli.demo import demo
from densiflow.cli.density import density
from densiflow.cli.feed import feed
from densiflow.cli.init import init
from densiflow.cli.kafka import kafka
from densiflow.cli.run import run
from densiflow.cli.watch import watch
from densiflow.schemas.errors import UserError

app = typer.Typer(
    help="Live densities and biased-label classification, on files and on Kafka topics.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Its tracebacks show local variables, which may hold secrets.
    pretty_exceptions_enable=False,
)
for command in (density, classify, feed, init, check, run, kafka, demo, watch):
    app.command()(command)


def main() -> None:
    # The models' matrices are small: more threads only slow them, and change their rounding.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # So that a command that is ended cleans up just as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="densiflow")
    except UserError as error:
        sys.exit(f"densiflow: {error}")


if __name__ == "__main__":
    main()
