"""NumPy's functions, and those of `pirx.ops`, in terms of the primitives."""

from pirx.ops.composites import (  # noqa: F401  (each registers its composites)
    complex_math,
    creation,
    decompositions,
    elementwise,
    joining,
    linalg,
    network,
    products,
    reductions,
    scipy_slopes,
    selection,
    shapes,
    shortcuts,
    signals,
    sorting,
    special,
    spectra,
    statistics,
    subscripts,
)
from pirx.ops.public import public

reductions.register_ufunc_methods()
shortcuts.register_shortcuts()

adaptive_avg_pool = public(network.adaptive_avg_pool)
avg_pool = public(network.avg_pool)
batch_norm = public(network.batch_norm)
conv = public(network.conv)
conv_transpose = public(network.conv_transpose)
cross_entropy = public(network.cross_entropy)
elu = public(network.elu)
erf = public(network.erf)
gelu = public(network.gelu)
group_norm = public(network.group_norm)
layer_norm = public(network.layer_norm)
leaky_relu = public(network.leaky_relu)
log_softmax = public(network.log_softmax)
logsumexp = public(network.logsumexp)
max_pool = public(network.max_pool)
one_hot = public(network.one_hot)
relu = public(network.relu)
rms_norm = public(network.rms_norm)
sigmoid = public(network.sigmoid)
silu = public(network.silu)
softmax = public(network.softmax)
softplus = public(network.softplus)
stop_gradient = public(network.stop_gradient)
top_k = public(network.top_k)

__all__ = [
    "adaptive_avg_pool",
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_transpose",
    "cross_entropy",
    "elu",
    "erf",
    "gelu",
    "group_norm",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "stop_gradient",
    "top_k",
]
