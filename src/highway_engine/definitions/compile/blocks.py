"""From a flat map of tasks to a block. Loops and forks come back here for their own blocks.

A reference that a block cannot resolve goes to the outer block, as one made by the parent task.
"""

from dataclasses import replace

from highway_engine.core.limits import check_name
from highway_engine.core.suggestions import did_you_mean
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import BlockDraft, CompileContext, TaskSource
from highway_engine.definitions.compile.copies import find_copies
from highway_engine.definitions.compile.graph import plan_edges
from highway_engine.definitions.compile.validation import read_operator
from highway_engine.definitions.interpret.frame import TaskRef
from highway_engine.definitions.interpret.tree import Block, Node
from highway_engine.definitions.limits import MAX_BLOCK_DEPTH, MAX_TASKS


def task_sources(workflow: document.Workflow, context: CompileContext) -> dict[str, TaskSource]:
    if workflow.start_task is not None and workflow.start_task not in workflow.tasks:
        hint = did_you_mean(workflow.start_task, workflow.tasks)
        context.error("start_task", f"No task is named '{workflow.start_task}'.{hint}")
    tasks = context.at("tasks")
    return {key: TaskSource(data, tasks.path(key)) for key, data in workflow.tasks.items()}


def compile_inner_block(
    sources: dict[str, TaskSource], parent: CompileContext, branch: str | None = None
) -> Block:
    """Compile a loop's body or, if it has a name, a branch."""
    outer = parent.block
    if outer.depth >= MAX_BLOCK_DEPTH:
        parent.abort("", f"Loops and branches may nest at most {MAX_BLOCK_DEPTH} deep.")
    draft = BlockDraft(outer, parent.task_id, outer.depth + 1)
    block = compile_block(sources, replace(parent, field="", block=draft))
    if branch is not None:
        for task_id, routes in draft.routes.items():
            longer = [((parent.task_id, branch), *route) for route in routes]
            outer.routes.setdefault(task_id, []).extend(longer)
    return block


def compile_block(sources: dict[str, TaskSource], context: CompileContext) -> Block:
    """The context's `field` is empty, since sources, references and nodes have whole paths."""
    draft, errors_before = context.block, len(context.errors)
    draft.sources, draft.copies = sources, find_copies(sources, context)
    own = sorted(sources.keys() - draft.copies.keys())
    context.compilation.task_count += len(own)
    if context.compilation.task_count > MAX_TASKS:
        context.abort("tasks", f"A definition may have at most {MAX_TASKS:,} tasks.")
    nodes = {task_id: node for task_id in own if (node := _compile_task(task_id, context))}
    draft.routes |= {task_id: [()] for task_id in own}
    _resolve_dependencies(nodes, context)
    _resolve_watched(nodes, context)
    hooks = _resolve_hooks(nodes, context)
    return nodes if len(context.errors) > errors_before else plan_edges(nodes, hooks, context)


def _compile_task(task_id: str, context: CompileContext) -> Node | None:
    source = context.block.sources[task_id]
    context = replace(context, field=source.field, task_id=task_id, reads=[])
    with context.checking(""):
        check_name("A task's id", task_id)
    spec = read_operator(source.data, context)
    if spec is None:
        return None
    if spec.task_id not in (None, task_id):
        context.error("task_id", f"It must equal the task's key, '{task_id}'.")
    if spec.is_internal_loop_task and not context.block.outer:
        context.error("is_internal_loop_task", "No loop has this task in its loop_body.")
    for need in spec.dependencies:
        context.refer("dependency", "dependencies", need)
    context.compilation.task_ids.add(task_id)
    context.symbols.add_alias(task_id, "output")
    return context.compilation.compile_node(spec, context)


def _resolve_dependencies(nodes: Block, context: CompileContext) -> None:
    draft = context.block
    needs: dict[str, dict[str, None]] = {}
    for task_id, reference in draft.references_of("dependency"):
        need = draft.copies.get(reference.task_id, reference.task_id)
        if need == task_id and (reference.levels_up or need != reference.task_id):
            continue  # for a loop's first task, the edge to the loop means "a pass begins"
        if draft.owns(need):
            needs.setdefault(task_id, {})[need] = None
            draft.awaited_parents.update({need} - {reference.task_id})
        else:
            _look_outward(reference, context)
    for node in nodes.values():
        node.needs = list(needs.get(node.id, ()))


def _resolve_watched(nodes: Block, context: CompileContext) -> None:
    draft = context.block
    for task_id, reference in draft.references_of("watch"):
        if reference.task_id in draft.routes:
            reference.routes = draft.routes[reference.task_id]
            context.symbols.read.setdefault(reference.task_id, reference.field)
            if not reference.levels_up and task_id in nodes:
                nodes[task_id].watches += [
                    route[0][0] if route else reference.task_id for route in reference.routes
                ]
        else:
            _look_outward(reference, context)


def _resolve_hooks(nodes: Block, context: CompileContext) -> dict[str, list[str]]:
    """Each task that is named as a hook, with the tasks that name it."""
    hooks: dict[str, list[str]] = {}
    for task_id, reference in context.block.references_of("on_success", "on_failure"):
        if reference.task_id == task_id:
            context.error(reference.field, "A task cannot be its own hook.")
        elif context.block.owns(reference.task_id):
            hooks.setdefault(reference.task_id, []).append(task_id)
            if reference.kind == "on_failure" and reference.task_id in nodes:
                nodes[reference.task_id].handles_failure = True
        else:
            _look_outward(reference, context)
    return hooks


def _look_outward(reference: TaskRef, context: CompileContext) -> None:
    name, known = reference.task_id, context.compilation.task_ids
    if outer := context.block.outer:
        reference.levels_up += 1
        outer.references.append((context.block.parent_id, reference))
    elif reference.required and name in known:
        message = f"The task '{name}' lies in a loop or a branch that is out of reach here."
        context.error(reference.field, message)
    elif reference.required:
        context.error(reference.field, f"No task is named '{name}'.{did_you_mean(name, known)}")
