"""A `densiflow run` in a process of its own."""

import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from densiflow.jobs.embedded import processes


class ChildRun:
    """Leaving the `with` block kills whatever is left of it."""

    def __init__(self, job_file: Path, *options: str) -> None:
        command = [sys.executable, "-m", "densiflow.cli.main", "run", str(job_file), *options]
        with NamedTemporaryFile(suffix=".log", dir=job_file.parent, delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def said(self) -> str:
        return self._log.read_text(errors="replace")

    def kill(self) -> None:
        if self.process.poll() is None:
            processes.kill(processes.family(self.process.pid))
        self.process.wait()
