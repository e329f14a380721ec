"""A Session that keeps up with changes to its program's parameters."""

from __future__ import annotations

from collections.abc import Mapping

from pirx.ir import Program
from pirx.ir.attributes import attribute_key
from pirx.ir.types import Array
from pirx.runtime.session import Backend, Session


class FollowingSession:
    def __init__(self, program: Program, parameters: Mapping[str, Array], backend: Backend) -> None:
        self._session, self._parameters = Session(program, backend), attribute_key(dict(parameters))

    def holding(self, parameters: Mapping[str, Array]) -> Session:
        """The Session, with these `parameters`. They are compared by content, since they may change in place."""
        if (present := attribute_key(dict(parameters))) != self._parameters:
            self._session.set_state_dict({name: parameters[name] for name in self._session.state_dict()})
            self._parameters = present
        return self._session
