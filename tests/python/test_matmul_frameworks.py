"""indwell.matmul on PyTorch, CuPy and JAX arrays, on the CPU and on a GPU."""

import numpy as np
import pytest
from products import SHAPES, assert_product, normal

import indwell
from indwell import matmul

gpu_problem = indwell.info()["gpu_problem"]
needs_gpu = pytest.mark.skipif(gpu_problem is not None, reason=f"no GPU: {gpu_problem}")
A, B, C = normal((3, 24, 24))
STACK = normal((3, 3, 24, 24))


@pytest.fixture(params=["recent", "older"])
def torch(request, monkeypatch):
    """PyTorch, also as it was before it had DLPack's exchange table."""
    torch = pytest.importorskip("torch")
    if request.param == "older":
        monkeypatch.delattr(torch.Tensor, "__dlpack_c_exchange_api__", raising=False)
    return torch


def is_jax(array):
    return hasattr(array, "block_until_ready")


def assert_beside(product, array):
    assert type(product) is type(array)
    assert product.device == array.device


def test_shapes(convert):
    for left, right in SHAPES:
        a, b = convert(normal(left)), convert(normal(right, seed=1))
        product = matmul(a, b)
        assert_beside(product, a)
        assert_product(product, a, b)


def test_views_and_types(convert):
    a, b = convert(A), convert(B)
    whole = A.round()
    pairs = [(a.T, b.T), (a[1::2, 3:], b[3:, ::3]), (a[:, 5], b), (convert(STACK)[:, :2], b)]
    pairs += [(convert(whole.astype(kind)), b) for kind in [np.float64, np.float16, np.int32, bool]]
    for left, right in pairs:
        product = matmul(left, right, alpha=-2)
        assert_beside(product, a)
        assert_product(product, left, right, alpha=-2)


def test_host_data_may_stand_beside_a_framework(convert):
    a = convert(A)
    for left, right in [(a, B[::-1]), (B.tolist(), a)]:
        product = matmul(left, right)
        assert_beside(product, a)
        assert_product(product, left, right)


def test_the_cpu_answers_on_the_arrays_device(convert):
    a = convert(A)
    product = matmul(a, a, device="cpu")
    assert_beside(product, a)
    assert_product(product, A, A)


def test_out(convert):
    a, b, c = convert(A), convert(B), convert(C)
    if is_jax(c):
        with pytest.raises(ValueError, match="cannot be written"):
            matmul(a, b, c)
        return
    out = c.T[::2]
    assert matmul(a[:12], b, out, alpha=3, beta=-1) is out
    assert_product(c.T[::2], A[:12], B, alpha=3, added=-C.T[::2])
    assert_product(matmul(A, B, c), A, B)
    assert_product(matmul(a, b, a), A, B)
    x = convert(STACK)
    assert matmul(x[:, :1], x[:1], x, beta=1) is x
    assert_product(x, STACK[:, :1], STACK[:1], added=STACK)
    with pytest.raises(ValueError, match="out must be a float32"):
        matmul(a, b, convert(np.float64(C)))


def test_bad_arrays_are_refused(convert):
    a = convert(A)
    for arguments, message in [
        ((a, convert(A * 1j)), "b holds .*complex"),
        ((a, a[1:]), "24 columns and b has 23 rows"),
        ((a, a, C.copy()), "out is a NumPy array; move"),
    ]:
        with pytest.raises(ValueError, match=message):
            matmul(*arguments)


def test_two_frameworks_are_refused(torch):
    jnp = pytest.importorskip("jax.numpy")
    with pytest.raises(ValueError, match=r"b is a JAX array .* and a is a PyTorch array on cpu"):
        matmul(torch.tensor(A), jnp.asarray(B))


def test_traced_jax_arrays_are_refused():
    jax = pytest.importorskip("jax")
    for transform in [jax.jit, jax.grad, jax.vmap]:
        with pytest.raises(ValueError, match="traced"):
            transform(lambda a: matmul(a, B).sum())(A)


