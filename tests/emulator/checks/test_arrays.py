"""The stand-in for CuPy computes as NumPy does, and refuses what would go wrong on a GPU."""

import inspect
import operator
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.emulator import allowed
from tests.emulator.creation import Creation

HOST = np.float32([3, 1, 2, 1])

REFUSED = {
    "conversion to NumPy": (TypeError, lambda xp, a: np.asarray(a)),
    "NumPy function": (TypeError, lambda xp, a: np.sum(a)),
    "NumPy ufunc": (TypeError, lambda xp, a: np.sqrt(a)),
    "host operand on the right": (TypeError, lambda xp, a: a + HOST),
    "host operand on the left": (TypeError, lambda xp, a: HOST + a),
    "host argument": (TypeError, lambda xp, a: xp.sort(HOST)),
    "list argument": (TypeError, lambda xp, a: xp.minimum(a, [1, 2, 3, 4])),
    "host index": (TypeError, lambda xp, a: a[np.arange(2)]),
    "host value": (TypeError, lambda xp, a: operator.setitem(a, ..., HOST)),
    "reduction as a slice bound": (TypeError, lambda xp, a: a[: a.argmin()]),
    "reduction as a size": (TypeError, lambda xp, a: xp.zeros(a.argmin())),
    "reduction as a range": (TypeError, lambda xp, a: xp.arange(a.argmin())),
    "index out of range": (IndexError, lambda xp, a: a[xp.asarray([4])]),
    "take out of range": (IndexError, lambda xp, a: xp.take(a, xp.asarray([4]))),
    "duplicate scatter": (
        IndexError,
        lambda xp, a: operator.setitem(a, xp.asarray([3, -1]), a[:2]),
    ),
    "keyword of a reduction": (TypeError, lambda xp, a: a.max(initial=0)),
    "keyword of a ufunc": (TypeError, lambda xp, a: xp.add(a, a, where=a > 1)),
    "matrix product": (TypeError, lambda xp, a: a @ a),
    "module that needs a library": (AttributeError, lambda xp, a: xp.linalg),
    "pickle": (TypeError, lambda xp, a: pickle.dumps(a)),
    "strings": (ValueError, lambda xp, a: xp.asarray(["a"])),
    "copy of another dtype": (TypeError, lambda xp, a: a.set(np.zeros(4))),
    "host DLPack": (TypeError, lambda xp, a: xp.from_dlpack(HOST)),
}

COMPUTED = {
    "arithmetic": lambda xp, a: (np.float32(2) * a - 1) / a**2,
    "reduction": lambda xp, a: a.reshape(2, 2).T.sum(axis=0),
    "scalar": lambda xp, a: xp.count_nonzero(a > 1),
    "mask": lambda xp, a: a[a > 1],
    "gather": lambda xp, a: a[xp.asarray([-1, 0, 0])],
    "where": lambda xp, a: xp.where(a > 1, a, -1),
    "unique": lambda xp, a: xp.stack(xp.unique(a.astype(np.int64), return_counts=True)),
    "bincount": lambda xp, a: xp.bincount(a.astype(np.int32), weights=a, minlength=6),
    "concatenate": lambda xp, a: xp.concatenate([a, xp.full(2, 7, np.float32)]),
    "out": lambda xp, a: xp.cumsum(a, out=xp.empty_like(a)),
    "view": lambda xp, a: a.view(np.uint16),
    "empty": lambda xp, a: xp.zeros((0, 3)).sum(axis=0),
}


@pytest.fixture
def xp(emulator):
    return emulator().cupy


@pytest.mark.parametrize(("error", "action"), REFUSED.values(), ids=REFUSED)
def test_refuses(xp, error, action):
    with pytest.raises(error):
        action(xp, xp.asarray(HOST))


@pytest.mark.parametrize(
    ("what", "action"),
    [
        ("a wait", lambda xp, a: a.get()),
        ("an allocation", lambda xp, a: xp.empty(4)),
        ("memset", lambda xp, a: a.fill(0)),
        ("loading a kernel", lambda xp, a: xp.cuda.Module().load(b"")),
    ],
)
def test_a_capture_takes_only_launches(xp, what, action):
    array = xp.asarray(HOST)
    with xp.cuda.Stream(non_blocking=True) as recorder:
        recorder.begin_capture()
        with pytest.raises(ValueError, match=f"{what} during a stream capture"):
            action(xp, array)
        recorder.end_capture()


