"""`describe`: has a language model write a prompt library, as plain files that `encode` reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ...cache.files import read_json, write_bytes, write_json
from ...cache.keys import digest
from ...cache.library import unique
from ...cache.messages import InputError, log, progress, some
from ..options import Writer
from . import queries, replies
from .backends import Endpoint, LocalModel
from .replies import Reply

ANY_DOMAIN = "thing"


@dataclass
class Described:
    out: str
    requests: int  # made by this call, or that a dry run would make
    files: dict[str, int] = field(default_factory=dict)  # the items in each file


class Conversation:
    """Asks each query once, ever: replies are kept on disk as they arrive."""

    def __init__(self, folder: Path, writer: Writer) -> None:
        self.folder, self.max_tokens, self.asked = folder, writer.max_tokens, 0
        self.backend = Endpoint(writer) if writer.endpoint else LocalModel(writer)

    def _file(self, query: str) -> Path:
        key = json.dumps([self.backend.model, self.max_tokens, query])
        return self.folder / f"{digest(key.encode()).hex()}.json"

    def unanswered(self, asked: Sequence[str]) -> list[str]:
        return [query for query in unique(asked) if not self._file(query).exists()]

    def ask(self, asked: Sequence[str]) -> None:
        new, done = self.unanswered(asked), count(1)

        def keep(query: str, reply: Reply) -> None:
            write_json(self._file(query), {"model": self.backend.model, "query": query, **reply._asdict()})
            progress("Asking the language model", next(done), len(new))

        if new:
            self.folder.mkdir(parents=True, exist_ok=True)  # an unwritable folder must fail before anything is paid for
            self.backend.ask(new, keep)
        self.asked += len(new)

    def reply(self, query: str) -> Reply:
        kept = read_json(self._file(query))
        return Reply(kept["text"], kept["cut"])


def _save(out: Path, contents: dict[str, list[str] | dict[str, list[str]]], overwrite: bool) -> dict[str, int]:
    """Write the files that have any items. One that the user has edited is left as it is."""
    ledger = out / "replies" / "written.json"
    written, counts = read_json(ledger) if ledger.exists() else {}, {}
    for name, content in contents.items():
        file, is_map = out / name, isinstance(content, dict)
        size = sum(map(len, content.values())) if isinstance(content, dict) else len(content)
        data = ((json.dumps(content, indent=1, ensure_ascii=False) if is_map else "\n".join(content)) + "\n").encode()
        if not size:
            log.warning("The model gave nothing usable for %s.", name)
        elif (
            file.exists()
            and not overwrite
            and digest(file.read_bytes()).hex() not in (written.get(name), digest(data).hex())
        ):
            log.warning("%s has been edited, and is left as it is. --overwrite replaces it.", file)
        else:
            write_bytes(file, data)
            written[name], counts[name] = digest(data).hex(), size
    write_json(ledger, written)
    return counts


def describe(
    names: Sequence[str], out: Path, writer: Writer, domains: Sequence[str], dry_run: bool, overwrite: bool
) -> Described:
    names, talk, each = unique(names), Conversation(out / "replies", writer), writer.per_query
    first = [] if domains else [queries.domains(names)]
    if not dry_run:
        talk.ask(first)
    if first and not talk.unanswered(first):
        domains = replies.names(talk.reply(first[0]))[:3]
    domain = domains[0] if domains else ANY_DOMAIN

    for_templates = queries.templates(domain, 2 * each)
    for_synonyms = {name: queries.synonyms(name, domain, each) for name in names}
    by_style = {
        style: {name: queries.descriptions(style, name, domain, each) for name in names} for style in writer.styles
    }
    asked = [*first, for_templates, *for_synonyms.values()]
    asked += [query for style in by_style.values() for own in style.values() for query in own]
    if dry_run:
        return Described(str(out), len(talk.unanswered(asked)))
    talk.ask(asked)

    described = {
        f"descriptions/{style}.json": {
            name: unique(item for query in own for item in replies.items(talk.reply(query)))
            for name, own in by_name.items()
        }
        for style, by_name in by_style.items()
    }
    if bare := [name for name in names if not any(texts[name] for texts in described.values())]:
        if described and len(bare) == len(names):
            raise InputError(
                f"The model gave no usable description. Its replies are in {talk.folder}. "
                "Try another --llm, or more --max-tokens."
            )
        log.warning("The model gave no usable description of: %s.", some(bare, 20))
    contents: dict[str, list[str] | dict[str, list[str]]] = {
        "domains.txt": list(domains),
        "templates.txt": replies.templates(talk.reply(for_templates)),
        "synonyms.json": {name: replies.names(talk.reply(query), name)[:each] for name, query in for_synonyms.items()},
        **described,
    }
    return Described(str(out), talk.asked, _save(out, contents, overwrite))
