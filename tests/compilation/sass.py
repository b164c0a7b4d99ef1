"""Finds the loops of a tensor-core kernel in its machine code, and counts their instructions."""

import re
from collections import Counter, deque

_LINE = re.compile(r"^(\.L_x_\d+):|^\s+/\*[0-9a-f]{4,}\*/\s+(@\S+ )?\s*(\S+)(.*);", re.MULTILINE)
_PRODUCTS = ("HMMA", "HGMMA")
_JUMPS = ("BRA", "CALL")  # a call to a label, rather than a function, is a way out of a loop


class Code:
    """A kernel's instructions, and for each those that can follow it."""

    def __init__(self, sass):
        labels, lines = {}, []
        for label, guard, opcode, operands in _LINE.findall(sass):
            if label:
                labels[label] = len(lines)
            else:
                lines.append((guard, opcode, operands))
        self.opcodes = [opcode for _, opcode, _ in lines]
        self._following = []
        for at, (guard, opcode, operands) in enumerate(lines):
            name = opcode.partition(".")[0]
            targets = re.findall(r"\.L_x_\d+", operands) if name in _JUMPS else []
            ends = name in ("BRA", "EXIT", "RET") and not guard and "," not in operands
            self._following.append([labels[t] for t in targets] + ([] if ends else [at + 1]))

    def first(self, prefixes):
        """Return the place of the first such instruction, or None."""
        return next((at for at, op in enumerate(self.opcodes) if op.startswith(prefixes)), None)

    def mix(self, *stops):
        """Count by name the instructions of the shortest cycle through these places."""
        legs = zip(stops, (*stops[1:], stops[0]), strict=True)
        return Counter(
            self.opcodes[at].partition(".")[0] for leg in legs for at in self._path(*leg)
        )

    def _path(self, start, goal):
        before, waiting = {}, deque([start])
        while goal not in before:
            at = waiting.popleft()
            unseen = [after for after in self._following[at] if after not in before]
            before |= dict.fromkeys(unseen, at)
            waiting += unseen
        path = [before[goal]]
        while path[-1] != start:
            path.append(before[path[-1]])
        return path


def loops(sass):
    """Return the mix of the innermost loop of products, and of a tile without candidates.

    Both take the shortest way round: the tile runs the inner loop once, and neither starts a copy.
    """
    code = Code(sass)
    product, tile_barrier = code.first(_PRODUCTS), code.first("BAR.RED")
    return {"inner loop": code.mix(product), "quiet tile": code.mix(tile_barrier, product)}
