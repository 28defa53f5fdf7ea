"""`densiflow run`."""

from typing import Annotated

from typer import Option

from densiflow.cli.arguments import JobFile, say, stop_on_signal
from densiflow.schemas.errors import UserError


def run(
    job_file: JobFile,
    fresh: Annotated[
        bool, Option("--fresh", help="Ignore the stored state, and read the input again.")
    ] = False,
    start: Annotated[
        str | None,
        Option("--from", metavar="PATH", help="Resume from this checkpoint or savepoint."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Start even if the latest records do not fit the job file.")
    ] = False,
) -> None:
    """Run a job on an embedded Flink. It resumes where it stopped; Ctrl-C takes a savepoint."""
    from densiflow.jobs import checks
    from densiflow.jobs.kafka.topics import prepare_topics
    from densiflow.schemas.job_file import load_job

    if fresh and start:
        raise UserError("Give --fresh or --from, not both.")
    job = load_job(job_file)
    cluster, faults = checks.check(job, lambda line: say(line) if line[:2] == "!!" else None)
    # A job that has run before must come back up unattended, whatever its input holds now.
    if faults and not (force or checks.has_run(job)):
        raise UserError("\n".join([*faults, "Mend the job file, or add --force."]))
    for fault in faults:
        say(f"!!  {fault}")
    if created := prepare_topics(job, cluster):
        say(f"Created the topics {', '.join(created)}.")

    from densiflow.cli.compiling import compile_for
    from densiflow.jobs.embedded.run import run_embedded

    compile_for(job)
    run_embedded(job, stop_on_signal(), say, fresh=fresh, start=start)
