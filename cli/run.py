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
        Option(
            "--from",
            metavar="PATH",
            help="Resume from this checkpoint or savepoint, or from `latest` or `previous`.",
        ),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Start even if the latest records do not fit the job file.")
    ] = False,
) -> None:
    """Run a job on an embedded Flink. It resumes where it stopped; Ctrl-C takes a savepoint."""
    from densiflow.jobs import checks
    from densiflow.jobs.resume.plan import choose
    from densiflow.schemas.job_file import load_job

    choice = choose(fresh, start)
    job = load_job(job_file)
    cluster, faults = checks.check(job, lambda line: say(line) if line[:2] == "!!" else None)
    # A job that has run before must come back up unattended, whatever its input holds now.
    if faults and not (force or checks.has_run(job)):
        raise UserError("\n".join([*faults, "Mend the job file, or add --force."]))
    if not checks.has_run(job):
        faults += checks.keys_that_are_ids(job, cluster)
    for fault in faults:
        say(f"!!  {fault}")

    from densiflow.cli.compiling import compile_for
    from densiflow.jobs.embedded.run import run_embedded

    compile_for(job)
    run_embedded(job, cluster, choice, stop_on_signal(), say)
