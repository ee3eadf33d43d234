"""agentbook, with its store on and its limits raised."""

from agentbook import AgentDefinition, Book, Limits


def prepare(model):
    # As many requests in flight as the others' connection pools allow.
    limits = Limits(concurrency=1000, agents=10_000, max_turns=100, usd=1000)
    book = Book(model=model, limits=limits)
    for name, prompt, tools in (("worker", "You work.", []), ("lead", "You lead.", ["Task"])):
        book.define(AgentDefinition(name=name, description="Works.", prompt=prompt, tools=tools))

    async def run(prompt):
        return book.spawn("lead", prompt).text

    return run
