"""PyTorch's tensors on the emulated GPU: the exchange table says that they are on cuda:0."""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_int, c_int32, c_uint64, c_void_p, py_object
from unittest import mock

import pytest
import recurra.torch as rt
import torch
from recurra import _core
from recurra.check.backends import GPU_VARIANTS, PRECISIONS, Backend, allowing_tf32, worst_error
from recurra.check.operations import OPERATIONS
from recurra.torch._dispatch import empty_on_gpu
from torch.nn.utils import rnn

CPU, CUDA = 1, 2
CAPSULE_NAME = b"dlpack_exchange_api"


class TensorHead(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("device_type", c_int32), ("device_index", c_int32))


View = PYFUNCTYPE(c_int, py_object, POINTER(TensorHead))
CurrentStream = PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))


class Table(ctypes.Structure):
    _fields_ = (
        ("version", c_uint64),
        ("previous", c_void_p),
        ("allocate", c_void_p),
        ("share", c_void_p),
        ("adopt", c_void_p),
        ("view", View),
        ("current_stream", CurrentStream),
    )


def python_api(name, result, *arguments):
    return PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


@pytest.fixture
def stream(emulator, monkeypatch):
    """Moves every tensor but a PackedSequence's batch sizes to the GPU. Gives the stream."""
    pointer_of = python_api("PyCapsule_GetPointer", c_void_p, py_object, ctypes.c_char_p)
    capsule_of = python_api("PyCapsule_New", py_object, c_void_p, ctypes.c_char_p, c_void_p)
    real = Table.from_address(pointer_of(torch.Tensor.__dlpack_c_exchange_api__, CAPSULE_NAME))
    current = c_void_p()

    def empty_on_host(shape, dtype, device, empty=torch.empty):
        assert device == torch.device("cuda", 0)
        return empty(shape, dtype=dtype)

    def empty_on_emulator(*arguments):
        with mock.patch.object(torch, "empty", empty_on_host):
            return empty_on_gpu(*arguments)

    def view(tensor, head):
        status = real.view(tensor, head)
        head[0].device_type = CPU if hasattr(tensor, "stays_on_host") else CUDA
        return status

    def current_stream(device_type, index, result):
        result[0] = current.value
        return 0

    def mark_batch_sizes(*arguments, check=rnn._packed_sequence_init_args):
        fields = check(*arguments)
        fields[1].stays_on_host = True
        return fields

    table = Table.from_buffer_copy(real)
    table.view = View(view)
    table.current_stream = CurrentStream(current_stream)
    with monkeypatch.context() as patch:
        capsule = capsule_of(ctypes.addressof(table), CAPSULE_NAME, None)
        patch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", capsule)
        patch.setattr(rnn, "_packed_sequence_init_args", mark_batch_sizes)
        _core.use_torch(torch.Tensor, torch.nn.Parameter, empty_on_emulator)
        yield current
    _core.use_torch(torch.Tensor, torch.nn.Parameter, empty_on_gpu)


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_checks_operations(emulator, stream, name):
    launches = emulator.emulator_launches()
    for index, precision in enumerate(PRECISIONS):
        environment = list(GPU_VARIANTS.values())[index % len(GPU_VARIANTS)]
        error = worst_error(OPERATIONS[name], Backend("", "cpu", environment, True), precision)
        assert error <= precision.tolerance, precision.name
    assert emulator.emulator_launches() > launches


@pytest.mark.parametrize(("kind", "obeys"), [(rt.LSTM, "cudnn"), (rt.LSTMCell, "matmul")])
def test_tf32_follows_the_switch_of_torchs_own_module(stream, kind, obeys):
    module, input = kind(8, 8), torch.randn(3, 8)
    switches = {"cudnn": torch.backends.cudnn, "matmul": torch.backends.cuda.matmul}

    def result(allowed):
        with allowing_tf32(False):
            for name, switch in switches.items():
                switch.allow_tf32 = name == allowed
            return module(input)[0]

    for name in switches:
        assert torch.equal(result(name), result(None)) == (name != obeys)


def test_work_goes_to_the_current_stream(emulator, stream):
    layer, input = rt.GRU(4, 4, bidirectional=True), torch.randn(5, 2, 4)
    expected = layer(input)[0]
    emulator.emulator_make_stream(0, ctypes.byref(stream))
    assert torch.equal(layer(input)[0], expected)
    emulator.emulator_make_stream(1, ctypes.byref(stream))
    with pytest.raises(RuntimeError, match="a handle of another device"):
        layer(input)


def test_a_bad_variable_is_refused_by_name(stream, monkeypatch):
    monkeypatch.setenv("RECURRA_GPU_ALGORITHM", "fast")
    with pytest.raises(
        ValueError, match="RECURRA_GPU_ALGORITHM is fast; expected exact or dynamic"
    ):
        rt.GRU(4, 4)(torch.randn(5, 2, 4))


def decode(kind, lengths):
    """Two calls, the second from the state that the first leaves."""
    torch.manual_seed(0)
    predictor = kind and kind(6, 6, num_layers=2).double()
    encoded, embedding, weight = (
        torch.randn(*shape).double() for shape in [(3, 5, 6), (9, 6), (9, 6)]
    )
    arguments = (encoded, lengths, embedding, predictor, weight, None)
    first = rt.rnnt_greedy_decode(*arguments, blank=0, max_symbols_per_frame=2)
    return first, rt.rnnt_greedy_decode(
        *arguments, blank=0, max_symbols_per_frame=2, state=first.state
    )


@pytest.mark.parametrize("kind", [None, torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM])
def test_decoding_matches_the_cpu(request, kind):
    expected = decode(kind, [5, 0, 3])
    request.getfixturevalue("stream")
    torch.testing.assert_close(decode(kind, [5, 0, 3]), expected)
    with pytest.raises(ValueError, match="utterance 2 has a frame length outside 0 to 5"):
        decode(kind, [5, 0, 6])


def test_results_belong_to_torchs_allocator(stream):
    """Memory from elsewhere is not resizable, and `record_stream` would ignore it."""
    output, state = rt.GRU(4, 4)(torch.randn(3, 2, 4))
    assert output.untyped_storage().resizable() and state.untyped_storage().resizable()
