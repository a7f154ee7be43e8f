"""Embeddings and reranking with OpenAI's, LangChain's and Cohere's clients, on the default models."""

import math
import unittest
import urllib.request
from typing import Any

import cohere
import openai
from langchain_openai import OpenAIEmbeddings
from prometheus_client.parser import text_string_to_metric_families
from setting import KEY, REAL

QUERY = "What colour is the sky?"
TEXTS = ["Grass is green.", "The sky is blue.", "Tromsø lies in Norway."]
LONG = "word " * 600


def dot(a: list[float], b: list[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


def embed(texts: Any, **request: Any) -> list[list[float]]:
    with openai.OpenAI(base_url=f"{REAL}/v1", api_key=KEY, max_retries=0) as client:
        return [item.embedding for item in client.embeddings.create(model="embed", input=texts, **request).data]


@unittest.skipUnless(REAL, "needs WEFT_TEST_HUB")
class Embeddings(unittest.TestCase):
    def test_base64_and_floats_agree(self) -> None:
        query, *vectors = embed([QUERY, *TEXTS])  # the client asks for base64
        self.assertEqual(max(range(3), key=lambda i: dot(query, vectors[i])), 1)
        self.assertLess(math.dist(query, embed(QUERY, encoding_format="float")[0]), 1e-6)

    def test_ids_and_dimensions(self) -> None:
        hello = [101, 7592, 102]  # [CLS] hello [SEP]
        self.assertEqual(embed([hello, hello]), embed("hello") * 2)
        (short,) = embed(hello, dimensions=64)
        self.assertEqual(len(short), 64)
        self.assertAlmostEqual(dot(short, short), 1, places=5)

    def test_a_long_text_is_named_or_cut(self) -> None:
        with self.assertRaisesRegex(openai.BadRequestError, "text 1"):
            embed(["short", LONG])
        self.assertEqual(embed(LONG, extra_body={"truncate_prompt_tokens": 4}), embed("word word"))

    def test_langchain(self) -> None:
        embeddings = OpenAIEmbeddings(
            base_url=f"{REAL}/v1",
            api_key=KEY,
            check_embedding_ctx_length=False,
            model_kwargs={"extra_body": {"truncate": True}},
        )
        self.assertEqual(embeddings.embed_documents([*TEXTS, LONG])[:3], embed(TEXTS))
        self.assertEqual([embeddings.embed_query(QUERY)], embed(QUERY))

    def test_metrics_carry_the_model(self) -> None:
        embed(QUERY)
        request = urllib.request.Request(f"{REAL}/metrics", headers={"X-Api-Key": KEY})
        with urllib.request.urlopen(request) as response:
            families = list(text_string_to_metric_families(response.read().decode()))
        (family,) = (f for f in families if f.name == "weft_prompt_tokens")
        tokens = {sample.labels["model"]: sample.value for sample in family.samples}
        self.assertEqual(sorted(tokens), ["chat", "embed", "rerank"])
        self.assertGreater(tokens["embed"], 0)


@unittest.skipUnless(REAL, "needs WEFT_TEST_HUB")
class Cohere(unittest.TestCase):
    def test_v1(self) -> None:
        documents = [{"text": text, "title": "a"} for text in TEXTS]
        with cohere.Client(KEY, base_url=REAL) as client:
            answer = client.rerank(query=QUERY, documents=documents, return_documents=True)
        scores = [result.relevance_score for result in answer.results]
        self.assertEqual((answer.results[0].index, answer.results[0].document.text), (1, TEXTS[1]))
        self.assertTrue(1 > scores[0] > 0.5 > scores[1] > scores[2] > 0, scores)
        self.assertGreater(answer.meta.tokens.input_tokens, 0)

    def test_v2(self) -> None:
        request: dict[str, Any] = {"model": "rerank", "query": QUERY, "documents": [*TEXTS, LONG]}
        with cohere.ClientV2(KEY, base_url=REAL) as client:
            with self.assertRaisesRegex(cohere.BadRequestError, "document 3"):
                client.rerank(**request)
            answer = client.rerank(**request, top_n=1, max_tokens_per_doc=4096)
        self.assertEqual([result.index for result in answer.results], [1])
