"""How a frame's exposures become its result.

A field declared here, or in ``core/options/``, is thereby a setting of the rig file, a flag of the commands
and a keyword of ``process_run``.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    SerializeAsAny,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Name, RigPath, Seed, Word, as_word, option
from flimfuse.core.options.base import ReconstructionOptions
from flimfuse.core.options.fit import FitOptions
from flimfuse.core.reconstructions import RECONSTRUCTIONS, Traits


class Recipe(FitOptions):
    """The rig file's ``[processing]``. Its parts are the ``fit`` and the reconstruction's ``options``."""

    reconstruction: Word = option("sisifus", f"One of {', '.join(RECONSTRUCTIONS)}.")
    options: SerializeAsAny[ReconstructionOptions] = Field({}, validate_default=True)  # type: ignore[assignment]
    files: dict[Name, RigPath] = Field(default_factory=dict)
    preset: Word = option("live", "Upsampling: best, live or paper.")
    maps: tuple[Name, ...] = option((), "Another map of the method to upsample.", flag="--map")
    track_drift: bool = option(True, "Follow the drift between the detectors.")
    pool_frames: bool = option(True, "Use neighbouring frames' photons.")
    seed: Seed = option(0, "Seed of the random choices.")

    @field_validator("reconstruction")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in RECONSTRUCTIONS:
            raise ValueError(f"there is no reconstruction {name!r}; choose from {', '.join(RECONSTRUCTIONS)}")
        return name

    @field_validator("options", mode="before")
    @classmethod
    def _its_own_options(cls, values: Any, info: ValidationInfo) -> ReconstructionOptions:
        if not (name := info.data.get("reconstruction")):
            return ReconstructionOptions()
        try:
            return RECONSTRUCTIONS[name].options.checked(values, name)
        except FlimfuseError as error:
            raise ValueError(str(error).removeprefix(f"{name}: ").removesuffix(".")) from None

    @field_validator("files")
    @classmethod
    def _its_own_files(cls, files: dict, info: ValidationInfo) -> dict:
        if name := info.data.get("reconstruction"):
            known = RECONSTRUCTIONS[name].files
            if unknown := [file for file in files if file not in known]:
                raise ValueError(
                    f"{name} takes no file {unknown[0]!r}; it takes {', '.join(known) or 'none'}"
                )
        return files

    def changed(self, source: str = "Options", unset: Iterable[str] = (), **values: Any) -> Self:
        """A checked copy with those of ``values`` that are not None, and the defaults of those ``unset``.

        ``options`` and ``files`` are added to those here. Another reconstruction leaves this one's behind,
        and another method this one's maps and the options that it does not take.
        """
        values = {name: value for name, value in values.items() if value is not None}
        kept = self.given() | {"options": self.options.given(), "files": dict(self.files)}
        for name in [unset] if isinstance(unset, str) else unset:
            name = name.strip().replace("-", "_")
            if name not in (*type(self).model_fields, *type(self.options).model_fields, *self.traits.files):
                raise FlimfuseError(f"{source}: there is no option {name!r} to unset.")
            for part in (kept.get("options", {}), kept.get("files", {}), kept):
                part.pop(name, None)
        if (
            as_word(values.get("reconstruction", kept.get("reconstruction", "sisifus")))
            != self.reconstruction
        ):
            kept |= {"options": {}, "files": {}}
        method = as_word(values.get("method", kept.get("method", FitOptions().method)))
        if "method" in values or method != self.method:
            behind = [*self.foreign_to(method), *(["maps"] if method != self.method else [])]
            kept = {name: value for name, value in kept.items() if name not in behind}
        added = {part: kept.get(part, {}) | dict(values.get(part, {})) for part in ("options", "files")}
        return self.checked(kept | values | added, source)

    @property
    def fit(self) -> FitOptions:
        return FitOptions.model_construct(**{name: getattr(self, name) for name in FitOptions.model_fields})

    @property
    def traits(self) -> Traits:
        return RECONSTRUCTIONS[self.reconstruction]

    @property
    def label(self) -> str:
        """The preset of plain SiSIFUS, or else the reconstruction."""
        return self.preset if self.reconstruction == "sisifus" else self.reconstruction

    @property
    def upsampled(self) -> tuple[str, ...]:
        """The fitted maps that are upsampled: the lifetime, then ``maps``."""
        return tuple(dict.fromkeys(("lifetime", *self.maps)))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The images in a result that has lifetimes."""
        return ("intensity", *(name + ending for name in self.upsampled for ending in ("", "_std")))


def _as_it_was_followed(values: Any, validate: ValidatorFunctionWrapHandler) -> Recipe:
    """Results of run formats 1 and 2 pooled no frames. Nobody chose that, so a changed copy does pool."""
    recipe = validate(values)
    if isinstance(values, dict) and "pool_frames" not in values:
        return Recipe.model_construct(recipe.model_fields_set, **vars(recipe) | {"pool_frames": False})
    return recipe


StoredRecipe = Annotated[Recipe, WrapValidator(_as_it_was_followed)]
"""The recipe of a set of results, in a run of any format."""
