"""The base of every checked record, and its errors in plain words."""

import difflib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from flimfuse.core.errors import FlimfuseError


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path.expanduser()


def as_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(as_word)
Word = Annotated[str, AnyCase]
RigPath = Annotated[Path, AfterValidator(_beside_file)]
"""A path that is relative to the rig file."""
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")]


def option(default: Any, description: str, **more: Any) -> Any:
    """A field that users set, with its help. Besides pydantic's bounds, it takes ``flag`` and ``methods``."""
    extra: dict[str, Any] = {key: more.pop(key) for key in ("flag", "methods") if key in more}
    return Field(default, description=description, json_schema_extra=extra, **more)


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

    @classmethod
    def declared(cls, name: str) -> dict[str, Any]:
        """What ``option`` was told of a field, beyond what pydantic knows."""
        extra = cls.model_fields[name].json_schema_extra
        return extra if isinstance(extra, dict) else {}

    def given(self) -> dict[str, Any]:
        """The values that were set, and not left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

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
        hint = f"is it {near[0]}?" if near else f"there are {', '.join(known) or 'none'}"
        return f"{where} is not a setting ({hint})"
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
