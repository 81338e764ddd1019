"""Language models: an OpenAI-compatible endpoint, or a local transformers model."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from ...cache.messages import InputError, require
from ..options import DEFAULT_LLM, Writer
from ..stream import batched
from .replies import Reply

OPENAI_URL = "https://api.openai.com/v1"
RETRIES = 6  # on rate limits, time-outs and server errors, with the client's back-off

Keep = Callable[[str, Reply], None]  # takes each query and its reply, as soon as that arrives


class Endpoint:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.url = writer, OPENAI_URL if writer.endpoint == "openai" else str(writer.endpoint)
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("--endpoint takes 'openai', or a URL such as http://localhost:11434/v1.")
        if not writer.llm:
            raise InputError("Name the endpoint's model with --llm.")
        self.model, self.host = writer.llm, parts.netloc.rpartition("@")[2]
        self.is_openai = (parts.scheme, self.host) == urlsplit(OPENAI_URL)[:2]
        self.variable = writer.api_key_env or ("OPENAI_API_KEY" if self.is_openai else None)
        self.key = os.environ.get(self.variable or "", "").strip()
        self._secrets = [secret for secret in (self.key, parts.password, parts.query) if secret]

    def _scrubbed(self, text: str) -> str:
        """Some servers repeat the key back."""
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def ask(self, queries: Sequence[str], keep: Keep) -> None:
        if self.variable and not self.key:
            # Its name is not repeated, in case the key itself was given in its place.
            raise InputError("The key's variable is not set: OPENAI_API_KEY, or the one that --api-key-env names.")
        openai = require("openai", "describe")
        client = openai.OpenAI(
            base_url=self.url, api_key=self.key or "none", timeout=self.writer.timeout, max_retries=RETRIES
        )
        limit = {"max_completion_tokens" if self.is_openai else "max_tokens": self.writer.max_tokens}

        def one(query: str) -> None:
            messages = [{"role": "user", "content": query}]
            answer = client.chat.completions.create(model=self.model, messages=messages, **limit)
            if getattr(answer, "choices", None) is None:
                raise openai.OpenAIError("its answer is not a chat completion")
            text = "".join(choice.message.content or "" for choice in answer.choices[:1] if choice.message)
            keep(query, Reply(self._scrubbed(text), any(choice.finish_reason == "length" for choice in answer.choices)))

        with client:
            pool = ThreadPoolExecutor(self.writer.concurrency)
            try:
                for future in as_completed([pool.submit(one, query) for query in queries]):
                    future.result()
            except openai.OpenAIError as error:
                raise InputError(
                    f"The request to {self.host} failed: {self._scrubbed(str(error))[:300]} "
                    "The replies so far are kept, and the same command goes on from them."
                ) from None
            finally:
                pool.shutdown(cancel_futures=True)  # waits for those under way, which are paid for


class LocalModel:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.model = writer, writer.llm or DEFAULT_LLM

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from ..devices import find_devices

        transformers, device = require("transformers", "describe"), find_devices(None)[0]
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.model, padding_side="left")
            dtype = "float32" if device.type == "cpu" else "auto"
            model = transformers.AutoModelForCausalLM.from_pretrained(self.model, dtype=dtype)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the language model {self.model}: {str(error).splitlines()[0]} "
                "For a model on a server, add --endpoint."
            ) from error
        if not tokenizer.chat_template:
            raise InputError(f"{self.model} has no chat template. Name a model that follows instructions.")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer, model.to(device).eval()

    def ask(self, queries: Sequence[str], keep: Keep) -> None:
        tokenizer, model = self._loaded
        for batch in batched(sorted(queries, key=len), self.writer.concurrency):
            chats = [[{"role": "user", "content": query}] for query in batch]
            inputs = tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
            ).to(model.device)
            outputs = model.generate(
                **inputs,
                max_new_tokens=self.writer.max_tokens,
                do_sample=False,
                repetition_penalty=1.1,
                pad_token_id=tokenizer.pad_token_id,
            )
            for query, tokens in zip(batch, outputs[:, inputs["input_ids"].shape[1] :].tolist(), strict=True):
                ended = tokens[-1] in tokenizer.all_special_ids or len(tokens) < self.writer.max_tokens
                keep(query, Reply(tokenizer.decode(tokens, skip_special_tokens=True), not ended))
