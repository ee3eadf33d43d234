"""pydantic-ai: an agent whose tool runs another agent."""

from pydantic_ai import Agent, UsageLimits


def prepare(model):
    worker = Agent(f"anthropic:{model}", instructions="You work.")
    lead = Agent(f"anthropic:{model}", instructions="You lead.")

    @lead.tool_plain
    async def delegate(prompt: str) -> str:
        """Hands a task to a worker."""
        return (await worker.run(prompt)).output

    async def run(prompt):
        return (await lead.run(prompt, usage_limits=UsageLimits(request_limit=None))).output

    return run
