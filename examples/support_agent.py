"""A support agent that looks orders up, and refunds one once a person has approved it.

    hwe serve --import examples.support_agent
    python -m examples.support_agent "Please refund order A17"

The second command needs API_URL and API_TOKEN.
"""

import sys

from highway_engine import Agent, Client, tool

SAMPLE_ORDERS = {
    "A17": {"item": "Kettle", "total": 34.5},
    "B52": {"item": "Desk lamp", "total": 59.0},
}


@tool
def look_up_order(order_id: str) -> dict[str, object]:
    """Look an order up."""
    if order_id not in SAMPLE_ORDERS:
        raise LookupError(f"There is no order {order_id}.")
    return {"order_id": order_id, **SAMPLE_ORDERS[order_id]}


@tool(confirm=True)
def refund_order(order_id: str) -> dict[str, object]:
    """Refund an order in full."""
    return {"order_id": order_id, "refunded": look_up_order(order_id)["total"]}


support = Agent(
    "order_support",
    "You help customers with their orders. Be brief.",
    tools=[look_up_order, refund_order],
    ends_after=["refund_order"],
)


def main(message: str) -> None:
    client = Client()
    run_id = client.submit(support.name, {"message": message})["workflow_run_id"]
    for event in client.follow(run_id):
        match event["event_type"], event["payload"]:
            case "message_completed", {"role": "assistant", "content": text} if text:
                print(text)
            case "approval_requested", {"approval_key": key, "approval_data": call}:
                agreed = input(f"Run {call['tool']} with {call['arguments']}? [y/N] ") == "y"
                (client.approve if agreed else client.reject)(key)
            case "turn_ended", {"status": "answered" | "failed", "is_last": False}:
                client.signal(run_id, "user_message", {"message": input("> ")})


if __name__ == "__main__":
    main(sys.argv[1])
