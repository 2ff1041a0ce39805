"""Making way for a new set of results. Images are only ever moved, and only to their own set's folder."""

import re
from pathlib import Path

from flimfuse.storage.disk import rename
from flimfuse.storage.run.folder import RunFolder, read_node
from flimfuse.storage.run.metadata import group, write_nodes
from flimfuse.storage.run.places import SUMS
from flimfuse.storage.run.records import FORMAT_VERSION


def can_add_results(run: RunFolder) -> bool:
    """Whether the last set in the journal is the one at the top, and was begun in this format."""
    last = run.result_sets[-1]
    on_top = all(run.places.of(last, name).parent == run.path for name in last.outputs)
    return on_top and last.number == run.places.newest and last.format == FORMAT_VERSION


def frames_beyond_the_journal(run: RunFolder) -> int:
    """How many frames have a result but no record. A result is written after that, so no crash leaves any."""
    arrays = [run.result_array(last, last.outputs[0]) for last in run.result_sets[-1:]]
    on_disk = [index for array in arrays for index in array.on_disk()]
    run.refresh()  # after the listing, in case the run is growing
    return sum(index >= run.lengths["frames"] for index in on_disk)


def move_earlier_sets(run: RunFolder) -> None:
    """Move what is left at the top of the sets before the last. It can be repeated after a crash."""
    for results in run.result_sets[-2:-1]:
        places = [run.places.of(results, name) for name in (SUMS, *results.outputs)]
        left = [place for place in places if place.parent == run.path and place.exists()]
        if left != places[:1]:  # sums move first, so those that are left alone are the next set's
            for place in left:
                _move(place, run.places.kept(results.number, results.name))


def unlisted_images(run: RunFolder) -> list[Path]:
    """The results at the top, if the journal has lost the record of their set."""
    if run.result_sets and run.result_sets[-1].number == run.places.newest:
        return []
    folders = (path for path in sorted(run.path.iterdir()) if (path / "0").is_dir())
    return [path for path in folders if path.name not in (*run.info.streams, "calibration")]


def move_unlisted_set(run: RunFolder) -> None:
    """Keep such results under their number, where they are found again once the journal is restored."""
    number = max(run.places.newest, 0)
    for image in unlisted_images(run):
        label = str(read_node(image).get("attributes", {}).get("results"))
        name = label if re.fullmatch(rf"{number}-[\w-]+", label) else f"{number}-unlisted"
        _move(image, run.places.kept(number, name))


def _move(image: Path, folder: Path) -> None:
    write_nodes((path, group()) for path in (folder.parent, folder))
    rename(image, folder / image.name)
