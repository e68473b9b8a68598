"""What can be fed, and what comes back."""

import gc

import lodc
import numpy as np
import pyarrow as pa
import pytest
from lodc import Ragged, ops
from numpy.testing import assert_array_equal

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)
LISTS = [[[0, 1], [2, 3]], [], [[4, 5]]]
PAIRS = pa.list_(pa.list_(pa.float32(), 2))


def echo(value, dtype=lodc.f32, row_shape=(2,), lod_level=1):
    program = lodc.Program()
    x = program.data("x", dtype, row_shape, lod_level=lod_level)
    return lodc.Executor(lodc.compile(program, [ops.assign(x)])).run(x=value)[0]


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class OnlyDlpack:
    def __dlpack__(self, **options):
        return ROWS.__dlpack__(**options)

    def __len__(self):
        return len(ROWS)


@pytest.mark.parametrize(
    "value",
    [
        LISTS,
        (((0.0, True), range(2, 4)), (), [np.array([4, 5])]),
        [ROWS[:2], np.array([]), [[np.int8(4), np.float32(5)]]],
        np.array([ROWS[:2], ROWS[:0], ROWS[2:]], dtype=object),
        Ragged(ROWS, [0, 2, 2, 3]),
        Ragged(ROWS.tolist(), lengths=np.array([2, 0, 1], np.uint8)),
        Ragged(OnlyDlpack(), [[0, 2, 2, 3]]),
        *(Ragged(ROWS.astype(dtype), lengths=[2, 0, 1]) for dtype in (">f4", "f2", "f8", "i2", "u8")),
        Ragged(np.asfortranarray(ROWS), lengths=[2, 0, 1]),
        Ragged(unaligned(ROWS), lengths=[2, 0, 1]),
        pa.array(LISTS, PAIRS),
        pa.array([[[9, 9]], *LISTS, [[9, 9]]], PAIRS)[1:-1],
        pa.chunked_array([LISTS[:1], LISTS[1:]], PAIRS),
    ],
)
def test_every_form_gives_the_same(value):
    assert echo(value).tolist() == LISTS


def test_deep_levels_and_bare_ids():
    documents = [[[1, 2], [3]], [], [[], [4]]]
    for value in (documents, pa.array(documents), Ragged([1, 2, 3, 4], lengths=[[2, 0, 2], [2, 1, 0, 1]])):
        assert echo(value, lodc.i64, (), 2).tolist() == documents
    assert echo([np.array([[1, 2], [3, 4]])], lodc.i64, (), 2).tolist() == [[[1, 2], [3, 4]]]
    for value in ([[1, 2], [3]], [np.array([1, 2]), np.array([[3]])], Ragged([1, 2, 3], lengths=[2, 1])):
        assert echo(value, lodc.i64, (1,)).tolist() == [[[1], [2]], [[3]]]
    assert echo([], lodc.i64, ()).tolist() == []
    assert echo(np.array([True, False]), lodc.boolean, (), 0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1], [2, 2.5]], r"the feed x: at \[1\]\[1\]: i64 cannot hold the value 2.5"),
        ([[1, "a"]], r"at \[0\]\[1\]: expected numbers, not str"),
        ([[None]], "expected a number, not NoneType"),
        ([[1 << 70]], "does not fit 64 bits"),
        ([1, 2], r"at \[0\]: expected a list, not int"),
        ([[[1]]], "expected a number, not list"),
        ([np.zeros((1, 2))], "expected an array of rank 1"),
        (np.zeros((2, 3)), "give lists, or a Ragged"),
        (pa.array([[1, None]]), "nulls"),
        (pa.array([None, [1]]), "nulls"),
        ([np.ma.masked_equal([1, 2], 2)], "masked"),
        (Ragged(np.array([1 << 63], np.uint64), [0, 1]), "i64 cannot hold"),
        ({"a": 1}, "not dict"),
    ],
)
def test_bad_feeds_are_named(value, message):
    with pytest.raises(lodc.Error, match=message):
        echo(value, lodc.i64, ())


def test_offsets_are_checked_when_made_and_when_fed():
    with pytest.raises(lodc.Error):
        Ragged(ROWS, [0, 2, 1, 3])
    with pytest.raises(TypeError):
        Ragged(ROWS, [0, 1.5, 3])
    changed = Ragged(ROWS, [0, 3])
    changed.offsets[0][1] = 99
    with pytest.raises(lodc.Error, match="the feed x"):
        echo(changed)


def test_suitable_memory_is_shared():
    arrow = pa.array(LISTS, PAIRS)
    assert lodc._data.plain(arrow).values.ctypes.data == arrow.values.values.buffers()[1].address
    assert lodc._data.dense(OnlyDlpack()).ctypes.data == ROWS.ctypes.data
    result = echo(LISTS)
    assert result.to_arrow().to_pylist() == LISTS
    assert result.to_arrow().values.values.buffers()[1].address == result.values.ctypes.data


def test_results_belong_to_the_caller():
    program = lodc.Program()
    x = program.data("x", lodc.f32, lod_level=1)
    executor = lodc.Executor(lodc.compile(program, [x * 2, x]))
    feed = Ragged(np.ones(2, np.float32), [0, 2])
    doubled, same = executor.run(x=feed)
    same.values[:] = 7
    for k in range(10):
        executor.run(x=[[k], [k]])
    del executor, program, x
    gc.collect()
    assert doubled.tolist() == [[2, 2]]
    assert feed.tolist() == [[1, 1]]


def test_indexing_follows_lists():
    documents = [[[1, 2], [3]], [], [[], [4]], [[5]]]
    ragged = echo(documents, lodc.i64, (), 2)
    assert [each.tolist() for each in ragged] == documents
    assert ragged[-2][1].tolist() == [4]
    assert ragged[::-2].tolist() == documents[::-2]
    assert ragged[[2, 2, -4]].tolist() == [documents[2], documents[2], documents[0]]
    assert ragged[np.array([True, False, False, True])].tolist() == [documents[0], documents[3]]
    assert ragged[[]].tolist() == []
    assert_array_equal(ragged.lengths[0], [2, 0, 2, 1])
    with pytest.raises(IndexError):
        ragged[4]


def test_batches_cover_each_example_once():
    program = lodc.Program()
    program.data("words", lodc.i64, lod_level=1)
    program.data("label", lodc.i64)
    columns = {"words": [[k] * (k % 10) for k in range(103)], "label": range(103)}

    def labels(batches):
        found = []
        for feeds in batches:
            assert feeds["words"].tolist() == [columns["words"][k] for k in feeds["label"]]
            found.append(feeds["label"].tolist())
        assert len(found) == len(batches)
        return found

    shuffled = lodc.Batches(program, columns, 10)
    first, second = labels(shuffled), labels(shuffled)
    assert sorted(sum(first, [])) == list(range(103))
    assert first != second
    assert labels(lodc.Batches(program, columns, 10)) == first
    assert sum(labels(lodc.Batches(program, columns, 10, shuffle=False, drop_last=True)), []) == list(range(100))
    bucketed = labels(lodc.Batches(program, columns, 10, bucket="words"))
    assert sorted(sum(bucketed, [])) == list(range(103))
    assert max(np.ptp(np.array(batch) % 10) for batch in bucketed) <= 1
    with pytest.raises(ValueError, match="as many examples"):
        lodc.Batches(program, columns | {"label": [1]}, 10)
