"""A job file's model: either job."""

from densiflow.schemas.classify_job import ClassifyJob
from densiflow.schemas.density_job import DensityJob

Job = DensityJob | ClassifyJob
