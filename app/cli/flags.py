"""A command's flags, made from the fields that declare the options.

That takes pydantic and the models, so it is done only for the command that is called.
"""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class Flags:
    """Marks a parameter that gets a dictionary of the flags that were given.

    They are those of a model, as ``module:name`` within ``flimfuse.core``, or of a reconstruction.
    """

    source: str
    without: tuple[str, ...] = ()
    only: tuple[str, ...] = ()

    def fields(self) -> dict[str, "FieldInfo"]:
        from pydantic.fields import FieldInfo

        from flimfuse.core.reconstructions import RECONSTRUCTIONS

        if traits := RECONSTRUCTIONS.get(self.source):
            files = {name: FieldInfo(default=None, description=text) for name, text in traits.files.items()}
            fields = traits.options.model_fields | files
        else:
            fields = pkgutil.resolve_name(f"flimfuse.core.{self.source}").model_fields
        names = [
            name for name in self.only or fields if fields[name].description and name not in self.without
        ]
        return {name: fields[name] for name in names}


def register(app: typer.Typer, command: Callable[..., None]) -> None:
    """Add a stand-in that has the command's name and help, and becomes the whole command when called."""

    class Deferred(TyperCommand):
        def make_context(self, *arguments: Any, **keywords: Any) -> Any:
            alone = typer.Typer(add_completion=False, rich_markup_mode=None)
            alone.command()(_with_flags(command))
            return typer.main.get_command(alone).make_context(*arguments, **keywords)

    def stand_in() -> None: ...

    stand_in.__name__, stand_in.__doc__ = command.__name__, command.__doc__
    app.command(cls=Deferred)(stand_in)


def _with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each marked parameter replaced by its flags."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(flags := getattr(parameter.annotation, "__metadata__", [None])[0], Flags):
            groups[name] = flags.fields()
            parameters += [_parameter(*field) for field in groups[name].items()]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def call(**values: Any) -> None:
        for group, fields in groups.items():
            values[group] = {name: value for name in fields if (value := values.pop(name)) not in (None, [])}
        command(**values)

    call.__doc__ = command.__doc__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _parameter(name: str, field: "FieldInfo") -> inspect.Parameter:
    """A flag is None unless it is given, so that it changes nothing that a rig file or a run has set."""
    kind, extra = _plain_type(field.annotation), field.json_schema_extra
    names = [str(extra["flag"])] if isinstance(extra, dict) and "flag" in extra else []
    text = f"{field.description}{' Repeatable.' if kind == list[str] else ''}"
    if isinstance(field.default, int | float):
        text += f"  [default: {str(field.default).lower()}]"
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else None,
        annotation=Annotated[kind | None, typer.Option(*names, help=text, show_default=False)],
    )


def _plain_type(annotation: Any) -> Any:
    """The nearest type that typer knows. The model does the checking."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):
        return _plain_type(next(part for part in parts if part is not NoneType))
    if origin is tuple:
        return list[str] if ... in parts else origin[tuple(map(_plain_type, parts))]
    return annotation if annotation in (bool, int, float, Path) else str
