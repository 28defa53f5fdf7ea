"""What is stored of each run, as `run.json`."""

from typing import Any

from msgspec import Struct

from densiflow.jobs.kafka.partitions import Offsets

VERSION = 2


class Record(Struct, kw_only=True):
    version: int = VERSION
    job_id: str
    shares_job_id: bool = False
    """A highly available application has its id from its cluster's, at each of its starts."""
    began_from: str | None
    settings: dict[str, Any]
    """Those that stored state depends on."""
    job_file: str = ""
    """A digest of all its settings."""
    checkpoints: str | None = None
    """Their folder, if the job file's `flink` section has chosen it."""
    topic_ids: dict[str, str] = {}
    start: str = ""
    starts: Offsets = {}
    ends: Offsets | None = None
    """Only of a backfill."""
    on_cluster: bool = False
    """There a stop can put its savepoint anywhere."""
    group_offsets: Offsets | None = None
    output_ends: Offsets = {}
    """These two are from its start. What is committed past either shows a checkpoint."""
    has_receipts: bool = True
    refusal: str | None = None
    """Why the next run cannot simply go on from this one."""
