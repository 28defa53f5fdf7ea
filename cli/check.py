"""`densiflow check`."""

from densiflow.cli.arguments import JobFile, say
from densiflow.schemas.errors import UserError


def check(job_file: JobFile) -> None:
    """Try a job file against Java, the broker, the topics, their records and its state."""
    from densiflow.jobs import checks, starting_models
    from densiflow.schemas.job_file import load_job

    job = load_job(job_file)
    say(f"ok  Job file: the {job.kind} job {job.name!r}")
    if models := starting_models.checked(job):
        say(f"ok  Models: {len(models):,} stream(s) in {job.load_model}")
    cluster, faults = checks.check(job, say)
    faults += checks.keys_that_are_ids(job, cluster)
    checks.check_state(job, cluster, say)
    if faults:
        raise UserError("\n".join(faults))
