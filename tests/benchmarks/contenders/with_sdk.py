"""The bare anthropic package: `messages.stream` and `asyncio.gather`."""

import asyncio

from anthropic import AsyncAnthropic

TOOL = {
    "name": "Task",
    "description": "Hands a task to a worker.",
    "input_schema": {
        "type": "object",
        "properties": {"prompt": {"type": "string"}},
        "required": ["prompt"],
    },
}


def prepare(model):
    client = AsyncAnthropic()

    async def converse(prompt, **setting):
        messages = [{"role": "user", "content": prompt}]
        while True:
            request = {"model": model, "max_tokens": 4096, "messages": messages} | setting
            async with client.messages.stream(**request) as stream:
                message = await stream.get_final_message()
            if not (calls := [block for block in message.content if block.type == "tool_use"]):
                return message.content[0].text
            answers = await asyncio.gather(
                *(converse(call.input["prompt"], system="You work.") for call in calls)
            )
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": answer}
                for call, answer in zip(calls, answers, strict=True)
            ]
            messages.append({"role": "assistant", "content": [one.to_dict() for one in calls]})
            messages.append({"role": "user", "content": results})

    return lambda prompt: converse(prompt, system="You lead.", tools=[TOOL])
