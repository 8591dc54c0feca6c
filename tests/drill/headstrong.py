"""A process that imports this accepts a decision until a worker has closed the approval."""

from highway_engine.store.runs import approvals

_STATUS = ", status from"
_WITHOUT_WITHDRAWALS = """, case
    when stored_status = 'pending' and expires_at <= $2 then 'expired' else stored_status
    end as status from"""

assert _STATUS in approvals._STATE
approvals._STATE = approvals._STATE.replace(_STATUS, _WITHOUT_WITHDRAWALS)
