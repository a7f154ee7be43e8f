"""What the tests share. The Go test in this folder starts the servers, and names them in the environment."""

import os
from typing import Literal

from pydantic import BaseModel, ConfigDict

KEY = os.environ["AGENTTEST_KEY"]
FAKE = os.environ["AGENTTEST_FAKE"]
REAL = os.environ.get("AGENTTEST_REAL", "")

MODEL = "any"
QUESTION = "What is the weather in Tromsø?"


class Report(BaseModel):
    """The weather in a city."""

    model_config = ConfigDict(extra="forbid")

    city: Literal["Tromsø", "Cairo"]
    sky: Literal["clear", "snowing"]


def weather(city: Literal["Tromsø", "Cairo"]) -> str:
    """Look up the weather in a city."""
    return "snowing" if city == "Tromsø" else "clear"


class Place(BaseModel):
    """The arguments of weather."""

    model_config = ConfigDict(extra="forbid")

    city: Literal["Tromsø", "Cairo"]


# What the fake says. It learns of the snow only from the tool's result.
THOUGHT = "I should look it up."
ARGUMENTS = {"city": "Tromsø"}
SENTENCE = "It is snowing in Tromsø."
INFORMED = Report(city="Tromsø", sky="snowing")
GUESSED = Report(city="Tromsø", sky="clear")
# The fake refuses this message as too long.
OVERFLOW = "overflow"
