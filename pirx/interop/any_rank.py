"""Tensors whose rank is known only at run time. The IR has none, so one tensor is kept for each possible rank."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pirx.ir.types import I64
from pirx.ops.basic import cast, require
from pirx.ops.tensor import Tensor


@dataclass(frozen=True, eq=False)
class AnyRank:
    rank: Tensor
    """An `i64[]`."""
    by_rank: Mapping[int, Tensor]
    """Only the entry for `rank` means anything."""

    @classmethod
    def of(cls, item: Tensor | AnyRank) -> AnyRank:
        return item if isinstance(item, AnyRank) else cls(cast(item.ndim, I64), {item.ndim: item})

    def narrowed(self, rank: int | None, what: str) -> Tensor:
        """The tensor of `rank`, or else the first one. Having another rank is a fault."""
        rank = rank if rank in self.by_rank else next(iter(self.by_rank))
        assert rank is not None
        message = f"{what} must keep the rank {rank}, but has the rank {{}}"
        require(self.rank == rank, message, self.rank, error="NotImplementedError")
        return self.by_rank[rank]
