"""Keys of a sequence that useq would ignore without a word, so that the rig would not do what was meant."""

import difflib
import math
import typing
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from flimfuse.core.errors import FlimfuseError

_OLD_NAMES = {"row": "grid_row", "col": "grid_col", "uid": "metadata"}
"""useq still reads or writes these."""


def refuse_unknown(values: Any, models: list[type[BaseModel]], where: str = "") -> None:
    """Refuse a key that none of ``models`` has, and a number that is not finite, at any depth."""
    if isinstance(values, float) and not math.isfinite(values):
        raise FlimfuseError(f"The sequence's {where} is {values}.")
    if isinstance(values, list | tuple):
        for number, item in enumerate(values):
            refuse_unknown(item, models, f"{where}[{number}]")
    elif isinstance(values, dict) and models:
        known = sorted({name for model in models for name in model.model_fields})
        for key, value in values.items():
            name, path = _OLD_NAMES.get(key, key), f"{where}.{key}".lstrip(".")
            if name not in known:
                near = difflib.get_close_matches(str(key).lower(), known, 1)
                hint = f"is it {near[0]}?" if near else f"there are {', '.join(known)}"
                raise FlimfuseError(f"The sequence's {path} is not a key of useq ({hint}).")
            fields = (model.model_fields[name] for model in models if name in model.model_fields)
            refuse_unknown(value, [inner for field in fields for inner in _models(field.annotation)], path)


def refuse_unused(values: Any, read: Any, where: str = "") -> None:
    """Refuse a key that belongs to another kind of plan than the one that useq ``read``."""
    if isinstance(values, list | tuple) and isinstance(items := getattr(read, "phases", read), list | tuple):
        for number, (value, item) in enumerate(zip(values, items, strict=False)):
            refuse_unused(value, item, f"{where}[{number}]")
    elif isinstance(values, dict) and isinstance(read, BaseModel):
        for key, value in values.items():
            if (name := _OLD_NAMES.get(key, key)) not in type(read).model_fields:
                raise FlimfuseError(
                    f"The sequence's {where}.{key} would be ignored: with {', '.join(values)}, "
                    f"a key is missing, out of range or one too many."
                )
            refuse_unused(value, getattr(read, name), f"{where}.{key}".lstrip("."))


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    """The records that a field may hold."""
    if arguments := typing.get_args(annotation):
        for argument in arguments:
            yield from _models(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
