"""Finds Java, and fetches jars from Maven Central by their coordinates into the user's cache."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from densiflow.schemas.errors import UserError

CONNECTOR = "org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2"
# The connector's Kafka client needs it for topics compressed with zstd, and Flink has none.
ZSTD = "com.github.luben:zstd-jni:1.5.6-10"
# It needs this for OAUTHBEARER.
JACKSON = "com.fasterxml.jackson.core:jackson-databind:2.19.2"
# Flink's own file systems, by the scheme of a `state_dir`. Presto's takes a folder on some S3
# servers for a file, and then cannot restore a savepoint.
FILE_SYSTEMS = {
    "s3": "org.apache.flink:flink-s3-fs-hadoop:2.2.0",
    "s3p": "org.apache.flink:flink-s3-fs-presto:2.2.0",
    "s3a": "org.apache.flink:flink-s3-fs-hadoop:2.2.0",
}
# Kafka 4 needs 17, and Flink 2.2 runs on nothing after 21.
JAVA_VERSIONS = range(17, 22)


def find_java() -> str:
    """The Java that Flink will use: the one under JAVA_HOME, or else the one on the PATH."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(str(Path(home, "bin", "java")) if home else "java")
    install = (
        "brew install --cask temurin@17"
        if sys.platform == "darwin"
        else "sudo apt-get install openjdk-17-jre-headless"
    )
    if java is None:
        if home:
            raise UserError(f"JAVA_HOME is {home}, which holds no Java. Fix: unset JAVA_HOME")
        raise UserError(f"Densiflow needs Java 17, and found none. Fix: {install}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if not version or int(version[1]) not in JAVA_VERSIONS:
        found = f"is Java {version[1]}" if version else "does not run"
        raise UserError(
            f"Densiflow needs Java 17 to 21, and {java} {found}. "
            f"Fix: {install}, then point JAVA_HOME at it"
        )
    return java


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "densiflow")


def connector_jars() -> list[Path]:
    return fetch(CONNECTOR) + fetch(ZSTD) + fetch(JACKSON, with_dependencies=True)


def plugins_folder(coordinates: str) -> Path:
    """A folder of Flink plugins that holds this one."""
    (jar,) = fetch(coordinates)
    folder = cache_folder() / "plugins" / jar.stem
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / "plugin").symlink_to(jar.parent)
    return folder


def fetch(coordinates: str, *, with_dependencies: bool = False) -> list[Path]:
    folder = cache_folder() / "jars" / coordinates.replace(":", "_")
    if not (folder.is_dir() and any(folder.iterdir())):
        print(f"Fetching {coordinates} (once)...", file=sys.stderr)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            # Fetched aside and then moved, so that a broken download is never taken for a jar.
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _download(coordinates, with_dependencies, Path(scratch)).replace(folder)
        except (OSError, RuntimeError, ValueError) as error:
            if not (folder.is_dir() and any(folder.iterdir())):  # Another process may have won.
                raise UserError(
                    f"Cannot fetch {coordinates} ({type(error).__name__}). Fix: set "
                    f"DENSIFLOW_MAVEN_URL to a Maven mirror, or put its jars in {folder}"
                ) from error
    return sorted(folder.glob("*.jar"))


def _download(coordinates: str, with_dependencies: bool, scratch: Path) -> Path:
    from jgo.constants import MAVEN_CENTRAL_URL
    from jgo.maven import MavenContext, Model

    url = os.environ.get("DENSIFLOW_MAVEN_URL", MAVEN_CENTRAL_URL).rstrip("/")
    maven = MavenContext(repo_cache=scratch / "repository", remote_repos={"central": url})
    group, name, version = coordinates.split(":")
    component = maven.project(group, name).at_version(version)
    artifacts = [component.artifact()]
    if with_dependencies:
        dependencies, _ = Model(component.pom(), maven).dependencies()
        artifacts += [d.artifact for d in dependencies if d.scope in ("compile", "runtime")]
    jars = scratch / "jars"
    jars.mkdir()
    with ThreadPoolExecutor(4) as pool:
        for jar in pool.map(lambda artifact: artifact.resolve(), artifacts):
            shutil.copy(jar, jars)
    return jars


if __name__ == "__main__":
    print(*connector_jars(), sep="\n")
