"""A seeded random walk. After every step, the page shows the stored data of the frame that it names."""

import json
import os
import random
import re
from contextlib import ExitStack

import numpy as np
from pages import cell, daemon_with_viewer, expect, figure, free_address, number_in, pixel, shows, with_error
from rigs import recorded, rig_file, until

import flimfuse
from flimfuse.plotting.painting import colour_table
from flimfuse.processing.analysis.regions import Region
from flimfuse.runs.inspection import Inspection

SEED, ROUNDS = (
    int(os.environ.get(f"FLIMFUSE_WALK_{name}", usual)) for name, usual in (("SEED", 0), ("ROUNDS", 1))
)
STEPS = {"time": 8, "position": 4, "channel": 4, "tab": 7, "drop": 2, "process": 2, "reload": 2, "restart": 1}
WELLS, CHANNELS, TIMES = ("left", "right"), ("GFP", "mCherry"), 3
LAYERS = "lifetime", "lifetime_std", "intensity", "camera", "spad"
REGIONS = [
    Region(name=name, corners=((20, 30), (20, 130 + 60 * p), (120, 90)), position=p)
    for p, name in enumerate(WELLS)
]

COLOURS_AT = """(canvas, places) => places.map(([y, x]) =>
  [...canvas.getContext("2d").getImageData(x, y, 1, 1).data].slice(0, 3))"""
# Between the steps too: a panel is either blank, or labelled with the picture's frame.
WATCH = """addEventListener("DOMContentLoaded", () => new MutationObserver(() => {
  const text = (selector) => document.querySelector(selector)?.textContent ?? "";
  const panels = { regions: "#regions td:nth-child(2)", decay: "#decay-text", histogram: "#ticks" };
  for (const [name, numbers] of Object.entries(panels)) {
    const label = text(`#${name}-frame`);
    if (label ? label !== `frame ${stage.dataset.frame}` : /\\d/.test(text(numbers))) {
      reportError(new Error(`${name}: "${text(numbers)}" of "${label}" in frame ${stage.dataset.frame}`));
    }
  }
}).observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true }));"""


