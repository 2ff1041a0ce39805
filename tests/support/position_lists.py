"""Position lists as Micro-Manager saves them. ``positions`` maps each label to its devices' coordinates."""

import json


def write_version_2(path, positions):
    def entry(label, devices):
        placed = [
            {"Device": {"type": "STRING", "scalar": name}, "Position_um": {"type": "DOUBLE", "array": um}}
            for name, um in devices.items()
        ]
        return {
            "Label": {"type": "STRING", "scalar": label},
            "DevicePositions": {"type": "PROPERTY_MAP", "array": placed},
        }

    listed = {"type": "PROPERTY_MAP", "array": [entry(*item) for item in positions.items()]}
    path.write_text(json.dumps({"format": "Micro-Manager Property Map", "map": {"StagePositions": listed}}))
    return path


def write_version_1(path, positions):
    def device(name, um):
        return {"DEVICE": name, "AXES": len(um), **dict(zip("XYZ", [*um, 0, 0], strict=False))}

    listed = [
        {"LABEL": label, "DEVICES": [device(*item) for item in devices.items()]}
        for label, devices in positions.items()
    ]
    path.write_text(json.dumps({"VERSION": 3, "POSITIONS": listed}))
    return path
