"""A conformer's grouped attention on one chunk, with a key and value cache, saved once for every length.

Grouped attention lays each `GROUP` frames side by side, so time must first be padded to a multiple of that. The pad
amount depends on the input's length, and stays a run-time value in the saved program.

    python examples/grouped_attention.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import pirx

HEADS, WIDTH, GROUP = 4, 8, 3
MODEL = HEADS * WIDTH

rng = np.random.default_rng(0)
weights = {name: rng.normal(0, MODEL**-0.5, (MODEL, MODEL)).astype("float32") for name in ("q", "k", "v", "pos", "out")}
content_bias, position_bias = rng.normal(0, 0.1, (2, HEADS, 1, WIDTH * GROUP)).astype("float32")


def split_heads(x):
    """[batch, time, MODEL] to [batch, HEADS, time, WIDTH]."""
    return x.reshape(x.shape[0], x.shape[1], HEADS, WIDTH).transpose(0, 2, 1, 3)


def grouped(x):
    """[batch, HEADS, time, WIDTH] to [batch, HEADS, groups, WIDTH * GROUP], and the frames of padding."""
    batch, _, time, _ = x.shape
    ragged = time % GROUP
    extra = (GROUP - ragged) * int(ragged // (ragged + 1e-17))  # no `if`, as models written for other exporters do it
    x = np.pad(x, ((0, 0), (0, 0), (0, extra), (0, 0)))
    return x.transpose(0, 2, 1, 3).reshape(batch, -1, HEADS, WIDTH * GROUP).transpose(0, 2, 1, 3), extra


def grouped_positions(embedding):
    ragged = embedding.shape[1] % GROUP
    extra = GROUP - ragged if ragged != 0 else 0
    embedding = np.pad(embedding, ((0, 0), (0, extra), (0, 0)))
    return embedding.reshape(len(embedding), -1, HEADS, WIDTH * GROUP).transpose(0, 2, 1, 3)


def attention(chunk, position, cache, mask):
    """`position` covers the cache and the chunk. `mask` is [batch, chunk, cache + chunk], or empty for none.

    Returns the output, the new cache, and how many frames the queries were padded by.
    """
    q, k, v = (split_heads(chunk @ weights[name]) for name in "qkv")
    if cache.shape[2] > 0:
        old_k, old_v = np.split(cache, 2, axis=-1)
        k, v = np.concatenate([old_k, k], axis=2), np.concatenate([old_v, v], axis=2)
    new_cache = np.concatenate([k, v], axis=-1)

    (q, padding), (k, _), (v, _) = grouped(q), grouped(k), grouped(v)
    p = grouped_positions(position @ weights["pos"])
    scores = ((q + content_bias) @ k.mT + (q + position_bias) @ p.mT) / (WIDTH * GROUP) ** 0.5
    if mask.size > 0:
        scores = np.where(mask[:, None, ::GROUP, ::GROUP], scores, -1e4)
    context = (pirx.ops.softmax(scores, axis=-1) @ v).transpose(0, 2, 1, 3).reshape(len(chunk), -1, MODEL)
    return context[:, : context.shape[1] - padding] @ weights["out"], new_cache, padding


SPECS = (
    pirx.Spec(("batch", "time", MODEL)),
    pirx.Spec((1, "context", MODEL)),
    pirx.Spec(("batch", HEADS, "past", 2 * WIDTH)),
    pirx.Spec(("mask_batch", "mask_rows", "mask_columns"), "bool"),
)


def sample(time, past, masked, batch=2):
    shapes = (batch, time, MODEL), (1, past + time, MODEL), (batch, HEADS, past, 2 * WIDTH)
    causal = np.tile(np.tri(time, past + time, past, dtype=bool), (batch, 1, 1))
    return *(rng.normal(size=shape).astype("float32") for shape in shapes), causal if masked else causal[:0, :0, :0]


def samples():
    return [sample(time, past, masked=(time + past) % 2) for time in range(1, 51) for past in (0, 7)]


def main(folder="out"):
    path = Path(folder) / "grouped_attention.json"
    pirx.serialize_program(pirx.trace(attention, *SPECS), path)
    print(f"{path}: {pirx.check(attention, pirx.load_program(path), samples())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
