import pytest
from pydantic import TypeAdapter

from flimfuse import FlimfuseError
from flimfuse.core.recipe import Recipe, StoredRecipe

FRET = Recipe(method="global", donor_lifetime_ns=2.7, lifetimes_ns=(1, 2.7), maps=["fret_efficiency"])
FUSED = Recipe(reconstruction="bigfuse", options={"feather_px": 3, "smoothness": 2})


def test_another_method_leaves_behind_what_it_does_not_take():
    assert FRET.changed(method="MLE") == FRET.changed(unset=["method"]) == Recipe()
    assert FRET.changed(method="biexp") == Recipe(method="biexp", donor_lifetime_ns=2.7)
    assert FRET.changed(method="global") == FRET.changed(method=None) == FRET


def test_an_option_that_is_asked_for_is_never_dropped():
    with pytest.raises(FlimfuseError, match="goes with the method biexp or global, not mle"):
        FRET.changed(method="mle", donor_lifetime_ns=2.5).check_method()


def test_any_option_can_be_unset():
    assert FRET.changed(unset=["donor-lifetime-ns"]).donor_lifetime_ns is None
    assert FUSED.changed(unset="feather_px") == Recipe(reconstruction="bigfuse", options={"smoothness": 2})
    with pytest.raises(FlimfuseError, match="no option 'feather_px'"):
        FRET.changed(unset=["feather_px"])


def test_options_are_typed_and_added_to_those_of_the_same_reconstruction():
    options = FUSED.changed(options={"smoothness": "0.5"}).options
    assert (options.feather_px, options.smoothness) == (3, 0.5)
    assert FUSED.changed(reconstruction="sisifus") == Recipe()


@pytest.mark.parametrize(
    "recipe", [FRET, FUSED, Recipe(pool_frames=False), Recipe(exclude_bins=["3-5", "9"])]
)
def test_a_stored_recipe_reads_back_the_same(recipe):
    stored = TypeAdapter(StoredRecipe).validate_json(recipe.model_dump_json())
    assert stored == stored.changed() == recipe


def test_old_results_pooled_no_frames_but_new_ones_from_their_recipe_do():
    old = TypeAdapter(StoredRecipe).validate_json('{"preset": "live", "method": "phasor"}')
    assert old == Recipe(method="phasor", pool_frames=False)
    assert old.changed(preset="best") == Recipe(method="phasor", preset="best")
