"""deepagents: its own `task` tool, and one subagent."""

from deepagents import create_deep_agent
from langchain_anthropic import ChatAnthropic


def prepare(model):
    worker = {"name": "worker", "description": "Works.", "system_prompt": "You work.", "tools": []}
    lead = create_deep_agent(
        ChatAnthropic(model=model, max_tokens=4096), system_prompt="You lead.", subagents=[worker]
    )

    async def run(prompt):
        given = {"messages": [{"role": "user", "content": prompt}]}
        return (await lead.ainvoke(given, {"recursion_limit": 10_000}))["messages"][-1].text

    return run
