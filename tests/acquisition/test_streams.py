"""A stream's results use their neighbours and key frames, and never depend on timing."""

from pathlib import Path

import numpy as np
from rigs import latest, recorded, rig_settings, serving, until, worker_process

import flimfuse
from flimfuse.rig.wiring import open_rig


def test_two_workers_make_the_results_that_process_makes_and_pool_nothing_across_a_pause(tmp_path):
    settings = rig_settings(tmp_path, simulation__pool=3, simulation__photons=30)
    with (
        open_rig(settings) as rig,
        serving(rig) as client,
        worker_process(client, tmp_path),
        worker_process(client, tmp_path, "second"),
    ):
        started = client.acquire(45)
        until(lambda: latest(client).stored >= 5)
        client.pause()
        journal = Path(started.path, "records/journal.jsonl")
        until(lambda: "burst-end" in journal.read_text())
        client.resume()
        run = flimfuse.open_run(client.wait(started).path)
    streamed, records = [frame.lifetime for frame in run], [run.outcome(f, run.results) for f in run.frames]
    resumed = next(frame.index for frame in run.frames if frame.pauses)
    carried = [int(frame.quality.get("carried_frames", 0)) for frame in run]
    starts = [max(i - carried[i] - 30, resumed if i >= resumed else 0) for i in range(45)]
    assert [list(record.pooled) for record in records] == [list(range(a, i)) for i, a in enumerate(starts)]
    assert any(carried)
    assert len({record.key_frame for record in records}) > 3
    journal.write_text("".join(x for x in journal.read_text().splitlines(True) if '"kind":"result"' not in x))
    np.testing.assert_array_equal([frame.lifetime for frame in flimfuse.process_run(run.path)], streamed)


def test_a_damaged_frame_record_does_not_shift_the_key_frames(tmp_path):
    path = recorded(
        tmp_path, {"frames": 14, "fps": 10}, simulation__pool=3, processing__pool_frames=False
    ).path
    journal = path / "records/journal.jsonl"
    before = journal.read_bytes()
    whole = flimfuse.process_run(path)[13].lifetime
    journal.write_bytes(before.replace(b'"kind":"frame","index":1,', b'"kind":"frame","index":?,'))
    run = flimfuse.process_run(path)
    assert [frame.index for frame in run.frames] == list(range(14))  # made again from its exposures
    np.testing.assert_array_equal(run[13].lifetime, whole)
