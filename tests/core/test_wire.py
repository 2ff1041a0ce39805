import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from flimfuse import FlimfuseError
from flimfuse.core.checks import checked_counts
from flimfuse.core.messages import Done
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
