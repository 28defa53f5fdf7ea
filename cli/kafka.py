"""`densiflow kafka`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from densiflow.cli.arguments import say, stop_on_signal
from densiflow.schemas.errors import UserError


def kafka(
    data_dir: Annotated[Path, Option(help="Where the broker keeps its topics.")] = Path(
        "kafka-data"
    ),
    port: Annotated[int, Option(min=1, max=65535)] = 9092,
) -> None:
    """Run a real Kafka broker on loopback, until Ctrl-C."""
    from densiflow.jobs.kafka.broker import Broker

    with Broker(data_dir, port) as broker:
        stop = stop_on_signal()
        say(f"Kafka is ready at localhost:{port}. Ctrl-C stops it.")
        while not stop.wait(0.2):
            if broker.process.poll() is not None:
                raise UserError(f"The broker has stopped. See {broker.log}")
