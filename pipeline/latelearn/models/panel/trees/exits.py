"""Finds the leaf that a row reaches in each tree, without walking any.

A tree's leaves are the bits of a word, from left to right. A split that sends the row right rules
out the leaves on its left, and the row's leaf is the first that no split rules out (QuickScorer:
Lucchese et al., 2015). Values between two thresholds go the same way at every split, so each such
bin has its words ready, and a row takes the AND of one bin for each column.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from latelearn.jit import lanes
from latelearn.jit.arrays import F32, I32, I64, U8, U64, Array, check_range
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.lanes import WIDTH, load, spread, store
from latelearn.models.panel.shared.categories import CODES

MOST_LEAVES = 32
ABSENT_CODE = CODES  # that of a missing value, in any column
_ALL_LEAVES = np.full(WIDTH, 2**MOST_LEAVES - 1, np.uint32).view(np.float32)


class Splits(NamedTuple):
    """A row goes left if its value is at most the threshold, or its code is in the node's set.

    Tree t has its root at node t, and a node comes before its children.
    """

    column: U8  # by node, as are the others
    threshold: F32  # NaN in a column of codes
    codes: U64  # a bit for each
    children: I32  # [node, (right, left)]; a leaf leads to itself


class Exits(NamedTuple):
    """A value's bin is the number of its column's edges that are below it: 0 if it is missing."""

    column: I64  # those that have a split; the next two go by place in this
    edges: F32  # [place, bin]: minus infinity, the thresholds, then infinity
    start: I64  # in `words`, with one more for the end
    words: F32  # [bin, tree]: the leaves that are left, as bits
    leaf: I32  # [tree, bit]: the node


class Search(NamedTuple):
    """Scratch."""

    bin: I64  # by place
    words: F32  # by tree, as is the next
    node: I32


def new_splits(nodes: int) -> Splits:
    """All are leaves."""
    return Splits(
        np.zeros(nodes, np.uint8),
        np.full(nodes, np.nan, np.float32),
        np.zeros(nodes, np.uint64),
        np.arange(nodes, dtype=np.int32).repeat(2).reshape(nodes, 2),
    )


def new_search(columns: int, trees: int) -> Search:
    return Search(np.zeros(columns, np.int64), lanes.zeros(trees), np.zeros(trees, np.int32))


def check_trees(splits: Splits, trees: int) -> None:
    """That stored nodes make so many trees, each with few enough leaves."""
    nodes = np.arange(len(splits.children))
    is_split = (splits.children != nodes[:, None]).any(axis=1)
    children = splits.children[is_split]
    is_forest = trees <= len(nodes) and np.array_equal(np.sort(children.ravel()), nodes[trees:])
    if not is_forest or (children <= nodes[is_split, None]).any():
        raise ValueError("'children' do not make trees")
    root = nodes.copy()
    root[children] = nodes[is_split, None]
    while (root[root] != root).any():
        root = root[root]
    check_range("children", np.bincount(root), 2 * MOST_LEAVES)


def exits_of(splits: Splits, trees: int) -> Exits:
    is_split = splits.children[:, 0] != np.arange(len(splits.children))
    column, threshold = splits.column[is_split].astype(np.int64), splits.threshold[is_split]
    used = np.unique(column)
    inner = [_edges(threshold[column == one]) for one in used]
    start = np.cumsum([0, *(len(own) + 2 for own in inner)])
    edges = lanes.zeros(len(used), lanes.filled_up(np.diff(start).max(initial=0)))
    edges[:, :1], edges[:, 1:] = -np.inf, np.inf
    for place, own in enumerate(inner):
        edges[place, 1 : 1 + len(own)] = own
    words = lanes.zeros(int(start[-1]), lanes.filled_up(trees))
    exits = Exits(used, edges, start, words, np.zeros((trees, MOST_LEAVES), np.int32))
    bits, places = words.view(np.uint32), np.searchsorted(used, splits.column)
    bits[:] = 2**MOST_LEAVES - 1
    if trees:  # so that making a model compiles nothing
        _rule_out(splits, exits, bits, places, np.zeros((3, len(is_split)), np.int64))
    return exits


def _edges(thresholds: F32) -> Array:
    return np.arange(CODES - 1) if np.isnan(thresholds).any() else np.unique(thresholds)


@kernel
def _rule_out(splits: Splits, exits: Exits, bits: Array, places: I64, by_node: I64) -> None:
    tree, first, leaves = by_node[0], by_node[1], by_node[2]
    for node in range(len(leaves) - 1, -1, -1):
        right, left = splits.children[node, 0], splits.children[node, 1]
        tree[node], leaves[node] = node, 1 if left == node else leaves[left] + leaves[right]
    for node in range(len(leaves)):
        right, left = splits.children[node, 0], splits.children[node, 1]
        if left == node:
            exits.leaf[tree[node], first[node]] = node
            continue
        tree[left] = tree[right] = tree[node]
        first[left], first[right] = first[node], first[node] + leaves[left]
        place, on_left = places[node], (1 << leaves[left]) - 1 << first[node]
        for at in range(exits.start[place + 1] - exits.start[place]):
            is_below = at > 0 and exits.edges[place, at] <= splits.threshold[node]
            code = np.uint64(min(at, CODES) - 1 if at else ABSENT_CODE)
            if not (is_below or splits.codes[node] >> code & np.uint64(1)):
                bits[exits.start[place] + at, tree[node]] &= ~on_left


@inlined
def find(exits: Exits, point: F32, search: Search) -> None:
    """Write each tree's leaf to `search.node`."""
    for place in range(len(exits.column)):
        value, below = point[exits.column[place]], spread(0.0)
        for at in range(0, exits.start[place + 1] - exits.start[place], WIDTH):
            below += lanes.if_less(load(exits.edges, (place, at)), value, 1.0, 0.0)
        search.bin[place] = exits.start[place] + int(lanes.total(below))
    for tree in range(0, len(exits.leaf), WIDTH):
        words = load(_ALL_LEAVES, 0)
        for place in range(len(exits.column)):
            words = lanes.common_bits(words, load(exits.words, (search.bin[place], tree)))
        store(search.words, tree, words)
    for tree in range(len(exits.leaf)):
        word = np.float32(search.words[tree]).view(np.uint32)
        search.node[tree] = exits.leaf[tree, trailing_zeros(word)]
