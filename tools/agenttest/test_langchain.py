"""LangChain's default agent and chat models, over each wire format."""

import unittest
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ContextOverflowError
from setting import ARGUMENTS, FAKE, GUESSED, INFORMED, KEY, MODEL, OVERFLOW, QUESTION, REAL, SENTENCE, Report, weather


def models(url: str) -> dict[str, Any]:
    return {
        "chat": init_chat_model(f"openai:{MODEL}", base_url=f"{url}/v1", api_key=KEY),
        "responses": init_chat_model(f"openai:{MODEL}", base_url=f"{url}/v1", api_key=KEY, use_responses_api=True),
        "anthropic": init_chat_model(f"anthropic:{MODEL}", base_url=url, api_key=KEY),
    }


def run_agent(model: Any, streamed: bool, **options: Any) -> Any:
    """Return the agent's last state."""
    agent = create_agent(model, system_prompt="Be brief.", **options)
    if not streamed:
        return agent.invoke({"messages": QUESTION})
    # It is the mode "messages" that makes the model stream.
    events = agent.stream({"messages": QUESTION}, stream_mode=["messages", "values"])
    return [value for mode, value in events if mode == "values"][-1]


class Fake(unittest.TestCase):
    models = models(FAKE)

    def test_agent(self) -> None:
        for name, model in self.models.items():
            for streamed in False, True:
                with self.subTest(name, streamed=streamed):
                    self.assertEqual(run_agent(model, streamed, tools=[weather])["messages"][-1].text, SENTENCE)
                    state = run_agent(model, streamed, tools=[weather], response_format=Report)
                    self.assertEqual(state["structured_response"], INFORMED)

    def test_bind_tools(self) -> None:
        for name, model in self.models.items():
            with self.subTest(name):
                bound = model.bind_tools([weather])
                first, *rest = bound.stream(QUESTION)
                for message in bound.invoke(QUESTION), sum(rest, first):
                    (call,) = message.tool_calls
                    self.assertEqual((call["name"], call["args"]), ("weather", ARGUMENTS))

    def test_with_structured_output(self) -> None:
        for name, model in self.models.items():
            for method in "function_calling", "json_schema":
                with self.subTest(name, method=method):
                    typed = model.with_structured_output(Report, method=method)
                    self.assertEqual([typed.invoke(QUESTION), list(typed.stream(QUESTION))[-1]], [GUESSED, GUESSED])

    def test_a_long_prompt_is_recognised(self) -> None:
        for name, model in self.models.items():
            with self.subTest(name), self.assertRaises(ContextOverflowError):
                model.invoke(OVERFLOW)


@unittest.skipUnless(REAL, "needs WEFT_TEST_HUB")
class Real(unittest.TestCase):
    def test_typed(self) -> None:
        for name, model in models(REAL).items():
            with self.subTest(name):
                state = run_agent(model, streamed=name == "anthropic", response_format=Report)
                self.assertIsInstance(state["structured_response"], Report)
                self.assertIsInstance(model.with_structured_output(Report).invoke(QUESTION), Report)
