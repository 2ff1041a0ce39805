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

FILE_PRESET = "best"
"""For files and stored runs, where there is no stream to keep up with."""


class Recipe(FitOptions):
    """The rig file's ``[processing]``. Its parts are the ``fit`` and the reconstruction's ``options``."""

    reconstruction: Word = option("sisifus", f"One of {', '.join(RECONSTRUCTIONS)}.")
    options: SerializeAsAny[ReconstructionOptions] = Field({}, validate_default=True)
    files: dict[Name, RigPath] = Field(default_factory=dict)
    preset: Word = option("live", "Upsampling: best, live or paper.")
    maps: tuple[Name, ...] = option((), "Another map of the method to upsample.", flag="--map")
    track_drift: bool = option(True, "Follow the drift between the detectors.")
    pool_frames: bool = option(True, "Use neighbouring frames' photons.")
    fit_every_frame: bool = option(False, "Never carry a fast stream's images on to the next frames.")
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

        The reconstruction's ``options`` and ``files`` are added to those here, and may be given by their own
        names. Another reconstruction leaves this one's behind, and another method this one's maps and the
        options that it does not take.
        """
        values = {name: value for name, value in values.items() if value is not None}
        kept = self._without([unset] if isinstance(unset, str) else unset)
        method, name = (
            as_word((kept | values).get(key, type(self).model_fields[key].default))
            for key in ("method", "reconstruction")
        )
        if "method" in values or method != self.method:
            behind = [*self.foreign_to(method), *(["maps"] if method != self.method else [])]
            kept = {key: value for key, value in kept.items() if key not in behind}
        traits = RECONSTRUCTIONS.get(name, self.traits)
        for part, own in (("options", traits.options.model_fields), ("files", traits.files)):
            before = kept.get(part, {}) if name == self.reconstruction else {}
            by_name = {key: values.pop(key) for key in own if key in values}
            values[part] = before | dict(values.get(part, {})) | by_name
        return self.checked(kept | values, source)

    def _without(self, names: Iterable[str]) -> dict[str, Any]:
        """What is given here, less these options of any part."""
        options, files = self.options.given(), dict(self.files)
        kept = self.given() | {"options": options, "files": files}
        for name in (name.strip().replace("-", "_") for name in names):
            if name not in (*type(self).model_fields, *type(self.options).model_fields, *self.traits.files):
                raise FlimfuseError(f"There is no option {name!r} to unset.")
            for part in (kept, options, files):
                part.pop(name, None)
        return kept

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
