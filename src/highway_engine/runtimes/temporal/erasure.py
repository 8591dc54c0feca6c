"""Deletes the histories of deleted runs, which hold their smaller messages and results."""

import asyncio
import logging
from contextlib import suppress

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from highway_engine.core.errors import Unavailable
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

POLL_SECONDS = 2


async def erase_histories(store: Store, client: Client) -> None:
    while True:
        leased = []
        with suppress(Unavailable):
            leased = await store.deletion.lease_histories()
            for run_id, until in leased:
                try:
                    if await _erase(store, client, run_id):
                        await store.deletion.forget_history(run_id, until)
                except RPCError as error:
                    logger.warning("Temporal still has deleted run %s: %s", run_id, error)
        await asyncio.sleep(0 if leased else POLL_SECONDS)


async def _erase(store: Store, client: Client, run_id: str) -> bool:
    """Delete the run's executions, of which each snapshot makes one. True if none is left.

    A running one is kept if a new run has the same id. Otherwise Temporal terminates it first.
    """
    is_done = True
    async for found in client.list_workflows(f"WorkflowId = '{run_id}'"):
        if found.status == WorkflowExecutionStatus.RUNNING and not await store.runs.missing(
            [run_id]
        ):
            is_done = False
            continue
        request = DeleteWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run_id, run_id=found.run_id),
        )
        try:
            await client.workflow_service.delete_workflow_execution(request)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
    return is_done
