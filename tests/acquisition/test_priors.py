"""A stream reuses what its key frames teach, drops it when the field changes, and never depends on timing."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import recorded, rig_settings, serving, worker_process

import flimfuse
from flimfuse.acquisition.backlog import Backlog
from flimfuse.core.job import Calibrations, Job, Pair
from flimfuse.core.priors import key_frame
from flimfuse.core.settings import Recipe
from flimfuse.processing.pipeline import reconstruct
from flimfuse.registration.homography import register
from flimfuse.rig.wiring import open_rig
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.simulators.scenes import Scene
from flimfuse.simulators.specimen import Specimen
from flimfuse.storage.run.records import Frame


@given(st.integers(0, 999), st.sampled_from([None, 10, 30]), st.integers(1, 4))
def test_in_any_order_of_events_each_frame_is_done_once_with_its_key_frames_prior(seed, spacing, credit):
    rng, backlog, out, done, recorded = np.random.default_rng(seed), Backlog(spacing), [], {}, 0
    for _ in range(20_000):
        event = rng.random()
        if event < 0.35 and recorded < 100:
            backlog.add(Frame(index=recorded, shots=()))
            recorded += 1
        elif event < 0.7 and len(out) < credit and (frame := backlog.take()):
            out.append((frame, backlog.prior(frame)))
        elif event > 0.7 and out:
            frame, prior = out.pop(rng.integers(len(out)))
            if event > 0.95:  # its worker died
                backlog.add(frame)
                continue
            assert frame.index not in done
            done[frame.index] = prior.get("from"), backlog.settle(frame, {"from": frame.index})
        if len(done) == 100:
            break
    assert done == {index: (key_frame(index, spacing),) * 2 for index in range(100)}
    assert len(backlog._priors) <= 2


def test_a_streams_results_are_those_that_process_makes(tmp_path):
    settings = rig_settings(tmp_path, simulation__pool=3, simulation__photons=600)
    with open_rig(settings) as rig, serving(rig) as client, worker_process(client, tmp_path):
        path = client.wait(client.acquire(30)).path
    run = flimfuse.open_run(path)
    streamed = [frame.lifetime for frame in run]
    keys = [run.outcome(frame, run.results).key_frame for frame in run.frames]
    assert keys == [None] * 6 + [0] * 14 + [None] + [0] * 5 + [20] * 4
    journal = run.path / "records/journal.jsonl"
    journal.write_text("".join(x for x in journal.read_text().splitlines(True) if '"kind":"result"' not in x))
    np.testing.assert_array_equal([frame.lifetime for frame in flimfuse.process_run(path)], streamed)


def job_of(rig, number):
    pair = Pair(register(rig.frame(number, 0.0, 50.0), rig.registration), rig.cube(number, 0.0, 50.0))
    return Job([pair], rig.registration, Calibrations())


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    """Makes a rig with some settings changed, beside the prior of the rig as it was."""

    def rig(**changes):
        usual = {"simulation__faults": False, "simulation__photons": 2000}
        return SimulatedRig(rig_settings(tmp_path_factory.mktemp("rig"), **usual | changes))

    return rig, reconstruct(job_of(rig(), 0), Recipe()).prior


def compared(job, prior):
    """The stages that kept the prior, and the results with it and without."""
    helped, alone = (reconstruct(replace(job, prior=given), Recipe()) for given in (prior, {}))
    kept = {stage for stage in prior if all(helped.prior[stage][n] is prior[stage][n] for n in prior[stage])}
    return kept, helped.images["lifetime"], alone.images["lifetime"]


def test_a_still_field_keeps_the_prior_and_loses_no_accuracy(stream):
    rig, prior = stream[0](), stream[1]
    truth = rig.truth(rig.registration, 0.0)
    lit, errors = truth.brightness > 0.1 * truth.brightness.mean(), []
    for number in range(1, 5):
        kept, *images = compared(job_of(rig, number), prior)
        assert kept >= {"fit0", "map-lifetime"}
        errors.append([np.sqrt(np.mean((image - truth.lifetime)[lit] ** 2)) for image in images])
    helped, alone = np.mean(errors, axis=0)
    assert helped < 1.03 * alone


@pytest.mark.parametrize("factor", [1.05, 0.6])
def test_a_step_in_lifetime_shows_in_the_very_next_frame(stream, factor):
    rig, prior = stream[0](), stream[1]
    before = compared(job_of(rig, 1), prior)[1]
    scene = rig.sample.scene
    rig.specimen = Specimen(Scene(scene.light, scene.lifetimes * factor), rig.sample.origin)
    kept, after, _ = compared(job_of(rig, 2), prior)
    assert "fit0" not in kept
    assert np.median(after / before) == pytest.approx(factor, rel=0.025)


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        ({"simulation__background": 0.05}, "fit0"),
        ({"simulation__photons": 1500}, "fit0"),
        ({"simulation__scene": "unrelated"}, "map-lifetime"),
        ({"simulation__scene": "fret-cells"}, "map-lifetime"),
    ],
)
def test_another_field_or_background_drops_the_prior(stream, change, stage):
    assert stage not in compared(job_of(stream[0](**change), 1), stream[1])[0]


def test_a_damaged_frame_record_does_not_shift_the_key_frames(tmp_path):
    path = recorded(tmp_path, {"frames": 14, "fps": 10}, simulation__pool=3).path
    journal = path / "records/journal.jsonl"
    before = journal.read_bytes()
    whole = flimfuse.process_run(path)[13].lifetime
    journal.write_bytes(before.replace(b'"kind":"frame","index":1,', b'"kind":"frame","index":?,'))
    run = flimfuse.process_run(path)
    assert len(run) == 13
    np.testing.assert_array_equal(run[-1].lifetime, whole)
