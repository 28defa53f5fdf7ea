"""What a job file's sections are made of."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from densiflow.schemas.errors import UserError
from densiflow.schemas.limits import MAX_TEXT_LENGTH

Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$(?!\n)")]
FieldPath = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
Setting = str | int | float | bool


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Secret(Section, frozen=True, kw_only=True):
    """Where a secret is kept: an environment variable or a file. Never the secret itself."""

    env: str | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        if (self.env is None) == (self.file is None):
            raise ValueError("give exactly one of `env` and `file`")

    def read(self) -> str:
        if self.file is not None:
            return read_text(self.file).rstrip("\r\n")
        if not (secret := os.environ.get(str(self.env))):
            raise UserError(f"The job file takes a secret from ${self.env}, which is not set.")
        return secret


def read_text(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def under(section: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {f"{section}.{name}": value for name, value in settings.items()}


def refuse_repeats(names: list[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {what} {name!r} is named twice")
