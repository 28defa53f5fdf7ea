"""Settings as command-line options, so that a flag and a job file's key are defined once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec import inspect as types
from typer import Option

from densiflow.schemas.errors import UserError

S = TypeVar("S", bound=Struct)
# The options that the user gave, by field name, and not yet checked.
Given = dict[str, Any]


def with_options(**groups: type[Struct]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command an option per field of each struct, and passes them on as `Given`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            for group, struct in groups.items():
                values = {name: arguments.pop(name) for name in struct.__struct_fields__}
                arguments[group] = {k: v for k, v in values.items() if v not in (None, [], ())}
            command(**arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        added = [option for struct in groups.values() for option in _options(struct)]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate


def settings(struct: type[S], given: Given) -> S:
    try:
        return msgspec.convert(given, struct, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        name = place.rstrip("`").partition("[")[0]
        if not name:
            raise UserError(f"{problem}.") from None
        raise UserError(
            f"{_flag(name)} cannot be {given[name]!r}: {problem}. See --help."
        ) from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _options(struct: type[Struct]) -> list[inspect.Parameter]:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    options = []
    for field in info.fields:
        text = (getattr(field.type, "extra_json_schema", None) or {}).get("description", "")
        if field.default not in (None, msgspec.NODEFAULT):
            text += f"  [default: {str(field.default).lower()}]"
        given_as, metavar = _shape(field.type)
        option = Option(help=text, metavar=metavar, show_default=False)
        options.append(
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[given_as | None, option],
            )
        )
    return options


def _shape(kind: types.Type) -> tuple[Any, str | None]:
    """What typer is to collect. `settings` converts and checks it."""
    match kind:
        case types.Metadata():
            return _shape(kind.type)
        case types.UnionType():
            return _shape(kind.types[0])
        case types.BoolType():
            return bool, None
        case types.LiteralType():
            return str, "|".join(map(str, kind.values))
        case types.ListType():
            return list[str], "TEXT"
        case types.TupleType():
            return tuple[str, str], "LOW HIGH"
        case types.FloatType():
            return float, "N"
        case types.StrType():
            return str, "TEXT"
    return str, "N"


def as_flags(given: Struct) -> list[str]:
    """The options that would give these settings."""
    flags, defaults = [], type(given)()
    for name, value in msgspec.structs.asdict(given).items():
        if value != getattr(defaults, name):
            values = value if isinstance(value, list) else [value]
            flags += [f"{_flag(name)}={item}" for item in values]
    return flags
