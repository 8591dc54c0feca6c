"""A process that imports this accepts a decision until a worker has closed the approval."""

from highway_engine.store.runs import approvals
from highway_engine.store.runs.withdrawals import WITHDRAWN_AS

assert WITHDRAWN_AS in approvals._STATE
approvals._STATE = approvals._STATE.replace(WITHDRAWN_AS, "null")
