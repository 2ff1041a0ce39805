"""The viewer's process, asked directly."""

import http.client
import json
import os
import shutil
import socket
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np
import pytest
from rigs import flimfuse_command, recorded, rig_settings, serving

import flimfuse
from flimfuse.core.parallel import THREADS
from flimfuse.plotting.painting import colour_table
from flimfuse.rig.wiring import open_rig
from flimfuse.viewer import pacing


@pytest.fixture(scope="module")
def served(viewer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    run = flimfuse.process_run(recorded(folder, {"frames": 2}, simulation__camera_photons=1e5).path, "live")
    with (
        open_rig(rig_settings(folder)) as rig,
        serving(rig) as client,
        viewer(run.path, "--connect", client.address) as address,
    ):
        yield urlsplit(address).netloc, run, client


def ask(served, name, body, run=None, **headers):
    host, run = served[0], run or served[1].path
    connection = http.client.HTTPConnection(host)
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    connection.request("POST", f"/api/{name}?{urlencode({'run': run})}", json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        {"Host": "127.0.0.1.elsewhere.example"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Content_Type": "text/plain"},
    ],
)
def test_other_pages_can_neither_drive_nor_read(served, headers):
    assert ask(served, "order", {"action": "acquire"}, **headers)[0] == 403
    assert ask(served, "state", {}, **headers)[0] == 403
    assert ask(served, "state", {}, Origin=f"http://{served[0]}")[0] == 200
    assert not served[2].status().runs


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("order", {"action": "shutdown"}, "action"),
        ("order", {"action": "acquire", "name": "../up"}, "plain file name"),
        ("order", {"action": "acquire", "plan": {"preset": "none"}}, "no preset"),
        ("picture", {"frame": 2}, "no frame 2"),
        ("point", {"frame": 0, "y": 0, "x": 0, "layer": "../camera"}, "have no"),
        ("export", {"ending": ".png", "view": {"low": 3, "high": 1}}, "must rise"),
        ("plan-file", {"name": "mine.yaml", "text": "[1"}, "mine.yaml is neither YAML nor JSON"),
        ("point", {"frame": 0, "y": float("nan"), "x": 0}, "finite"),
        ("regions", {"edits": [{"after": {"name": "a", "corners": [[0, 0]]}}]}, "corners"),
        ("register", {"frame": 0, "camera": [], "spad": []}, "of this daemon"),
        ("export", {"ending": "/../x.png"}, "no export"),
    ],
)
def test_a_bad_request_gets_its_reason(served, name, body, words):
    status, answer = ask(served, name, body)
    assert status == 400
    assert words in json.loads(answer)["error"]


def test_only_runs_in_the_folder_are_shown(served, tmp_path):
    elsewhere = shutil.copytree(served[1].path, tmp_path / "run")
    beside = shutil.copytree(elsewhere, served[1].path.with_name("beside"))
    roundabout = served[1].path.parent / os.path.relpath(elsewhere, served[1].path.parent)
    answers = [ask(served, "load", {"frame": 0}, run)[0] for run in (beside, elsewhere, roundabout)]
    assert answers == [200, 409, 409]


def test_a_page_rests_so_long_that_it_takes_little_from_busy_workers():
    requests = "picture", "point", "figures", "courses", "cells", "phasor", "load"
    cores = sum(0.02 / (0.02 + pacing.rest_s(request, 0.02, behind=True)) for request in requests)
    assert cores / THREADS <= 0.0601


def test_a_pixel_has_the_colour_of_its_lifetime(served):
    look = {"ranges": {"lifetime": [1.0, 3.0]}, "shading": False}
    _, png = ask(served, "picture", {"frame": 1, "look": look, "lossless": True})
    levels = np.rint((served[1][1].lifetime.clip(1, 3) - 1) * 255 / 2).astype(int)
    shown = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    np.testing.assert_allclose(shown, colour_table("viridis")[levels], atol=3)


def test_saturation_and_pile_up_are_measured(served):
    frame, load = served[1][0], json.loads(ask(served, "load", {"frame": 0})[1])
    assert load["saturated"] == np.mean(frame.camera == 65535) > 0
    assert load["pile_up"] == pytest.approx(
        np.quantile(frame.cube.counts.sum(-1), 0.95) / frame.cube.readouts
    )


def test_the_command_refuses_a_missing_run_and_a_taken_port(served, tmp_path):
    assert "does not exist" in flimfuse_command("view", tmp_path / "none", status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = flimfuse_command("view", served[1].path, "--port", taken.getsockname()[1], status=1)
    assert "Cannot listen on port" in done.stderr