@pytest.mark.parametrize("action", COMPUTED.values(), ids=COMPUTED)
def test_computes_as_numpy_does(xp, action):
    expected = np.asarray(action(np, HOST))
    assert_array_equal(action(xp, xp.asarray(HOST)).get(), expected, strict=True)


def test_leaving_a_stream_forgets_one_that_was_set_by_use(xp):
    with xp.cuda.Stream() as outer:
        used = xp.cuda.Stream().use()
        assert xp.cuda.get_current_stream().ptr == used.ptr
        with xp.cuda.Stream():
            pass
        assert xp.cuda.get_current_stream().ptr == outer.ptr


def test_sorts_are_stable(xp):
    keys = np.arange(1000) % 3
    assert_array_equal(xp.argsort(xp.asarray(keys)).get(), np.argsort(keys, kind="stable"))


def test_views_share_memory_and_copies_do_not(xp):
    array = xp.asarray(HOST)
    array[1:3][...] = 0
    array[0].fill(9)
    array.copy().fill(5)
    array.get().fill(5)
    assert array.tolist() == [9, 0, 0, 1] and HOST[0] == 3
    assert xp.asarray(array) is array
    assert array[2:].data.ptr == array.data.ptr + 8


def test_foreign_device_arrays_are_not_copied(xp):
    array = xp.asarray(HOST)[::2]
    by_interface = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    by_dlpack = SimpleNamespace(__dlpack__=array.__dlpack__)
    for view in (xp.asarray(by_interface), xp.from_dlpack(by_dlpack)):
        assert view.data.ptr == array.data.ptr and view.tolist() == [3, 2]


def test_empty_is_poison_even_where_memory_is_reused(xp):
    xp.zeros(5)
    for dtype in (np.float16, np.float32, np.float64):
        assert np.isnan(xp.empty(5, dtype).get()).all()
    assert xp.empty(5, np.int32).get().min() > 2**30


def test_memory_runs_out_and_comes_back(emulator):
    xp = emulator(memory=1000, fresh=True).cupy
    view = xp.empty(100)[:1]
    assert xp.cuda.runtime.memGetInfo() == (200, 1000)
    with pytest.raises(xp.cuda.memory.OutOfMemoryError):
        xp.empty(26)
    del view
    assert xp.empty(125).nbytes == 1000


def test_counts_copies_and_waits(emulator):
    card = emulator()
    array = card.cupy.asarray(HOST)
    (array + 1).get(blocking=False)
    assert card.counters.synchronizations == 0
    float(array[array > 1].sum())
    counters = card.counters
    assert (counters.bytes_to_device, counters.bytes_to_host) == (16, 20)
    assert counters.synchronizations == 2


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # Cython keeps the signature in the docstring
        return re.findall(r"\w+", function.__doc__.partition("\n")[0])


def test_cupy_has_every_allowed_function_and_parameter():
    cupy = pytest.importorskip("cupy")
    ours = [(cupy, name, names.split()) for name, names in allowed.FUNCTIONS.items()]
    ours += [(cupy, name, names.split()) for name, names in allowed.CONSTRUCTORS.items()]
    ours += [(cupy.ndarray, name, names.split()) for name, names in allowed.METHODS.items()]
    ours += [
        (cupy, name, parameters_of(function)[1:])
        for name, function in vars(Creation).items()
        if not name.startswith("_")
    ]
    missing = {
        name: set(names) - set(parameters_of(getattr(owner, name))) for owner, name, names in ours
    }
    assert not {name: names for name, names in missing.items() if names}


def test_cupy_has_every_offered_name(xp):
    cupy = pytest.importorskip("cupy")
    pairs = [
        (xp, cupy),
        (xp.ndarray, cupy.ndarray),
        (xp.cuda, cupy.cuda),
        (xp.cuda.runtime, cupy.cuda.runtime),
        (xp.cuda.driver, cupy.cuda.driver),
        (xp.cuda.nvrtc, cupy.cuda.nvrtc),
        (xp.cuda.Device(), cupy.cuda.Device),
        (xp.cuda.Event(), cupy.cuda.Event),
        (xp.get_default_memory_pool(), cupy.cuda.MemoryPool),
    ]
    offered = [(name, real) for ours, real in pairs for name in dir(ours) if name[0] != "_"]
    assert not [name for name, real in offered if not hasattr(real, name)]
