import numpy as np
import pytest

SHAPE = (48, 48)


def fret(bench, long_ns=2.7, photons=20, background=0.6):
    share = np.linspace(0, 0.7, SHAPE[1]) + np.zeros(SHAPE)
    return bench.draw(0.8, share * photons, background) + bench.draw(long_ns, (1 - share) * photons)


def evidence(memory):
    return memory["sums"][:, 0].sum()


def test_key_frames_add_up_and_other_frames_only_read(bench):
    memory, irf, alone, steady = {}, bench.irf(), [], []
    for frame in range(12):
        counts = fret(bench, photons=20 * 0.97**frame)  # It bleaches.
        alone.append(np.nanmean(bench.fit(counts, irf=irf, method="global").maps["long_lifetime"][0]))
        steady.append(
            np.nanmean(bench.fit(counts, irf=irf, method="global", memory=memory).maps["long_lifetime"][0])
        )
    assert np.std(steady[4:]) < np.std(alone[4:]) / 2
    assert steady[-1] == pytest.approx(2.7, rel=0.02)
    assert all(array.dtype == np.float64 and array.size for array in memory.values())
    assert sum(array.nbytes for array in memory.values()) < 50_000

    before = {name: array.copy() for name, array in memory.items()}
    fit = bench.fit(fret(bench), irf=irf, method="global", memory=memory, learn=False)
    assert np.nanmean(fit.maps["long_lifetime"][0]) == pytest.approx(steady[-1], rel=1e-4)
    np.testing.assert_equal(memory, before)


@pytest.mark.parametrize("learn", [True, False])
@pytest.mark.parametrize("change", ["background", "delay", "donor"])
def test_a_change_of_what_is_shared_is_followed_at_once(bench, change, learn):
    memory, options = {}, {"irf": bench.irf(), "method": "global"}
    for _ in range(3):
        bench.fit(fret(bench, photons=100), memory=memory, **options)
    bench.pulse_ns += 0.15 * (change == "delay")
    counts = fret(bench, 2.0 if change == "donor" else 2.7, 100, 15 if change == "background" else 0.6)
    fit = bench.fit(counts, memory=memory, learn=learn, **options)
    np.testing.assert_allclose(fit.lifetime, bench.fit(counts, **options).lifetime, atol=1e-5)


@pytest.mark.parametrize("lifetime", [0.7, 4.0])
def test_a_change_of_the_specimen_or_a_dark_frame_loses_no_evidence(bench, lifetime):
    memory = {}
    for _ in range(3):
        bench.fit(bench.draw(np.full(SHAPE, 2.0), 30, 1), memory=memory)
    held = evidence(memory)
    assert np.isnan(bench.fit(bench.draw(np.ones(SHAPE), 0, 1), memory=memory).lifetime).all()
    fit = bench.fit(bench.draw(np.full(SHAPE, lifetime), 30, 1), memory=memory)
    assert evidence(memory) > 1.2 * held
    assert np.nansum(fit.lifetime * fit.photons) / fit.photons.sum() == pytest.approx(lifetime, rel=0.025)


def test_the_memory_of_another_cube_is_ignored(bench):
    memory, counts = {}, bench.draw(np.full((20, 20), 1.0), 50)
    bench.fit(bench.draw(np.full(SHAPE, 3.0), 30, 9), memory=memory)
    np.testing.assert_array_equal(
        bench.fit(counts, memory=memory, learn=False).lifetime, bench.fit(counts).lifetime
    )
