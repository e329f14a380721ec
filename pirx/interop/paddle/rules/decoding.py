"""Finding the best sequence: Viterbi's algorithm, and the way back through a beam search."""

from __future__ import annotations

from pirx.interop.paddle.rules.common import rule
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.basic import as_size, select
from pirx.ops.composites.arguments import xp
from pirx.ops.control import counted_loop
from pirx.ops.tensor import Tensor, apply


def _with_row(rows: Tensor, at: Tensor, row: Tensor) -> Tensor:
    return apply("scatter", rows, row, at, axis=0, mode="set")


@rule("viterbi_decode")
def _viterbi(
    potentials: Tensor, transitions: Tensor, lengths: Tensor, *, include_bos_eos_tag: bool
) -> tuple[Tensor, Tensor]:
    """With `include_bos_eos_tag`, the last row of `transitions` starts a sequence, and the one before it ends it."""
    batch, _, tags = potentials.shape
    lengths = basic.ensure_shape(lengths, [batch])
    count, last = as_size(xp.max(lengths)), lengths[:, None] - 1

    def ended(scores: Tensor, time: Tensor | int) -> Tensor:
        return select(last == time, scores + transitions[-2], scores) if include_bos_eos_tag else scores

    def advance(done: Tensor, scores: Tensor, sources: Tensor) -> list[Tensor]:
        options = scores[:, :, None] + transitions
        following = select(done < last, xp.max(options, 1) + potentials[:, done + 1], scores)
        return [
            basic.ensure_shape(ended(following, done + 1), scores.shape),
            _with_row(sources, done, xp.argmax(options, 1)),
        ]

    def retreat(done: Tensor, tag: Tensor, path: Tensor) -> list[Tensor]:
        time = count - 1 - done
        tag = select(time < lengths - 1, sources[time, basic.iota(batch), tag], tag)
        return [tag, _with_row(path, time, select(time < lengths, tag, 0))]

    first = ended(potentials[:, 0] + transitions[-1] if include_bos_eos_tag else potentials[:, 0], 0)
    scores, sources = counted_loop(count - 1, [first, basic.full((count, batch, tags), 0, I64)], advance)
    _, path = counted_loop(count, [xp.argmax(scores, 1), basic.full((count, batch), 0, I64)], retreat)
    return xp.max(scores, 1), xp.transpose(path)


@rule("gather_tree")
def _gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    basic.require(parents >= 0, "a beam's parent is negative", error="IndexError")

    def retreat(done: Tensor, beams: Tensor, result: Tensor) -> list[Tensor]:
        time = ids.shape[0] - 1 - done
        own, above = (xp.take_along_axis(x[time], beams, 1) for x in (ids, parents))
        return [basic.cast(above, I64), _with_row(result, time, own)]

    result: Tensor = counted_loop(
        ids.shape[0], [basic.broadcast_to(basic.iota(ids.shape[2]), ids.shape[1:]), ids], retreat
    )[1]
    return result
