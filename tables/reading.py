"""What a user may say about how a file is read."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_TIME_FORMATS = ("dmy", "mdy", "ymd", "s", "ms", "us", "ns", "excel", "year")


class Reading(Struct, frozen=True, kw_only=True):
    """What a file may leave open. Each is worked out from the file where it can be."""

    delimiter: Annotated[
        str | None, Meta(description="The character between fields, or the word tab.")
    ] = None
    header_row: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The line of the column names. With 0 they are column1, column2, ..."),
    ] = None
    decimal: Annotated[Literal["point", "comma"] | None, Meta(description="The decimal mark.")] = (
        None
    )
    time_format: Annotated[
        str | None,
        Meta(description=f"One of {', '.join(_TIME_FORMATS)}; or a pattern such as %d.%m.%Y."),
    ] = None
    rows: Annotated[
        str | None, Meta(description="In JSON, the path of the list of rows; . for the outermost.")
    ] = None
    missing: Annotated[
        list[str], Meta(description="A value that means missing, such as -200. Repeatable.")
    ] = []
    not_missing: Annotated[
        list[str], Meta(description="Text such as NA that is a real value. Repeatable.")
    ] = []
    encoding: Annotated[str, Meta(description="The text encoding, such as cp1252 or utf-16.")] = (
        "utf-8"
    )

    def __post_init__(self) -> None:
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError("--delimiter takes one ASCII character, or the word tab")
        if self.separator in ('"', "\n", "\r"):
            raise ValueError("--delimiter cannot be a quote or a line end")
        if self.time_format not in (None, *_TIME_FORMATS) and "%" not in str(self.time_format):
            raise ValueError(
                f"--time-format takes {', '.join(_TIME_FORMATS)} or a strptime pattern"
            )
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not a known encoding") from None

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter
