"""The entry point on a cluster: `flink run -pym densiflow.jobs JOB.yaml`."""

import sys
from argparse import ArgumentParser

from densiflow.jobs.cluster import run_on_cluster
from densiflow.jobs.resume.plan import choose
from densiflow.schemas.errors import UserError
from densiflow.schemas.job_file import load_job


def main() -> None:
    parser = ArgumentParser("flink run -pym densiflow.jobs", description="Resumes the job.")
    parser.add_argument("job_file", metavar="JOB.yaml")
    parser.add_argument("--fresh", action="store_true", help="ignore the stored state")
    parser.add_argument("--from", dest="point", help="a savepoint's path, latest or previous")
    given = parser.parse_args()
    try:
        run_on_cluster(load_job(given.job_file), choose(given.fresh, given.point), _say)
    except UserError as error:
        sys.exit(f"densiflow: {error}")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