class Walk:
    """``place`` and ``layer`` have been asked for. The results of the ``dropped`` frames are deleted."""

    def __init__(self, page, run, config, stack):
        self.page, self.path, self.config, self.stack = page, run.path, config, stack
        self.frames = {tuple(frame.step[axis] for axis in "pct"): frame.index for frame in run.frames}
        self.random, self.place, self.layer, self.dropped = random.Random(SEED), [0, 0, 0], "lifetime", set()
        self.address, self.daemon = stack.enter_context(daemon_with_viewer(config))

    def time(self):
        self.place[2] = self.random.randrange(TIMES)
        self.page.fill("#time", str(self.place[2]))

    def position(self):
        self.place[0] = 1 - self.place[0]
        self.page.select_option("#position", label=WELLS[self.place[0]])

    def channel(self):
        self.place[1] = 1 - self.place[1]
        self.page.select_option("#channel", label=CHANNELS[self.place[1]])

    def tab(self):
        self.layer = self.random.choice(LAYERS)
        self.page.click(f"#layers [value={self.layer}]")

    def drop(self):
        """Another frame's result is lost, and the walk goes there."""
        others = [
            place
            for place, index in self.frames.items()
            if place[:2] == tuple(self.place[:2]) and place[2] != self.place[2]
        ]
        run, place = flimfuse.open_run(self.path), self.random.choice(others or [None])
        if place and (index := self.frames[place]) not in self.dropped:
            for name in run.array_names(run.results):
                run.result_array(run.results, name).file(index).unlink()
            self.dropped.add(index)
            self.place = list(place)
            self.page.fill("#time", str(place[2]))

    def process(self):
        """Mends what is lost, or makes new results in another way."""
        method = flimfuse.open_run(self.path).results.recipe.method
        flimfuse.process_run(
            self.path, **({} if self.dropped else {"method": "global" if method == "phasor" else "phasor"})
        )
        self.dropped.clear()

    def reload(self):
        self.page.reload()

    def restart(self):
        self.daemon.kill()
        expect(self.page.locator("#problem")).to_contain_text("The daemon has ended")
        _, self.daemon = self.stack.enter_context(daemon_with_viewer(self.config))
        expect(self.page.locator("#run-state")).to_have_text("Finished")

    def check(self):
        page, index, raw = self.page, self.frames.get(tuple(self.place)), self.layer in ("camera", "spad")
        shows(page, "" if index is None else index)
        expect(page.locator("#regions input")).to_have_value(WELLS[self.place[0]])
        if index is None or (index in self.dropped and not raw):
            expect(page.locator("#empty")).to_contain_text("dropped" if index is None else "is missing")
            expect(cell(page, 0, 1)).to_have_text("–")
            return
        frame = flimfuse.open_run(self.path)[index]
        shows(page, layer=self.layer)
        expect(page.locator("#frame")).to_contain_text(
            re.compile(rf"Frame {index} · [\d.]+ s · {frame.position}, {frame.channel}")
        )
        expect(figure(page, "In frame")).to_have_text(str(index))
        photons = frame.cube.counts.sum(axis=-1)
        values = (
            {"camera": frame.camera, "spad": photons.repeat(2, axis=1)}[self.layer]
            if raw
            else frame.image(self.layer)
        )
        self.check_picture(values)
        if index in self.dropped:
            expect(cell(page, 0, 1)).to_have_text("–")
        else:
            self.check_numbers(frame, values)

    def check_picture(self, values):
        places = [[self.random.randrange(length) for length in values.shape] for _ in range(40)]
        table = colour_table("viridis") if self.layer.startswith("lifetime") else np.arange(256)[:, None]

        def as_stored():
            low, high = (float(self.page.input_value(end)) for end in ("#low", "#high"))
            levels = (
                np.rint(255 * (values[*np.transpose(places)].astype(float) - low) / (high - low))
                .clip(0, 255)
                .astype(int)
            )
            return np.allclose(
                self.page.eval_on_selector("#image", COLOURS_AT, places), table[levels], atol=4
            )

        until(as_stored, 30)

    def check_numbers(self, frame, values):
        page, mask = self.page, REGIONS[self.place[0]].mask(frame.intensity.shape)
        (mean,) = Inspection(frame).means([mask])
        expect(cell(page, 0, 2)).to_have_text(str(mean.samples))
        if self.layer == "intensity":
            assert np.isclose(number_in(cell(page, 0, 1)), frame.intensity[mask].mean(), rtol=1e-3)
        else:
            expect(cell(page, 0, 1)).to_have_text(with_error(mean.lifetime, mean.lifetime_std))
        page.mouse.move(
            *pixel(
                page,
                "#image",
                values.shape,
                [self.random.randrange(9, length - 9) for length in values.shape],
            )
        )
        until(lambda: self.cursor_reads(values), 30)

    def cursor_reads(self, values):
        if not (said := re.search(r"x (\d+), y (\d+): (-?[\d.]+)", self.page.inner_text("#decay-text"))):
            return False
        stored = values[int(said[2]), int(said[1]) * (2 if self.layer == "spad" else 1)]
        return np.isclose(float(said[3]), stored, rtol=1e-4, atol=0.0051 if self.layer == "lifetime" else 0)


def test_whatever_is_shown_is_the_stored_data_of_the_frame_that_is_named(page, tmp_path):
    wells = [{"x": 30 * n, "y": 0, "name": name} for n, name in enumerate(WELLS)]
    plan = {
        "channels": CHANNELS,
        "sequence": {"stage_positions": wells, "time_plan": {"interval": 0, "loops": TIMES}},
    }
    run = recorded(tmp_path, plan, "runs/walk", simulation__lost_share=0.1, simulation__seed=1)
    assert 0 < sum(drop.count for drop in run.dropped) < 5
    flimfuse.process_run(run.path, "live")
    (run.path / "regions.json").write_text(
        json.dumps({"regions": [region.model_dump() for region in REGIONS]})
    )
    with ExitStack() as stack:
        walk = Walk(page, run, rig_file(tmp_path, daemon__address=free_address()), stack)
        page.add_init_script(WATCH)
        page.goto(walk.address)
        page.click("#runs")
        page.click("#run-rows >> text=walk")
        page.get_by_label("Shade").uncheck()
        page.select_option("#position", "0")
        page.fill("#time", "0")
        for step in walk.random.sample(
            list(STEPS), ROUNDS * sum(STEPS.values()), counts=[ROUNDS * n for n in STEPS.values()]
        ):
            getattr(walk, step)()
            print(step, walk.place, walk.layer)
            walk.check()
