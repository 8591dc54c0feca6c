"""Whether anything in a definition can read what a person decided.

A decision starts as a task's result. From there it may pass into the result of its block, and of
the joins, loops and waits that collect those. Any of these may be named by a template.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import islice

from highway_engine.definitions.interpret.tree import Block, Keys, Node, Relay, keys_of
from highway_engine.definitions.language.expressions import Path

_DECISION = ("status", "approved")
_MAX_HOPS = 100  # each costs a walk through a block


class Reach(Enum):
    NOBODY = "nobody"
    CALLER = "caller"
    """It is in the run's output, and no task acts after it."""
    TASK = "task"


@dataclass(eq=False)
class _Place:
    """A task, and where it lies."""

    node: Node
    block: Block
    holder: _Place | None
    branch: str | None
    """None in a loop's body and at the top."""

    @cached_property
    def chain(self) -> list[_Place]:
        return [*self.holder.chain, self] if self.holder else [self]

    @property
    def repeats(self) -> bool:
        return any(place.holder and place.branch is None for place in self.chain)


class Readers:
    def __init__(self, root: Block, wrappers: dict[str, tuple[str, ...]]) -> None:
        self._wrappers = wrappers
        self._places = {place.node: place for place in _places_in(root, None, None)}
        self._relays = [(p, r) for p in self._places.values() for r in p.node.action.relays]
        self._fork_names = {n for node in self._places if node.action.branches for n in node.names}
        self._reads: dict[str | None, list[tuple[_Place, Keys]]] = {}
        for place in self._places.values():
            for name, keys in map(_name_and_keys, place.node.reads):
                self._reads.setdefault(name, []).append((place, keys))

    def reach(self, node: Node, keys: Keys) -> Reach:
        """Who can read the decision that lies under these keys of a task's result."""
        queue = [(self._places[node], keys)]
        carriers, is_output = {node}, False
        for place, inside in islice(queue, _MAX_HOPS):
            if self._is_named(place, inside):
                return Reach.TASK
            ends_block = _may_end_block(place)
            is_output |= ends_block and place.holder is None
            for collector, relay in self._relays:
                around = self._relayed(place, ends_block, collector, relay)
                if around is not None and collector.node not in carriers:
                    carriers.add(collector.node)
                    queue.append((collector, around + inside))
        later = _after(carriers) - carriers
        acts_later = any(_acts(after) for after in later) or any(
            "completed" in other.policies.hooks for other in later | carriers
        )
        return Reach.CALLER if is_output and not acts_later else Reach.NOBODY

    def _is_named(self, source: _Place, decision: Keys) -> bool:
        for name in source.node.names:
            sight = _Sight(source, name)
            for reader, keys in self._reads.get(name, []) + self._reads.get(None, []):
                for wrapper in self._wrappers.get(name, ()):
                    keys = keys[1:] if keys[:1] == (wrapper,) else keys
                if _leads_to(keys, decision) and sight.includes(reader):
                    return True
        return False

    def _relayed(
        self, source: _Place, ends_block: bool, collector: _Place, relay: Relay
    ) -> Keys | None:
        """The keys under which the collector's result holds the source's, if it does."""
        holder, name = source.holder, source.branch
        if relay.source == "task":
            return relay.keys if source.node.id == relay.name else None
        if holder is None or not ends_block or relay.name not in (None, name):
            return None
        if relay.source == "own":
            return relay.keys if holder is collector else None
        if name is None or (relay.source == "activity") != holder.node.action.is_activity:
            return None
        # A handle that came some other way than by a fork's name may be any fork's.
        handles = {_name_and_keys(path)[0] for path in collector.node.reads} & self._fork_names
        if handles and handles.isdisjoint(holder.node.names):
            return None
        return (name,) if relay.source == "branches" else relay.keys


class _Sight:
    """The tasks to which a name stands for one task's result, and not for another's or none yet."""

    def __init__(self, source: _Place, name: str) -> None:
        self._source = source
        self._name = name
        self._blind: dict[int, set[Node]] = {}

    def includes(self, reader: _Place) -> bool:
        return not any(place.node in self._blind_in(place.block) for place in reader.chain)

    def _blind_in(self, block: Block) -> set[Node]:
        if id(block) not in self._blind:
            writers = [node for node in block.values() if self._name in node.names]
            own = next((place for place in self._source.chain if place.block is block), None)
            self._blind[id(block)] = _blind_beside(own, writers) if own else _after(writers)
        return self._blind[id(block)]


def _blind_beside(place: _Place, writers: list[Node]) -> set[Node]:
    """The tasks that end before this one begins, or begin after its result is overwritten."""
    later = _after([place.node])
    blind = _after(node for node in writers if node in later and _runs_with(node, place.node))
    if not place.repeats:
        earlier = {place.node}
        for node in reversed(place.block.values()):
            if not earlier.isdisjoint(node.dependents):
                earlier.add(node)
        blind |= {node for node in earlier if not node.action.branches} - {place.node}
    return blind


def _places_in(block: Block, holder: _Place | None, branch: str | None) -> Iterator[_Place]:
    for node in block.values():
        yield (place := _Place(node, block, holder, branch))
        for name, inner in (*node.action.branches.items(), (None, node.action.body)):
            yield from _places_in(inner or {}, place, name)


def _name_and_keys(path: Path) -> tuple[str | None, Keys]:
    keys = keys_of(path)
    return (keys[1], keys[2:]) if keys[0] == "workflow" and keys[1:] else (keys[0], keys[1:])


def _leads_to(read: Keys, decision: Keys) -> bool:
    """A path may stop above the decision, but `approver` or `comment` does not tell it."""
    for key, wanted in zip(read, decision, strict=False):
        if key is not None and (key == "length" if wanted is None else key != wanted):
            return False
    return len(read) <= len(decision) or read[len(decision)] in (None, *_DECISION)


def _may_end_block(place: _Place) -> bool:
    """A block's result is that of its deepest task."""
    node, later = place.node, _after([place.node])
    return not node.is_hook and not any(
        other.rank > node.rank
        and other.action.has_result
        and not (other.is_hook or (other.mends and not node.mends))
        and (other in later or _runs_with(other, node))
        for other in place.block.values()
    )


def _runs_with(node: Node, other: Node) -> bool:
    """No condition or switch can leave `node` out once `other` is in."""
    return not node.upstream_targets & ~other.upstream_targets


def _acts(node: Node) -> bool:
    return node.action.has_result or bool(node.action.branches)


def _after(nodes: Iterable[Node]) -> set[Node]:
    found, queue = set[Node](), list(nodes)
    for current in queue:
        queue += [dependent for dependent in current.dependents if dependent not in found]
        found.update(current.dependents)
    return found
