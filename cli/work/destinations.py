"""The files that a command writes. They appear together, and only if it succeeds."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any

import pyarrow as pa

from densiflow.cli.work.summary import Summary
from densiflow.schemas.errors import UserError
from densiflow.schemas.messages import OUTPUTS
from densiflow.tables.formats import STANDARD_STREAM, files_in
from densiflow.tables.ordering import Places
from densiflow.tables.writers import Rows, Shape, Writer, extension


class Destinations:
    """`messages` has a path, or None, for each output that the command offers."""

    def __init__(
        self,
        messages: dict[str, Path | None],
        report: Path | None,
        model: Path | None,
        inputs: Sequence[Path | None],
    ) -> None:
        everything = {**messages, "report": report, "model": model}
        self.paths = {name: path for name, path in everything.items() if path}
        _refuse_clashes(self.paths.values(), [path for path in inputs if path])
        self._suffixes = {
            name: ".jsonl" if _is_stream(path) and not path.suffix else extension(path)
            for name, path in messages.items()
            if path
        }
        self._writers: dict[str, Writer] = {}
        self._report: Any = None

    def __enter__(self) -> "Destinations":
        with ExitStack() as stack:
            self._streams = {
                name: stack.enter_context(_whole_or_nothing(path))
                for name, path in self.paths.items()
            }
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: Any, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, trace)

    def _finish(self, kind: type[BaseException] | None, *_: Any) -> None:
        for writer in () if kind else self._writers.values():
            writer.finish()

    def start(self, shape: Shape, source: str, values: Sequence[str] = ()) -> Any:
        """Returns the report, which will be given every message, or None.

        `values` are the columns of a density. Without them the report is a classification's.
        """
        if "report" in self.paths:
            from densiflow.reports.report import ClassifyReport, DensityReport

            title = Path(source).name
            self._report = DensityReport(title, values) if values else ClassifyReport(title)
        for name, suffix in self._suffixes.items():
            fitted = shape if name == "predictions" else Shape(shape.types, shape.spread)
            if name == "dead_letters":  # Its id is always its row's number.
                fitted = Shape({"id": pa.int64()})
            elif name in ("events", "alerts"):
                fitted = Shape(
                    {key: shape.types[key] for key in ("id", "label") if key in shape.types}
                )
            writer = Writer(self._streams[name], suffix, OUTPUTS[name], fitted)
            self._writers[name] = writer
            self._stack.callback(writer.close)
        self._stack.push(self._finish)
        return self._report

    def write(self, outputs: dict[str, list[Any]]) -> None:
        for name, messages in outputs.items():
            if name in self._writers:
                self._writers[name].write(messages)
            if self._report:
                self._report.add(messages)

    def write_rows(self, name: str, rows: Rows, places: Places | None = None) -> None:
        """The report is not given these.

        With `places`, given in every call or in none, the file will have the rows in that order.
        """
        if name in self._writers:
            self._writers[name].write(rows, places)

    def write_model(self, data: bytes) -> None:
        self._streams["model"].write(data)

    def write_report(self, summary: Summary) -> None:
        if self._report:
            for label, text in summary.lines:
                self._report.note(label, text)
            self._streams["report"].write(self._report.html().encode(errors="replace"))

    def show(self, summary: Summary) -> None:
        for name, path in self.paths.items():
            if path != STANDARD_STREAM:
                summary.add("Wrote", f"{path} ({name.replace('_', ' ')})")
        if not self.paths:
            summary.add(
                "Next", "-o FILE writes the result for each row, and --report R.html draws it"
            )
        piped = any(map(_is_stream, self.paths.values()))
        summary.show(sys.stderr if piped else sys.stdout)


def _is_stream(path: Path) -> bool:
    return (
        path == STANDARD_STREAM
        or path.is_char_device()
        or path.is_fifo()
        or (str(path) == "/dev/stdout")
    )


def _identity(path: Path, standard: Any) -> Any:
    """The same for every name of one file, and for a stream that is redirected to it."""
    with suppress(OSError, ValueError):
        found = os.fstat(standard.fileno()) if path == STANDARD_STREAM else path.stat()
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return standard if path == STANDARD_STREAM else path.resolve()


def _refuse_clashes(outputs: Iterable[Path], inputs: list[Path]) -> None:
    if inputs.count(STANDARD_STREAM) > 1:
        raise UserError("Only one input can be standard input.")
    read = [_identity(file, sys.stdin) for path in inputs for file in files_in(path)]
    written = []
    for path in outputs:
        identity = _identity(path, sys.stdout)
        if identity in read:
            raise UserError(f"{path} is an input, and is not overwritten. Name another output.")
        if not _is_stream(path) and any(
            folder.is_dir() and path.resolve().is_relative_to(folder.resolve()) for folder in inputs
        ):
            raise UserError(f"{path} is in an input's folder, and would be read as data next time.")
        if identity in written and str(path) != os.devnull:
            raise UserError(f"{path} is named for two outputs. Give each its own file.")
        written.append(identity)


@contextmanager
def _whole_or_nothing(path: Path) -> Iterator[Any]:
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        return
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    final = path.resolve()
    draft = path if _is_stream(path) else final.with_name(f".densiflow-{os.urandom(6).hex()}")
    try:
        with draft.open("wb") as file:
            if path.suffix.lower() == ".gz":
                with pa.CompressedOutputStream(file, "gzip") as zipped:
                    yield zipped
            else:
                yield file
        if draft != path:
            draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if draft != path:
            draft.unlink(missing_ok=True)
