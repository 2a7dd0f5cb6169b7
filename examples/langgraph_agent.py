"""A LangGraph agent with Slack's history, a lease and a cap. Set TOWLINE_TOKEN, and pass a prompt.

The server's config needs a [gateway.openai] section with the provider's key.
"""

import sys

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from towline import Agent

with Agent(project="acme/api") as agent:
    model = ChatOpenAI(model="gpt-5.5", **agent.gateway("openai"))
    builder = StateGraph(MessagesState)
    builder.add_node("answer", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph = builder.add_edge(START, "answer").compile()
    for turn in agent.turns(sys.argv[1]):
        with agent.lease("repo:acme/api", wait_seconds=600):
            state = graph.invoke({"messages": [("user", turn.prompt)]})
        turn.reply(state["messages"][-1].text)
