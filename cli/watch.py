"""The command that serves a job's pictures live."""

from typing import Annotated

from typer import Option

from densiflow.cli.arguments import JobFile, say


def watch(
    job_file: JobFile,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8050,
    host: Annotated[
        str, Option(help="The address to listen on. The page has no login.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A DNS name that browsers may reach the page by."),
    ] = None,
) -> None:
    """Serve live pictures of a job's output topics, until Ctrl-C."""
    from contextlib import closing, suppress

    from densiflow.operators.decode import codec
    from densiflow.reports.live.follow import Follower
    from densiflow.reports.live.server import serving
    from densiflow.schemas.job_file import load_job

    job = load_job(job_file)
    with (
        suppress(KeyboardInterrupt),
        closing(Follower(job, codec(job, job.output.format))) as follower,
        serving(job.name, follower.update, host, port, allow_host or []) as server,
    ):
        if not server.on_loopback:
            say("!!  The page has no login: whoever can reach this address sees the job's output.")
        say(f"Watching {job.name!r} at {server.url}  Ctrl-C stops it.")
        while True:
            follower.poll()
