"""Counts tiles and exact distances, by statements that only the emulator's compiler adds.

A tile is the unit of one traversal: 128 x 128 products, 128 x 32 differences, 32 queries against a
leaf, or one sparse query against 1,024 points. A recheck is one pair measured in float64 outside
a tile, whether to settle a doubt or because the distance is wanted.
"""

_BY_BLOCK = "if (threadIdx.x == 0) emulator::count_tile();"
_BY_WARP = "if (threadIdx.x % 32 == 0) emulator::count_tile();"
_BY_THREAD = "emulator::count_recheck();"

STATEMENTS = {
    "void multiply(Sums& sums) {": _BY_BLOCK,
    "Slabs<Real>& slabs, Real (&sums)[kWarp]) {": _BY_BLOCK,
    "const Sieve<Real>& sieve, GroupTags& tags) const {": _BY_WARP,
    "void sum_overlaps(int i, int left, int count, Real* overlaps) const {": _BY_WARP,
    "double exact_distance(Norm norm, const A* a, const B* b, int width) {": _BY_THREAD,
    "points.n, hits, tags,\n                [&](int c) {": _BY_THREAD,
    "Hits& hits) const {\n    const int lane = lane_number();": _BY_THREAD,
    "const int j = queue.of_lane(owner, min(team, length - 1));": (
        f"if (lane % kTeam == 0 && team < length) {_BY_THREAD}"
    ),
    "if (a == a_stop) return point_powers[j];": _BY_THREAD,
}
"""The statement that follows each of these pieces of `kernels/`. A test finds each exactly once."""


def added_to(source: str) -> str:
    """Return a translation unit that counts. No line changes its number."""
    for anchor, statement in STATEMENTS.items():
        source = source.replace(anchor, f"{anchor} {statement}")
    return source
