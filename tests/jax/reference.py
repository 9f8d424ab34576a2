"""Float64 references in NumPy, one sequence and one segment at a time.

They are analytic in their floating-point arguments, so a complex step gives their derivatives.
"""

import jax
import numpy as np

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}
TOLERANCES = {"float64": 1e-11, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.where(x.real > 0, x, 0)


def step(cell, weights, x, h, c):
    from_x = weights["weight_ih"] @ x + weights.get("bias_ih", 0)
    from_h = weights["weight_hh"] @ h + weights.get("bias_hh", 0)
    if cell == "lstm":
        i, f, g, o = (from_x + from_h).reshape(4, -1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        return (weights["weight_hr"] @ h if "weight_hr" in weights else h), c
    if cell == "gru":
        r, z, _ = sigmoid(from_x + from_h).reshape(3, -1)
        n = np.tanh(from_x.reshape(3, -1)[2] + r * from_h.reshape(3, -1)[2])
        return z * h + (1 - z) * n, c
    return (np.tanh if cell == "tanh" else relu)(from_x + from_h), c


def rnn(cell, params, x, state=None, *, lengths=None, resets=None, reverse=False):
    """Takes and gives what `recurra.jax.apply` does, batch first."""
    params, x, state = widen((params, x, state))
    suffixes = ["", "_reverse"] if "weight_hh_l0_reverse" in params else [""]
    layers = sum(name.startswith("weight_hh") for name in params) // len(suffixes)
    rows, width = params["weight_hh_l0"].shape
    batch, steps, _ = x.shape
    dtype = np.result_type(*jax.tree.leaves((params, x, state)))
    h, c = (
        np.zeros((layers * len(suffixes), batch, n), dtype) for n in (width, rows // GATES[cell])
    )
    if state is not None:
        h[:], c[:] = state if cell == "lstm" else (state, 0)
    for layer in range(layers):
        y = np.zeros((batch, steps, len(suffixes), width), dtype)
        for direction, suffix in enumerate(suffixes):
            end, at = f"_l{layer}{suffix}", layer * len(suffixes) + direction
            weights = {
                name.removesuffix(end): w for name, w in params.items() if name.endswith(end)
            }
            for b in range(batch):
                length = steps if lengths is None else lengths[b]
                segments = np.cumsum(np.zeros(steps) if resets is None else resets[b])
                order = list(range(length))[:: -1 if direction or reverse else 1]
                previous = segments[length - 1] if length and (direction or reverse) else 0
                for t in order:
                    if segments[t] != previous:
                        h[at, b], c[at, b], previous = 0, 0, segments[t]
                    h[at, b], c[at, b] = step(cell, weights, x[b, t], h[at, b], c[at, b])
                    y[b, t, direction] = h[at, b]
        x = y.reshape(batch, steps, len(suffixes) * width)
    return x, ((h, c) if cell == "lstm" else h)


def widen(tree):
    return jax.tree.map(lambda a: np.asarray(a, complex if np.iscomplexobj(a) else float), tree)


def random_like(tree, seed=0):
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda a: random.standard_normal(a.shape).astype(a.dtype), tree)


def directional_derivative(function, point, direction):
    shifted = jax.tree.map(lambda a, d: a + 1e-30j * d, widen(point), widen(direction))
    return jax.tree.map(lambda value: np.imag(value) * 1e30, function(*shifted))


def dot(one, other):
    pairs = zip(*(jax.tree.leaves(widen(tree)) for tree in (one, other)), strict=True)
    return sum((a * b).sum() for a, b in pairs)


def assert_close(actual, expected, tolerance=1e-5):
    """Each element, relative to the largest of its array, or to 1."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(widen(actual)), jax.tree.leaves(widen(expected)), strict=True):
        bound = tolerance * np.abs(b).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=0, atol=bound, equal_nan=False, strict=True)


def assert_matches(ours, reference, point, tolerance):
    """Compares the values, and each argument's gradient along a random direction."""

    @jax.jit
    def run(point, cotangents):
        values, pull = jax.vjp(ours, *point)
        return values, pull(cotangents)

    cotangents = random_like(jax.eval_shape(ours, *point), seed=1)
    values, gradients = run(point, cotangents)
    assert_close(values, reference(*widen(point)), tolerance)
    leaves, structure = jax.tree.flatten(widen(random_like(point, seed=2)))
    for index, gradient in enumerate(jax.tree.leaves(widen(gradients))):
        direction = structure.unflatten([leaf * (i == index) for i, leaf in enumerate(leaves)])
        expected = dot(directional_derivative(reference, point, direction), cotangents)
        terms = gradient * leaves[index]
        assert abs(terms.sum() - expected) <= tolerance * max(np.abs(terms).sum(), 1), index