def test_a_result_is_an_ordinary_tensor(torch, device):
    for left, right in SHAPES:
        a, b = torch.tensor(normal(left), device=device), torch.tensor(normal(right), device=device)
        product = matmul(a, b)
        assert_product(product.clone(), a, b)
        assert product.is_contiguous()
        assert product.resize_(5000).shape == (5000,)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_gradients_are_never_lost(torch, device):
    a, weight = torch.tensor(A, device=device), torch.nn.Parameter(torch.tensor(B, device=device))
    for arguments in [(weight, a), (a, weight.double()), (a, a, weight)]:
        with pytest.raises(ValueError, match="requires a gradient"):
            matmul(*arguments)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ValueError, match="requires a gradient"):
        matmul(forward.make_dual(a, a), a)
    for mode in [torch.inference_mode, torch.no_grad]:
        with mode():
            assert_product(matmul(a, weight, torch.empty_like(a)), A, B)
    with torch.no_grad():
        assert_product(matmul(a, a, weight), A, A)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_trace_is_refused(torch):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    with pytest.raises(ValueError, match="cannot record"):
        torch.jit.trace(lambda a: matmul(a, a), torch.tensor(A))


def test_autograd_sees_a_write_to_out(torch, device):
    a, weight = torch.tensor(A, device=device), torch.tensor(B, device=device, requires_grad=True)
    loss = (a * weight).sum()
    matmul(a, a, a)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_negated_views(torch, device):
    def negated(values):
        view = torch.tensor(values * 1j, device=device).conj().imag
        assert view.is_neg()
        return view

    b, out = torch.tensor(B, device=device), negated(C)
    assert_product(matmul(negated(A), b), -A, B)
    assert matmul(b, b, out, beta=1) is out
    assert_product(out, B, B, added=-C)


def test_unusual_tensors_are_refused(torch):
    a = torch.tensor(A)
    for arguments, message in [
        ((a.to_sparse(), a), "a is a sparse"),
        ((a, a.to("meta")), "b is a PyTorch array on meta"),
        ((a.to("meta"), A), "a is on meta"),
        ((a.double() * 1e300, a), "beyond float32"),
        ((a, a, torch.empty(24).expand(24, 24)), "overlap"),
    ]:
        with pytest.raises(ValueError, match=message):
            matmul(*arguments)


@needs_gpu
def test_tensors_on_two_devices_are_refused(torch):
    host, card = torch.tensor(A), torch.tensor(A, device="cuda")
    for arguments in [(host, card), (card, card, host), (host, host, card)]:
        with pytest.raises(ValueError, match="one library and device"):
            matmul(*arguments)
    with pytest.raises(ValueError, match="on cuda:0 but device is cuda:1"):
        matmul(card, card, device="cuda:1")


@needs_gpu
@pytest.mark.parametrize("size", [24, 1100])
def test_pytorch_stream_orders_the_product(torch, size):
    source = torch.tensor(normal((size, size)), device="cuda")
    a, stream = torch.empty_like(source), torch.cuda.Stream()
    # The first round loads kernels and fills pools, which may wait for the card.
    for delay in [1, 400_000_000]:
        a.fill_(torch.nan)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(delay)
            woken = stream.record_event()
            product = matmul(a.copy_(source), a).clone()
            was_queued = not woken.query()
            assert_product(product, source, source)
    assert was_queued


@needs_gpu
@pytest.mark.parametrize("shape", [(24, 24), (1100, 1100), (2, 2, 24, 24)], ids=str)
def test_graph_capture(torch, shape):
    a = torch.zeros(shape, device="cuda")
    b = a.transpose(0, 1)
    out = matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = matmul(a, b)
        matmul(b, a, out, alpha=2)
    for seed in range(2):
        a.copy_(torch.tensor(normal(shape, seed)))
        graph.replay()
        assert_product(product, a, b)
        assert_product(out, b, a, alpha=2)


@needs_gpu
def test_pytorch_allocates_only_the_result(torch):
    a = torch.ones(1024, 512, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    product = matmul(a.T[::2], a[:, ::2])
    assert torch.cuda.max_memory_allocated() - before == product.nbytes


@needs_gpu
def test_cupy_stream_orders_reversed_views():
    cupy = pytest.importorskip("cupy")
    slow_copy = cupy.ElementwiseKernel(
        "float32 x", "float32 y", "for (long long t = clock64(); clock64() - t < 200000000;) {} y = x"
    )
    source, a, out = cupy.asarray(A), cupy.full(A.shape, np.nan, np.float32), cupy.empty(A.shape, np.float32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        slow_copy(source, a)
        matmul(a[::-1], a[:, ::-1], out[::-1, ::-1])
        assert_product(out, A, A)
