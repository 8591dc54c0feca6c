"""Graphs that use what LangGraph offers."""

import json
import operator
import warnings
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, ToolRuntime, create_react_agent, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from highway_engine.integrations.langgraph import durable
from tests.frameworks import shop
from tests.frameworks.four import LANGCHAIN_MODEL as MODEL

lookup, refund = tool(shop.lookup), tool(shop.refund)


def chain(schema, *nodes, **options):
    return StateGraph(schema, **options).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def with_tools(*tools, schema=MessagesState):
    def agent(state):
        return {"messages": [MODEL.bind_tools(tools).invoke(state["messages"])]}

    graph = chain(schema, agent).add_node("tools", ToolNode(tools)).add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition)


with warnings.catch_warnings(action="ignore"):
    prebuilt = create_react_agent(MODEL, [lookup, refund], checkpointer=InMemorySaver())
durable(prebuilt, name="prebuilt", confirm=["refund"])
durable(with_tools(refund).compile(interrupt_before=["tools"]), name="with_breakpoint")
for name, mode in ("reviewed", "batched"), ("reviewed_per_call", "per_call"):
    review = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)
    durable(create_agent(MODEL, [refund], middleware=[review]), name=name)


async def loop_by_hand(state: MessagesState):
    """An async node that blocks, as many do."""
    messages, tools = list(state["messages"]), {"lookup": lookup, "refund": refund}
    while (reply := MODEL.invoke(messages)).tool_calls:
        messages.append(reply)
        for call in reply.tool_calls:
            result = await tools[call["name"]].ainvoke(call["args"])
            messages.append(ToolMessage(str(result), tool_call_id=call["id"]))
    return {"messages": [*messages, reply]}


durable(chain(MessagesState, loop_by_hand), name="by_hand", confirm=["refund"])


class Cart(MessagesState):
    items: Annotated[list[str], operator.add]


@tool
def add(item: str, runtime: ToolRuntime) -> Command:
    """Add to the cart."""
    told = ToolMessage(
        ", ".join([*runtime.state["items"], item]), tool_call_id=runtime.tool_call_id
    )
    return Command(update={"items": [item], "messages": [told]})


durable(with_tools(add, schema=Cart), name="cart")


def draft(state):
    shop.call("draft")


def send(state):
    if not (answer := interrupt("Send it?")):
        return {"messages": [AIMessage("Not sent")]}
    shop.call("wire")
    return {"messages": [("assistant", f"Sent: {answer}")]}


inner = chain(MessagesState, draft, send).compile()
durable(
    StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner"), name="asks_in_node"
)


@tool
def wire(amount: int) -> dict:
    """Wire money."""
    return shop.call("wire", amount=amount) if interrupt({"amount": amount}) else {"sent": False}


durable(with_tools(lookup, wire), name="asks_in_tool")
clerk = create_agent(MODEL, [wire])


@tool
def delegate(task: str) -> str:
    """Ask the clerk."""
    return clerk.invoke({"messages": [("user", task)]})["messages"][-1].content


durable(create_agent(MODEL, [delegate]), name="asks_in_sub_agent")


class Parts(MessagesState):
    parts: Annotated[list[int], operator.add]


def split(state) -> Command:
    return Command(goto=[Send("part", number) for number in range(3)])


async def part(number):
    await shop.acall("part", number=number)
    return {"parts": [number]}


async def join(state):
    await shop.acall("slow")
    return {"messages": [AIMessage(f"{len(state['parts'])} parts")]}


durable(chain(Parts, split).add_node(part).add_node(join).add_edge("part", "join"), name="fans_out")


class Question(TypedDict):
    question: str
    topic: str
    answer: str


@dataclass
class Caller:
    user_id: str
    plan: str


def classify(state):
    return {"topic": MODEL.invoke(f"Classify: {state['question']}").content}


def answer(state, runtime: Runtime[Caller]):
    chunks = MODEL.stream(f"{state['topic']} for {runtime.context.user_id}, {runtime.context.plan}")
    return {"answer": "".join(chunk.content for chunk in chunks)}


durable(
    chain(Question, classify, answer, context_schema=Caller).add_edge("answer", END),
    name="pipeline",
    input=lambda text: {"question": text},
    reply=lambda state: state["answer"],
)


class Counted(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]
    count: int = 0


def count(state):
    """It is named like its channel."""
    return {"count": state.count + 1, "messages": [AIMessage(f"Turn {state.count + 1}")]}


durable(chain(Counted, count), name="counter")


@tool
def transfer(runtime: ToolRuntime) -> Command:
    """Hand the user over."""
    messages = [*runtime.state["messages"], ToolMessage("moved", tool_call_id=runtime.tool_call_id)]
    return Command(graph=Command.PARENT, goto="second", update={"messages": messages})


team = StateGraph(MessagesState).add_node("first", create_agent(MODEL, [transfer]))
team.add_node("second", create_agent(MODEL, system_prompt="You are second."))
durable(team.add_edge(START, "first"), name="team")


def forget(state):
    return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-1]]}


async def reply(state):
    return {"messages": [await MODEL.ainvoke(state["messages"])]}


durable(chain(MessagesState, forget, reply), name="forgetful")


class Verdict(BaseModel):
    score: int


durable(create_agent(MODEL, response_format=Verdict), name="langgraph_judge")


def ask_to_send(state):
    request = {"action": "send", "args": {"to": "ada"}}
    (response,) = interrupt([{"action_request": request, "config": {"allow_edit": True}}])
    return {"messages": [AIMessage(json.dumps(response))]}


durable(chain(MessagesState, ask_to_send), name="human_interrupt")

call = {"name": "refund", "args": {"order": "A1", "amount": 5}, "id": "1"}
fake = GenericFakeChatModel(messages=cycle([AIMessage("Wait", tool_calls=[call]), "All done"]))


def pretend(state):
    return {"messages": [fake.invoke(state["messages"])]}


faked = chain(MessagesState, pretend).add_node(ToolNode([refund])).add_edge("tools", "pretend")
durable(faked.add_conditional_edges("pretend", tools_condition), name="fake_model")
