"""The `densiflow` command. Commands import what they need when they run, so that help is quick."""

import os
import signal
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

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


class _Command(TyperCommand):
    """Refuses the repeat of an option that takes one value, where typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise UserError(f"{option.opts[-1]} takes one value, and is given {count} times.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Live densities and biased-label classification, on files and on Kafka topics.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Its tracebacks show local variables, which may hold secrets.
    pretty_exceptions_enable=False,
)
for command in (density, classify, feed, init, check, run, kafka, demo, watch):
    app.command(cls=_Command)(command)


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
