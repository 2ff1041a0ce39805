import json
import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from flimfuse import FlimfuseError
from flimfuse.core.checks import checked_counts
from flimfuse.core.messages import Done
from flimfuse.core.shared_memory import SharedMemory
from flimfuse.core.wire import decode, encode


def sent(message, content=None):
    return [bytes(part) for part in encode(message, content)]


@given(arrays.arrays(st.sampled_from(["uint8", "uint32", "float32"]), arrays.array_shapes(max_dims=3)))
def test_arrays_arrive_as_they_look_even_when_transposed(array):
    message, content = decode(sent(Done(ticket=4), {"a": array.T}))
    assert message == Done(ticket=4)
    np.testing.assert_array_equal(content["a"], array.T, strict=True)


@given(st.lists(st.binary(max_size=40), max_size=3))
def test_noise_is_refused(parts):
    with pytest.raises(FlimfuseError):
        decode(parts)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "protocol 2 and 1"),
        ({"arrays": [{"name": "a", "dtype": "object", "shape": [1]}]}, "dtype"),
        ({"arrays": [{"name": "a", "dtype": "uint8", "shape": [2**30, 2**30]}]}, "do not match"),
        ({"arrays": [{"name": "a", "dtype": "uint8", "shape": [8], "shared_at": 64}]}, "do not match"),
        ({"message": {"kind": "done", "ticket": 1, "error": "x" * 2**20}}, "over 1 MB"),
    ],
)
def test_a_bad_header_is_refused(change, words):
    header, data = sent(Done(ticket=1), {"a": np.zeros(8, np.uint8)})
    with pytest.raises(FlimfuseError, match=words):
        decode([json.dumps(json.loads(header) | change).encode(), data])


@given(st.integers(0, 2**32 - 1), st.sampled_from([np.int64, np.float64, np.uint64]))
def test_counts_never_wrap(count, kind):
    assert checked_counts(np.array([0, count], kind))[1] == count


shares_memory = pytest.mark.skipif(sys.platform == "darwin", reason="It has only sockets")


@shares_memory
def test_shared_memory_holds_every_job_and_answer_under_way_and_the_socket_takes_what_does_not_fit():
    daemon = SharedMemory.create(credit=2)
    worker, rng = SharedMemory.attach(daemon.name, credit=2), np.random.default_rng(0)
    under_way = []
    for sender, receiver in [(daemon, worker), (worker, daemon)] * 2:
        content = {
            "odd": rng.integers(9, size=3),
            "huge": np.ones(2**25, np.uint8),
            "b": rng.random((5, 7)).T,
        }
        under_way.append((content, encode(Done(ticket=0), content, sender), receiver))
        sender.move_on()
    for content, parts, receiver in under_way:
        assert len(parts) == 2
        np.testing.assert_equal(decode([*map(bytes, parts)], receiver)[1], content)


@shares_memory
def test_a_worker_attaches_nothing_but_the_memory_that_its_daemon_made(tmp_path):
    daemon, other = SharedMemory.create(1), "flimfuse-" + "0" * 32
    with (tmp_path / "file").open("w+b") as file:
        names = [
            "",
            "../x",
            other,
            other + daemon.name[len(other) :],
            f"{other}/{os.getpid()}/{file.fileno()}",
        ]
        assert [SharedMemory.attach(name, 1) for name in names] == [None] * 5
