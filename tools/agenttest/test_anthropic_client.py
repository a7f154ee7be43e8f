"""The official Anthropic client."""

import unittest
from typing import Any

import anthropic
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter
from setting import (
    ARGUMENTS,
    FAKE,
    INFORMED,
    KEY,
    MODEL,
    OVERFLOW,
    QUESTION,
    REAL,
    SENTENCE,
    THOUGHT,
    Place,
    Report,
    weather,
)

TOOL = {"name": "weather", "input_schema": Place.model_json_schema()}
ASKED: list[Any] = [{"role": "user", "content": QUESTION}]
REQUEST: dict[str, Any] = {"model": MODEL, "max_tokens": 2048, "messages": ASKED}
THINKING: dict[str, Any] = REQUEST | {"tools": [TOOL], "thinking": {"type": "enabled", "budget_tokens": 1024}}


def connect(url: str) -> Any:
    return anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)


def send(client: Any, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return client.messages.parse(**request)
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()


def round_trip(client: Any, streamed: bool, first: Any, second: Any) -> Report:
    """Have the tool called and get a report, with first and second as the two tool choices."""
    message = send(client, streamed, **THINKING, tool_choice=first)
    call = message.content[-1]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": weather(Place(**call.input).city)}
    messages = [*ASKED, message.to_param(), {"role": "user", "content": [result]}]
    request = THINKING | {"messages": messages}
    return send(client, streamed, **request, tool_choice=second, output_format=Report).parsed_output


class Fake(unittest.TestCase):
    client = connect(FAKE)

    def test_create(self) -> None:
        answer = self.client.messages.create(**THINKING)
        message = Message.model_validate(answer.to_dict())
        thought, call = message.content
        self.assertEqual((thought.thinking, call.name, call.input), (THOUGHT, "weather", ARGUMENTS))
        self.assertEqual(message.stop_reason, "tool_use")
        self.assertTrue(answer._request_id)

    def test_events_have_the_types_that_the_client_declares(self) -> None:
        events = TypeAdapter(RawMessageStreamEvent)
        stream = self.client.messages.create(**THINKING, stream=True)
        first, *_, last = (events.validate_python(event.to_dict()) for event in stream)
        self.assertEqual((first.type, last.type), ("message_start", "message_stop"))

    def test_typed_round_trip(self) -> None:
        for streamed in False, True:
            with self.subTest(streamed=streamed):
                self.assertEqual(round_trip(self.client, streamed, {"type": "auto"}, {"type": "auto"}), INFORMED)

    def test_tool_runner(self) -> None:
        for streamed in False, True:
            with self.subTest(streamed=streamed):
                tools = [anthropic.beta_tool(weather)]
                runner = self.client.beta.messages.tool_runner(**REQUEST, tools=tools, stream=streamed)
                self.assertEqual([block.text for block in runner.until_done().content], [SENTENCE])

    def test_a_call_that_is_cut_off(self) -> None:
        for streamed in False, True:
            with self.subTest(streamed=streamed):
                message = send(self.client, streamed, **REQUEST | {"max_tokens": 18}, tools=[TOOL])
                self.assertEqual((message.stop_reason, message.content[0].input), ("max_tokens", {}))

    def test_errors(self) -> None:
        with self.assertRaises(anthropic.AuthenticationError):
            self.client.with_options(api_key="wrong").messages.create(**REQUEST)
        with self.assertRaisesRegex(anthropic.BadRequestError, "prompt is too long: 9000 tokens > 8192 maximum"):
            send(self.client, True, **REQUEST | {"messages": [{"role": "user", "content": OVERFLOW}]})


@unittest.skipUnless(REAL, "needs WEFT_TEST_HUB")
class Real(unittest.TestCase):
    def test_round_trip(self) -> None:
        forced = {"type": "tool", "name": "weather"}
        self.assertIsInstance(round_trip(connect(REAL), True, forced, {"type": "none"}), Report)

    def test_count_tokens(self) -> None:
        client = connect(REAL)
        counted = client.messages.count_tokens(model=MODEL, messages=ASKED, tools=[TOOL]).input_tokens
        usage = client.messages.create(**REQUEST | {"max_tokens": 1}, tools=[TOOL]).usage
        self.assertEqual(counted, usage.input_tokens + usage.cache_read_input_tokens)
