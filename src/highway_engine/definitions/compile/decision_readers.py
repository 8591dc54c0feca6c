"""Works out whether anything in a definition can read the decision of an approval.

A decision starts as a task's result. From there it may pass into the result of its block, and of
the joins, loops and waits that collect those. Any of these may be named by a template.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

from highway_engine.definitions.interpret.run import Symbols
from highway_engine.definitions.interpret.tree import Block, NestedResult, Node, ReadBy
from highway_engine.language.expressions import Keys, Path

_DECISION = ("status", "approved")
_MAX_HOPS = 100  # each costs a walk through a block


def link_decision_readers(root: Block, symbols: Symbols) -> None:
    """Set `read_by` on the nodes that need it. It is called when a rejection comes."""
    locations = list(_locations(root, None, None))
    if sources := [each for each in locations if each.node.action.find_rejections]:
        flow = _DecisionFlow(locations, symbols.aliases)
        for source in sources:
            source.node.read_by = partial(flow.read_by, source)


@dataclass(eq=False)
class _Location:
    """A task, with its block and the loop or the fork that contains it."""

    node: Node
    block: Block
    parent: _Location | None
    branch: str | None
    """None in a loop's body and at the top."""

    @cached_property
    def lineage(self) -> list[_Location]:
        return [*self.parent.lineage, self] if self.parent else [self]


class _DecisionFlow:
    def __init__(self, locations: list[_Location], aliases: dict[str, list[str]]) -> None:
        self._aliases = aliases
        self._collectors = [(at, n) for at in locations for n in at.node.action.nested_results]
        forks = (at.node for at in locations if at.node.action.branches)
        self._fork_names = {name for fork in forks for name in fork.policies.result_names}
        self._reads: dict[str | None, list[tuple[_Location, Keys]]] = {}
        for location in locations:
            for name, keys in map(_name_and_keys, location.node.reads):
                self._reads.setdefault(name, []).append((location, keys))

    def read_by(self, source: _Location, keys: Keys) -> ReadBy:
        """Follow the decision under these keys of a task's result into the results that hold it."""
        queue = [(source, keys)]
        carriers, is_output = {source.node}, False
        for location, inside in islice(queue, _MAX_HOPS):
            if self._is_named(location, inside):
                return ReadBy.TASK
            is_block_result = _may_be_block_result(location)
            is_output |= is_block_result and location.parent is None
            for collector, nested in self._collectors:
                around = self._nested_keys(location, is_block_result, collector, nested)
                if around is not None and collector.node not in carriers:
                    carriers.add(collector.node)
                    queue.append((collector, around + inside))
        later = _descendants(carriers) - carriers
        acts_later = any(_acts(after) for after in later) or any(
            "completed" in other.policies.hooks for other in later | carriers
        )
        return ReadBy.CALLER if is_output and not acts_later else ReadBy.NOBODY

    def _is_named(self, source: _Location, decision: Keys) -> bool:
        """True if a template reads the decision by one of the names of the source's result."""
        for name in source.node.policies.result_names:
            hidden: dict[int, set[Node]] = {}  # by the block's id
            for reader, keys in self._reads.get(name, []) + self._reads.get(None, []):
                for alias in self._aliases.get(name, ()):
                    keys = keys[1:] if keys[:1] == (alias,) else keys
                if not _leads_to(keys, decision):
                    continue
                for each in reader.lineage:
                    if id(each.block) not in hidden:
                        hidden[id(each.block)] = _hidden_in(each.block, source, name)
                if not any(each.node in hidden[id(each.block)] for each in reader.lineage):
                    return True
        return False

    def _nested_keys(
        self, source: _Location, is_block_result: bool, collector: _Location, nested: NestedResult
    ) -> Keys | None:
        """The keys under which the collector's result holds the source's, if it does."""
        parent, name = source.parent, source.branch
        if nested.source == "task":
            return nested.keys if source.node.id == nested.name else None
        if parent is None or not is_block_result or nested.name not in (None, name):
            return None
        if nested.source == "own":
            return nested.keys if parent is collector else None
        if name is None or (nested.source == "activity") != parent.node.action.is_activity:
            return None
        # If the collector names no fork, the handle that it is given may be any fork's.
        handles = {_name_and_keys(path)[0] for path in collector.node.reads} & self._fork_names
        if handles and handles.isdisjoint(parent.node.policies.result_names):
            return None
        return (name,) if nested.source == "branches" else nested.keys


def _hidden_in(block: Block, source: _Location, name: str) -> set[Node]:
    """The tasks of a block for which this name does not mean the source's result."""
    writers = [node for node in block.values() if name in node.policies.result_names]
    own = next((each for each in source.lineage if each.block is block), None)
    if own is None:
        return _descendants(writers)
    # It is overwritten for those after a later writer, and not yet set for those before it.
    later = _descendants([own.node])
    hidden = _descendants(node for node in writers if node in later and _runs_with(node, own.node))
    if not any(each.parent and each.branch is None for each in own.lineage):  # not in a loop
        earlier = {own.node}
        for node in reversed(block.values()):
            if not earlier.isdisjoint(node.dependents):
                earlier.add(node)
        hidden |= {node for node in earlier if not node.action.branches} - {own.node}
    return hidden


def _locations(block: Block, parent: _Location | None, branch: str | None) -> Iterator[_Location]:
    for node in block.values():
        yield (location := _Location(node, block, parent, branch))
        for name, inner in (*node.action.branches.items(), (None, node.action.body)):
            yield from _locations(inner or {}, location, name)


def _name_and_keys(path: Path) -> tuple[str | None, Keys]:
    keys = path.static_keys()
    return (keys[1], keys[2:]) if keys[0] == "workflow" and keys[1:] else (keys[0], keys[1:])


def _leads_to(read: Keys, decision: Keys) -> bool:
    """True if a path reads the decision or a value around it, and not just its `comment`, say."""
    for key, wanted in zip(read, decision, strict=False):
        if key is not None and (key == "length" if wanted is None else key != wanted):
            return False
    return len(read) <= len(decision) or read[len(decision)] in (None, *_DECISION)


def _may_be_block_result(location: _Location) -> bool:
    """A block's result is that of its deepest task."""
    node, later = location.node, _descendants([location.node])
    return not node.is_hook and not any(
        other.rank > node.rank
        and other.action.has_result
        and not (other.is_hook or (other.handles_failure and not node.handles_failure))
        and (other in later or _runs_with(other, node))
        for other in location.block.values()
    )


def _runs_with(node: Node, other: Node) -> bool:
    """No condition or switch can leave `node` out once `other` is in."""
    return not node.arm_mask & ~other.arm_mask


def _acts(node: Node) -> bool:
    return node.action.has_result or bool(node.action.branches)


def _descendants(nodes: Iterable[Node]) -> set[Node]:
    found, queue = set[Node](), list(nodes)
    for current in queue:
        queue += [dependent for dependent in current.dependents if dependent not in found]
        found.update(current.dependents)
    return found
