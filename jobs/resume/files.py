"""Flink's own file systems, so that state can be wherever Flink can put it."""

from typing import Any, NamedTuple

from densiflow.jobs.java import flink


class Entry(NamedTuple):
    name: str
    uri: str
    modified: float
    """Seconds since 1970."""


def load_plugins(options: dict[str, str]) -> None:
    java_options = flink().configuration.Configuration.fromMap(options)
    plugins = flink().core.plugin.PluginUtils.createPluginManagerFromRootFolder(java_options)
    flink().core.fs.FileSystem.initialize(java_options, plugins)


def entries(uri: str) -> list[Entry]:
    path, system = locate(uri)
    found = system.listStatus(path) if system.exists(path) else None
    return list(map(_entry, found or []))


def entry(uri: str) -> Entry | None:
    path, system = locate(uri)
    return _entry(system.getFileStatus(path)) if system.exists(path) else None


def read(uri: str) -> bytes:
    path, system = locate(uri)
    stream = system.open(path)
    try:
        return bytes(stream.readAllBytes())
    finally:
        stream.close()


def create(uri: str, data: bytes) -> None:
    """Whole or not at all. No file is ever replaced, since S3 and HDFS cannot rename over one."""
    (draft, system), (path, _) = locate(uri + ".draft"), locate(uri)
    stream = system.create(draft, flink().core.fs.FileSystem.WriteMode.OVERWRITE)
    stream.write(data)
    if not system.isDistributedFS():
        stream.sync()
    stream.close()
    if not system.rename(draft, path):
        raise OSError(f"cannot write {uri}")


def delete(uri: str) -> None:
    path, system = locate(uri)
    if system.exists(path):
        system.delete(path, True)


def locate(uri: str) -> tuple[Any, Any]:
    path = flink().core.fs.Path(uri)
    return path, path.getFileSystem()


def _entry(status: Any) -> Entry:
    path = status.getPath()
    return Entry(path.getName(), path.toString(), status.getModificationTime() / 1000)
