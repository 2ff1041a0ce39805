"""The lifetime fit's options. Each is the keyword of ``fit_lifetime`` that has its name."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model, Positive, Word, option


def _first_and_last(bins: Any) -> Any:
    """A range may be written as ``FIRST-LAST``, or as one bin."""
    return (bins.split("-", 1)[0], bins.split("-", 1)[-1]) if isinstance(bins, str) else bins


class FitOptions(Model):
    """``methods`` names the only methods that take an option."""

    method: Word = option("mle", "Lifetime fit: mle, biexp, global, phasor, com, lsq or tau-net.")
    exclude_bins: tuple[Annotated[tuple[int, int], BeforeValidator(_first_and_last)], ...] = option(
        (), "Bins to leave out of the fit, as FIRST-LAST."
    )
    align_irf: bool = option(True, "Fit a known response's place and width to the decay.")
    reverse_time: bool = option(False, "The cube's last bin is its earliest, as is the IRF's.")
    lifetimes_ns: tuple[Positive, Positive] | None = option(
        None, "The two shared lifetimes of the method global. Fitted if absent.", methods=["global"]
    )
    donor_lifetime_ns: Positive | None = option(
        None,
        "The unquenched donor's lifetime, for the FRET efficiency. The long lifetime if absent.",
        methods=["biexp", "global"],
    )

    @classmethod
    def foreign_to(cls, method: str) -> dict[str, list[str]]:
        """The options that a method does not take, each with the methods that do."""
        takers = {name: cls.declared(name).get("methods", [method]) for name in cls.model_fields}
        return {name: methods for name, methods in takers.items() if method not in methods}

    def check_method(self) -> None:
        for name, methods in self.foreign_to(self.method).items():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise FlimfuseError(
                    f"{name} goes with the method {' or '.join(methods)}, not {self.method}. "
                    "Choose that method, or unset it."
                )
