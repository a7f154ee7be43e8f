"""Tools and typed answers with the official OpenAI client."""

import json
import unittest
from typing import Any

import openai
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from setting import ARGUMENTS, FAKE, INFORMED, KEY, MODEL, QUESTION, REAL, SENTENCE, THOUGHT, Place, Report, weather

TOOL = openai.pydantic_function_tool(Place, name="weather")
ASKED: list[Any] = [{"role": "user", "content": QUESTION}]


def connect(url: str) -> Any:
    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)


def chat(client: Any, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return client.chat.completions.parse(model=MODEL, **request).choices[0].message
    with client.chat.completions.stream(model=MODEL, **request) as stream:
        return stream.get_final_completion().choices[0].message


def respond(client: Any, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return client.responses.parse(model=MODEL, **request)
    with client.responses.stream(model=MODEL, **request) as stream:
        return stream.get_final_response()


def chat_round_trip(client: Any, streamed: bool, first: Any, second: Any) -> Report:
    """Have the tool called and get a report, with first and second as the two tool choices."""
    message = chat(client, streamed, messages=ASKED, tools=[TOOL], tool_choice=first)
    (call,) = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": weather(call.function.parsed_arguments.city)}
    messages = [*ASKED, message, result]
    return chat(client, streamed, messages=messages, tools=[TOOL], tool_choice=second, response_format=Report).parsed


def responses_round_trip(client: Any, streamed: bool, first: Any, second: Any) -> Report:
    """The same through the Responses API."""
    output = respond(client, streamed, input=QUESTION, tools=[TOOL], tool_choice=first).output
    call = output[-1]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": weather(call.parsed_arguments.city)}
    items = [*ASKED, *output, result]
    return respond(client, streamed, input=items, tools=[TOOL], tool_choice=second, text_format=Report).output_parsed


class Fake(unittest.TestCase):
    client = connect(FAKE)

    def test_chat_create(self) -> None:
        answer = self.client.chat.completions.create(model=MODEL, messages=ASKED, tools=[TOOL])
        (choice,) = ChatCompletion.model_validate(answer.to_dict()).choices
        (call,) = choice.message.tool_calls
        self.assertEqual((choice.finish_reason, choice.message.reasoning_content), ("tool_calls", THOUGHT))
        self.assertEqual((call.function.name, json.loads(call.function.arguments)), ("weather", ARGUMENTS))

        messages = [*ASKED, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "snowing"}]
        answer = self.client.chat.completions.create(model=MODEL, messages=messages, tools=[TOOL])
        self.assertEqual(answer.choices[0].message.content, SENTENCE)

    def test_responses_create(self) -> None:
        tools = [{"type": "function", "name": "weather", "parameters": Place.model_json_schema(), "strict": False}]
        answer = self.client.responses.create(model=MODEL, input=QUESTION, tools=tools)
        thought, call = Response.model_validate(answer.to_dict()).output
        self.assertEqual((thought.type, call.name, json.loads(call.arguments)), ("reasoning", "weather", ARGUMENTS))

        items = [*ASKED, thought, call, {"type": "function_call_output", "call_id": call.call_id, "output": "snowing"}]
        self.assertEqual(self.client.responses.create(model=MODEL, input=items, tools=tools).output_text, SENTENCE)

    def test_typed_round_trips(self) -> None:
        for round_trip in chat_round_trip, responses_round_trip:
            for streamed in False, True:
                with self.subTest(round_trip.__name__, streamed=streamed):
                    self.assertEqual(round_trip(self.client, streamed, "auto", "auto"), INFORMED)


@unittest.skipUnless(REAL, "needs WEFT_TEST_HUB")
class Real(unittest.TestCase):
    def test_chat(self) -> None:
        forced = {"type": "function", "function": {"name": "weather"}}
        self.assertIsInstance(chat_round_trip(connect(REAL), True, forced, "none"), Report)

    def test_responses(self) -> None:
        forced = {"type": "function", "name": "weather"}
        self.assertIsInstance(responses_round_trip(connect(REAL), False, forced, "none"), Report)
