from datetime import timedelta

import pytest
from agent import look_up_order

from highway_engine import NonRetryable
from highway_engine.testing import Call, LocalEngine, ScriptedModel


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


def test_the_agent_asks_before_it_refunds(engine):
    with ScriptedModel(Call("refund_order", {"order_id": "A-1001"}), "It is refunded.") as model:
        run_id = engine.client.submit("support")["workflow_run_id"]
        engine.client.update(run_id, "user_message", {"message": "Please refund order A-1001."})
        (approval,) = engine.client.approvals(run_id=run_id)
        assert approval["approval_data"]["arguments"] == {"order_id": "A-1001"}

        engine.client.approve(approval["approval_key"])
        engine.skip(0)  # returns once no run has anything left to do
        assert '"refunded_usd":39' in model.requests[-1].last["content"]
