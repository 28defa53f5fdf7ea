"""Upgrades the records of version 1.

Every run then left its settings in `settings/JOB_ID.json`. Only an embedded one had a folder.
One on a cluster kept its checkpoints in the job's own folder.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from densiflow.jobs.kafka.audit import OUTPUT_MAY_BE_MISSING
from densiflow.jobs.resume import files
from densiflow.jobs.resume.record import Record

_FINISHED = (
    "This job has already run to its end, under a release that kept no models then. To run it "
    "again from the start, and write its output again, add --fresh."
)


def upgraded(state: str, runs: list[tuple[str, Any]]) -> Iterator[tuple[str, float, Record]]:
    """Each run's folder, time and record, newest first. `runs` are folders with their JSON."""
    embedded = {
        checkpoints.name: (folder, stored)
        for folder, stored in runs
        for checkpoints in files.entries(f"{folder}/checkpoints")
    }
    embedded |= {
        stored["stopped_at"].split("/savepoint-")[-1][:6]: (folder, stored)
        for folder, stored in runs
        if stored.get("stopped_at")
    }
    notes = [note for note in files.entries(f"{state}/settings") if note.name.endswith(".json")]
    for note in sorted(notes, key=lambda note: note.modified, reverse=True):
        job_id = note.name.removesuffix(".json")
        folder, stored = embedded.get(job_id) or embedded.get(job_id[:6]) or (state, {})
        refusal = OUTPUT_MAY_BE_MISSING if stored.get("lost_output") else None
        record = Record(
            job_id=job_id,
            began_from=stored.get("began_from"),
            settings=msgspec.json.decode(files.read(note.uri)),
            on_cluster=not stored,
            has_receipts=False,
            refusal=_FINISHED if stored.get("finished") else refusal,
        )
        yield folder, note.modified, record
