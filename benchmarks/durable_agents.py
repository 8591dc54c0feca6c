"""What `frameworks` runs on Highway Engine."""

import os

from benchmarks.framework_agents import graph, openai_agent, pydantic_agent
from highway_engine.integrations import langgraph, openai_agents, pydantic_ai

URL = os.environ["OPENAI_BASE_URL"]

pydantic_ai.durable(pydantic_agent(URL), name="pydantic_ai")
openai_agents.durable(openai_agent(URL), name="openai_agents")
langgraph.durable(graph(URL), name="langgraph")
