"""Plans in files: useq sequences, and the position lists (``.pos``) that Micro-Manager 2 and 1.4 save."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.text import read_text

_Listed = tuple[str, list[list[float]]]
"""A position's label, and where each of its devices stands."""


def read_sequence_file(path: Path) -> dict[str, Any]:
    """A useq sequence in YAML or JSON, or one that visits a position list. The daemon checks it."""
    try:
        values = yaml.safe_load(read_text(path).expandtabs())  # JSON is YAML too
    except yaml.YAMLError as error:
        raise FlimfuseError(f"{path} is neither YAML nor JSON: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise FlimfuseError(f"{path} holds no useq sequence.")
    return {"stage_positions": read_positions(path)} if values.keys() & {"map", "POSITIONS"} else values


def read_positions(path: Path) -> list[dict[str, Any]]:
    """As a useq sequence's ``stage_positions``: ``name``, and any of ``x``, ``y`` and ``z`` in µm."""
    try:
        content = json.loads(read_text(path))
        listed = list(_version_2(content) if "map" in content else _version_1(content))
    except (ValueError, KeyError, TypeError):
        raise FlimfuseError(f"{path} is not a position list of Micro-Manager's.") from None
    if not listed:
        raise FlimfuseError(f"{path} lists no position.")
    positions = []
    for label, devices in listed:
        if sorted(map(len, devices)) not in ([1], [2], [1, 2]):
            raise FlimfuseError(
                f"{label} in {path} has {len(devices)} devices, but a plan moves one XY stage and one focus "
                "drive. Save the list with only those ticked."
            )
        axes = {axis: at for um in devices for axis, at in zip("xy" if um[1:] else "z", um, strict=True)}
        positions.append({"name": label, **axes})
    return positions


def _version_2(content: dict) -> Iterator[_Listed]:
    for entry in content["map"]["StagePositions"]["array"]:
        devices = entry["DevicePositions"]["array"]
        yield entry["Label"]["scalar"], [list(device["Position_um"]["array"]) for device in devices]


def _version_1(content: dict) -> Iterator[_Listed]:
    """A focus drive's one number is under X."""
    for entry in content["POSITIONS"]:
        yield entry["LABEL"], [[device["X"], device["Y"]][: device["AXES"]] for device in entry["DEVICES"]]
