"""pydantic-ai's default agent, over each wire format."""

import asyncio
import os
import unittest
from typing import Any
from unittest import mock

from pydantic_ai import Agent, NativeOutput
from setting import FAKE, INFORMED, KEY, MODEL, QUESTION, REAL, SENTENCE, Report, weather

# The first is the Responses API.
PROVIDERS = ["openai", "openai-chat", "anthropic"]


def new_agent(url: str, provider: str, **options: Any) -> Any:
    settings = {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
    }
    with mock.patch.dict(os.environ, settings):
        return Agent(f"{provider}:{MODEL}", instructions="Be brief.", **options)


async def ask(agent: Any, streamed: bool) -> Any:
    async with agent:
        if not streamed:
            return (await agent.run(QUESTION)).output
        async with agent.run_stream(QUESTION) as run:
            return await run.get_output()


class Fake(unittest.TestCase):
    def check(self, providers: list[str], output_type: Any, want: Any) -> None:
        for provider in providers:
            for streamed in False, True:
                with self.subTest(provider, streamed=streamed):
                    agent = new_agent(FAKE, provider, tools=[weather], output_type=output_type)
                    self.assertEqual(asyncio.run(ask(agent, streamed)), want)

    def test_text(self) -> None:
        self.check(PROVIDERS, str, SENTENCE)

    def test_typed(self) -> None:
        self.check(PROVIDERS, Report, INFORMED)

    def test_native_output(self) -> None:
        # With Anthropic's format, pydantic-ai offers it only to the models whose names it knows.
        self.check(["openai", "openai-chat"], NativeOutput(Report), INFORMED)


@unittest.skipUnless(REAL, "needs WEFT_TEST_HUB")
class Real(unittest.TestCase):
    def test_typed(self) -> None:
        for provider in PROVIDERS:
            with self.subTest(provider):
                agent = new_agent(REAL, provider, output_type=Report)
                self.assertIsInstance(asyncio.run(ask(agent, streamed=provider == "openai")), Report)
