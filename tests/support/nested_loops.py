"""Writes random functions with nested loops, each with a twin that logs what plain Python does.

Every bound and condition depends on an input, so that tracing keeps each loop and each `if` as one op.
"""

import collections
import dataclasses
import linecache
import random

import numpy as np

ARGUMENTS = np.array([1.0, 2.0, 3.0]), 3, 5


class OutOfStepsError(Exception):
    pass


@dataclasses.dataclass
class Turn:
    """An iteration, or the whole call. Everything is keyed by line."""

    line: int
    path: tuple
    start: dict
    assigned: dict = dataclasses.field(default_factory=dict)
    sides: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    """By (line, outcome), at any depth."""
    loops: dict = dataclasses.field(default_factory=dict)
    """The turns of each loop that ran directly in it."""

    def walk(self):
        yield self
        for turns in self.loops.values():
            for turn in turns:
                yield from turn.walk()


class Log:
    def __init__(self, max_steps):
        self.open, self.steps_left = [Turn(0, (), {})], max_steps

    def loop(self, line, depth):
        self.at(depth).loops[line] = []

    def turn(self, line, depth, variables):
        if self.steps_left == 0:
            raise OutOfStepsError
        self.steps_left = self.steps_left and self.steps_left - 1
        turns = self.at(depth).loops[line]
        turns.append(Turn(line, (*self.open[-1].path, len(turns)), dict(variables)))
        self.open.append(turns[-1])

    def test(self, line, depth, outcome):
        self.at(depth)
        for turn in self.open:
            turn.sides[line, bool(outcome)] += 1
        return outcome

    def at(self, depth):
        del self.open[depth + 1 :]
        return self.open[-1]


class _Writer:
    def __init__(self, seed):
        self.random, self.indices = random.Random(seed), []
        self.pick = self.random.choice
        self.plain, self.logged = ["def function(x, a, b):"], ["def function(x, a, b):"]

    def emit(self, indent, text, before=None, after=None, instead=None):
        """The other three are for the twin. `{at}` is the line and the depth in loops."""
        self.plain.append("    " * indent + text)
        at = {"at": f"{len(self.plain)}, {len(self.indices)}", "line": len(self.plain), "depth": len(self.indices)}
        lines = [before, instead or text, after]
        self.logged += ["    " * indent + line.format(**at) for line in lines if line]

    def number(self):
        return f"({self.pick('ab')} * {self.random.randint(1, 4)} + {self.pick(['a', 'b', '1', *self.indices])})"

    def condition(self, depth=0):
        if not depth and self.random.random() < 0.4:
            return f"{self.condition(1)} {self.pick(['and', 'or', 'and not'])} {self.condition(1)}"
        return self.pick([f"{self.number()} % 3 == 0", f"{self.number()} % 5 > 1", f"x.sum() > {self.number()} % 9"])

    def assign(self, indent, name, expression):
        self.emit(indent, f"{name} = {expression}", after=f"log.at({{depth}}).assigned[{{line}}] = {name}")

    def branch(self, indent, condition):
        self.emit(indent, f"if {condition}:", instead=f"if log.test({{at}}, {condition}):")

    def loop(self, indent):
        index, bound = f"i{len(self.plain)}", f"{self.number()} % 4"
        header = self.pick([f"for {index} in range({bound}):", f"while {index} < {bound}:", "while True:"])
        if header.startswith("while"):
            self.assign(indent, index, "a * 0")
        self.emit(indent, header, "log.loop({at})", "    log.turn({at}, locals())")
        self.indices.append(index)
        if header.startswith("while"):
            self.assign(indent + 1, index, f"{index} + 1")
        if header == "while True:":
            self.branch(indent + 1, f"{index} > {bound}")
            self.emit(indent + 2, "break")
        self.block(indent + 1)
        self.indices.pop()

    def block(self, indent):
        for _ in range(self.random.randint(2, 3)):
            draw = self.random.random() if indent < 4 else 1
            if draw < 0.4 and len(self.indices) < 3:
                self.loop(indent)
            elif draw < 0.6:
                self.branch(indent, self.condition())
                self.block(indent + 1)
                if self.random.random() < 0.5:
                    self.emit(
                        indent + 1, self.pick(["break", "continue"] * bool(self.indices) * 2 + ["return x, b, a"])
                    )
                elif self.random.random() < 0.5:
                    self.emit(indent, "else:")
                    self.block(indent + 1)
            elif self.random.random() < 0.3:
                self.assign(indent, "x", f"(x + x[{self.number()} % {self.pick([3] * 9 + [4])}]) % 5")  # 3 is a fault
            else:
                self.assign(indent, self.pick("ab"), f"{self.number()} % 11")


def generate(seed, max_steps=None):
    """The function's source, the function, what plain Python did on `ARGUMENTS`, and how that ended."""
    writer = _Writer(seed)
    writer.loop(1)
    writer.block(1)
    writer.emit(1, "return x, a, b")
    source, name = "\n".join(writer.plain) + "\n", f"<nested {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    plain, logged, status = {}, {"log": Log(max_steps)}, "finished"
    exec(compile(source, name, "exec"), plain)
    exec("\n".join(writer.logged), logged)
    try:
        logged["function"](*ARGUMENTS)
    except IndexError:
        status = "failed"
    except OutOfStepsError:
        status = "stopped"
    return source, plain["function"], logged["log"].open[0], status
