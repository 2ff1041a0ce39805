"""What a worker keeps from one job for the next ones, so that it is sent only once.

A frame's measurement serves dozens of windows, and its pictures both of its jobs. The daemon alone decides
what is kept, and each job says what to forget, so both ends always agree.
"""

from collections.abc import Iterable

from flimfuse.core.job import ArrayGroups

_SPARE_BYTES = 2**26  # beyond a job's own: two more windows, since the newest frames and a backlog alternate
_LEAST_BYTES = 2**19  # at which a group is counted, which bounds their number


class Holdings:
    """The daemon's account of one worker's groups of arrays."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}  # the longest unused first

    def missing(self, groups: ArrayGroups) -> ArrayGroups:
        return {name: group for name, group in groups.items() if name not in self._sizes}

    def after(self, groups: ArrayGroups, spent: Iterable[str]) -> tuple["Holdings", tuple[str, ...]]:
        """The account after a job with these groups, and those to forget then, with the ``spent`` ones."""
        spare = {name: size for name, size in self._sizes.items() if name not in groups}
        forgotten, over = [*spent], sum(spare.values()) - _SPARE_BYTES
        for name, size in spare.items():
            if over <= 0:
                break
            forgotten.append(name)
            over -= size
        used = {
            name: self._sizes.get(name) or max(sum(array.nbytes for array in group.values()), _LEAST_BYTES)
            for name, group in groups.items()
        }
        later = Holdings()
        later._sizes = {name: size for name, size in (spare | used).items() if name not in forgotten}
        return later, tuple(forgotten)
