"""The base of every checked record, and its errors in plain words."""

import difflib
import typing
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from flimfuse.core.errors import FlimfuseError


class Model(BaseModel):
    """Immutable, with no unknown fields and no NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Any, source: str, context: Any = None) -> Self:
        """Build one from a user's values, or say which of them are wrong."""
        try:
            return cls.model_validate(values, context=context)
        except ValidationError as error:
            problems = [_explain(cls, problem) for problem in error.errors()[:5]]
            raise FlimfuseError(f"{source}: {'; '.join(problems)}.") from None

    def changed(self, source: str = "Options", **values: Any) -> Self:
        """A checked copy with those of ``values`` that are not None."""
        return self.checked(
            vars(self) | {key: value for key, value in values.items() if value is not None}, source
        )


def _explain(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        missing = _names(model, problem["loc"], required=True)
        return f"{where}{f'.{missing[0]}' if missing else ''} is missing"
    if problem["type"] == "extra_forbidden":
        known = _names(model, problem["loc"][:-1])
        near = difflib.get_close_matches(str(problem["loc"][-1]).lower(), known, 1)
        return (
            f"{where} is not a setting ({f'is it {near[0]}?' if near else 'there are ' + ', '.join(known)})"
        )
    if problem["type"] == "value_error":
        return f"{where}{': ' if where else ''}{problem['ctx']['error']}"
    return f"{where} is {problem['input']!r:.60}, but {problem['msg'][0].lower()}{problem['msg'][1:]}"


def _names(model: Any, path: tuple, required: bool = False) -> list[str]:
    """The fields of the section at ``path``."""
    for name in path:
        field = getattr(model, "model_fields", {}).get(name)
        model = field and next(iter(typing.get_args(field.annotation)), field.annotation)
    fields = getattr(model, "model_fields", {})
    return [name for name, field in fields.items() if field.is_required() or not required]
