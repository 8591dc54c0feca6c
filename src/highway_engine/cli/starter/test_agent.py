import os
from datetime import timedelta

import pytest
from agent import look_up_order

from highway_engine import NonRetryable
from highway_engine.testing import LocalEngine


@pytest.fixture(scope="module")
def engine():
    """A real engine with a database of its own, and a clock that can skip."""
    with LocalEngine() as engine:
        yield engine


def test_a_tool_is_a_plain_function():
    assert look_up_order("A-1001")["item"] == "Desk lamp"
    with pytest.raises(NonRetryable):
        look_up_order("A-9999")


def test_an_approved_refund_is_paid(engine):
    run_id = engine.client.submit("review_refund", {"order_id": "A-1001"})["workflow_run_id"]
    engine.skip(timedelta(days=2))
    (approval,) = engine.client.approvals(run_id=run_id)
    engine.client.approve(approval["approval_key"])
    assert engine.result(run_id) == "refunded"


def test_a_request_that_nobody_answers_expires(engine):
    run_id = engine.client.submit("review_refund", {"order_id": "A-1002"})["workflow_run_id"]
    assert engine.result(run_id) == "expired"


@pytest.mark.skipif(not os.environ.get("HWE_MODEL"), reason="HWE_MODEL names no model")
def test_the_agent_asks_before_it_refunds(engine):
    run_id = engine.client.submit("support")["workflow_run_id"]
    engine.client.update(run_id, "user_message", {"message": "Please refund order A-1001."})
    (approval,) = engine.client.approvals(run_id=run_id)
    assert approval["approval_data"] == {
        "tool": "refund_order",
        "arguments": {"order_id": "A-1001"},
    }
