"""Asks the session cluster that `flink run` submits to, through Flink's own client."""

from typing import Any

from densiflow.jobs import java
from densiflow.schemas.errors import UserError
from densiflow.schemas.job import Job


class Session:
    def __init__(self, env: Any) -> None:
        options, flink = java.configuration_of(env), java.flink()
        loader = flink.client.deployment.DefaultClusterClientServiceLoader()
        factory = loader.getClusterClientFactory(options)
        cluster = factory.createClusterDescriptor(options).retrieve(factory.getClusterId(options))
        self._client = cluster.getClusterClient()
        self._messages = flink.runtime.rest.messages

    def close(self) -> None:
        self._client.close()

    def check(self, job: Job) -> None:
        about = self._ask(self._messages.DashboardConfigurationHeaders.getInstance())
        java.require_version(about.getFlinkVersion(), "the cluster")
        for other in self._client.listJobs().get():
            if other.getJobName() == job.name and not other.getJobState().isTerminalState():
                raise UserError(
                    f"The job {job.name!r} is already running, as {other.getJobId().toString()}."
                )

    def savepoint_of(self, job_id: str) -> str | None:
        """Where a job that the cluster still remembers was stopped."""
        for other in self._client.listJobs().get():
            if (other.getJobId().toString(), other.getJobState().name()) == (job_id, "FINISHED"):
                request = self._messages.checkpoints.CheckpointingStatisticsHeaders.getInstance()
                latest = self._ask(request, other.getJobId()).getLatestCheckpoints()
                savepoint = latest.getSavepointStatistics()
                return str(savepoint.getExternalPath()) if savepoint else None
        return None

    def _ask(self, request: Any, job_id: Any = None) -> Any:
        parameters = request.getUnresolvedMessageParameters()
        if job_id:
            java.open_field(parameters.getClass(), "jobPathParameter").get(parameters).resolve(
                job_id
            )
        body = self._messages.EmptyRequestBody.getInstance()
        return self._client.sendRequest(request, parameters, body).get()
