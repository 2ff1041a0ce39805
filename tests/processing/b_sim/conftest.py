import pytest

import flimfuse


@pytest.fixture(scope="session")
def reconstructed():
    """Reconstructs a simulated recording, with its true patterns if they are ``supplied``."""

    def run(microscope, recording, supplied=False, **settings):
        given = {"patterns": microscope.patterns(recording.truth.shape)} if supplied else {}
        keywords = microscope.optics | vars(recording.sensor) | given | settings
        return flimfuse.reconstruct_sim(keywords.pop("frames", recording.frames), **keywords)

    return run
