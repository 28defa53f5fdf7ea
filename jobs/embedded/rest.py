"""What a running job says of itself, through Flink's REST API."""

from typing import Any

import requests


class JobView:
    """Each call raises `requests.RequestException` while Flink cannot answer it."""

    def __init__(self, port: int, job_id: str) -> None:
        self._url = f"http://127.0.0.1:{port}"
        self._job_id = job_id
        self._session = requests.Session()
        self._session.trust_env = False  # A proxy cannot reach this machine's loopback.

    def get(self, path: str = "", **query: str) -> Any:
        return self._fetch(f"/jobs/{self._job_id}{path}", query)

    def task_managers(self) -> int:
        return int(self._fetch("/overview", {})["taskmanagers"])

    def is_running(self) -> bool:
        return all(vertex["status"] in ("RUNNING", "FINISHED") for vertex in self.get()["vertices"])

    def checkpoints(self) -> int:
        return int(self.get("/checkpoints")["counts"]["completed"])

    def failures(self) -> dict[int, str]:
        """The traces of the latest failures, by their time."""
        entries = self.get("/exceptions")["exceptionHistory"]["entries"]
        return {entry["timestamp"]: entry["stacktrace"] for entry in entries}

    def totals(self, *metrics: str) -> dict[str, float]:
        """Densiflow's counters over all operators and workers, since their last start."""
        totals = dict.fromkeys(metrics, 0.0)
        endings = tuple(f".densiflow.{metric}" for metric in metrics)
        for vertex in self.get()["vertices"]:
            path = f"/vertices/{vertex['id']}/subtasks/metrics"
            if names := [m["id"] for m in self.get(path) if m["id"].endswith(endings)]:
                for found in self.get(path, get=",".join(names), agg="sum"):
                    totals[found["id"].rpartition(".")[2]] += found["sum"]
        return totals

    def _fetch(self, path: str, query: dict[str, str]) -> Any:
        response = self._session.get(self._url + path, params=query, timeout=10)
        response.raise_for_status()
        return response.json()
