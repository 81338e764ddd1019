"""Reads the files of a prompt library: templates, domain words, descriptions and synonyms."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cache.classes import Classes, distinct, fold
from ..cache.library import COMPOSED, ENSEMBLE, OPENAI, SLOT, Library, Sentences, unique
from ..cache.messages import InputError, log, some
from ..cache.options import PathLike
from .class_names import readable
from .options import Sources
from .textfiles import STRUCTURED, TABLES, read_lines, read_structured, read_table, tidy

MAX_PER_CLASS = 2_000  # descriptions or synonyms in one file
COLUMNS = {
    "class": ("class", "class name", "classname", "name", "label", "category"),
    "text": ("description", "synonym", "text", "prompt", "descriptions", "synonyms", "sentence", "caption"),
}


def _strings(value: Any, file: Path, what: str) -> list[str]:
    values = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(values, list) or not all(isinstance(item, str | None) for item in values):
        raise InputError(f"{file}: {what} should be a list of strings, not {str(value)[:60]}.")
    return [tidy(item or "") for item in values]


def read_templates(file: Path) -> list[str]:
    if file.suffix.lower() in TABLES:
        texts = [tidy(row["text"]) for row in read_table(file, {"text": ("template", "templates", "prompt")}, 1)]
    elif file.suffix.lower() not in STRUCTURED:
        texts = read_lines(file)
    elif isinstance(content := read_structured(file), dict):
        parts = {fold(key): value for key, value in content.items()}
        prefixes = _strings(parts.get("prefix", parts.get("templates")), file, "'prefix'")
        suffixes = _strings(parts.get("suffix"), file, "'suffix'") or [""]
        texts = [tidy(f"{prefix} {suffix}") for prefix in prefixes if prefix for suffix in suffixes]
    else:
        texts = _strings(content, file, "the templates")
    templates = unique(re.sub(r"\{(c|class)\}", SLOT, text, flags=re.IGNORECASE) for text in texts if text)
    if not templates:
        raise InputError(f"{file} holds no templates.")
    if slotless := [template for template in templates if SLOT not in template]:
        raise InputError(f"{file}: the template {slotless[0]!r} has no {{}}, {{c}} or {{class}} for the name.")
    return templates


def _keyed_texts(file: Path) -> list[tuple[str, list[str]]]:
    if file.suffix.lower() in TABLES:
        return [(row["class"], [tidy(row["text"])]) for row in read_table(file, COLUMNS, needed=2)]
    content = read_structured(file) if file.suffix.lower() in STRUCTURED else None
    if not isinstance(content, dict):
        raise InputError(f"{file} should be JSON or YAML that maps each class to a list, or a CSV table.")
    return [(key, _strings(value, file, f"the entry for {key!r}")) for key, value in content.items()]


def read_sentences(file: Path, classes: Classes) -> Sentences:
    lookup = classes.lookup()
    found: Sentences = {}
    strangers = []
    for key, texts in _keyed_texts(file):
        labels = lookup.get(fold(key)) or lookup.get(fold(readable(key)), [])
        own = [label for label in labels if classes.ids[label] == key != classes.names[label]]
        for label in own or labels:
            found.setdefault(classes.ids[label], []).extend(texts)
        if not labels:
            strangers.append(key)
    found = {class_id: kept for class_id, texts in found.items() if (kept := unique(filter(None, texts)))}
    if not found:
        raise InputError(
            f"{file} has text for none of the classes. Its keys are {some(unique(strangers), 4)}, "
            f"and the classes are {some(classes.names, 4)}."
        )
    if max(map(len, found.values())) > MAX_PER_CLASS:
        raise InputError(f"{file} has more than {MAX_PER_CLASS:,} texts for one class, which is the limit.")
    if strangers:
        log.warning("%s: these keys match no class: %s.", file, some(unique(strangers), 20))
    if bare := [name for i, name in zip(classes.ids, classes.names, strict=True) if i not in found]:
        log.warning("%s has nothing for these classes: %s.", file, some(bare, 20))
    return found


def _named(files: Sequence[PathLike], reserved: Sequence[str]) -> dict[str, Path]:
    """A source is called after its file."""
    paths = unique(map(Path, files))
    return dict(zip(distinct([*reserved, *(path.stem for path in paths)])[len(reserved) :], paths, strict=True))


def _with_folder(sources: Sources, folder: Path) -> Sources:
    def present(name: str) -> list[Path]:
        return sorted(file for file in folder.glob(name) if not file.name.startswith("."))

    found = Sources(
        [*sources.templates, *present("templates.txt")],
        [*sources.descriptions, *present("descriptions/*.json")],
        sources.synonyms or next(iter(present("synonyms.json")), None),
        [*sources.domains, *map(str, present("domains.txt"))],
    )
    if found == replace(sources, library=None):
        raise InputError(f"{folder} has no templates.txt, domains.txt, synonyms.json or descriptions/*.json.")
    return found


def read_domains(items: Sequence[str]) -> list[str]:
    words = []
    for item in map(str, items):
        words += (own := read_lines(Path(item)) if item.lower().endswith(".txt") else [tidy(item)])
        if not own:
            raise InputError(f"{item} holds no domain words.")
    return unique(filter(None, words))


def read_sources(sources: Sources, classes: Classes) -> Library:
    if sources.images_only and sources != Sources(images_only=True):
        raise InputError("--images-only embeds no prompts, so it takes no library files.")
    if sources.library is not None:
        sources = _with_folder(sources, Path(sources.library))
    given = sources.templates or sources.descriptions or sources.synonyms or sources.domains
    if given and not len(classes):
        raise InputError("A prompt library needs class names. Give labelled images, or --classes.")
    return Library(
        classes,
        {name: read_templates(file) for name, file in _named(sources.templates, (OPENAI, ENSEMBLE)).items()},
        read_domains(sources.domains),
        {name: read_sentences(file, classes) for name, file in _named(sources.descriptions, (COMPOSED,)).items()},
        read_sentences(Path(sources.synonyms), classes) if sources.synonyms else {},
    )


def builtin_templates() -> dict[str, list[str]]:
    """OpenAI's 80 and the 7 that Tip-Adapter uses, as open_clip ships them."""
    from open_clip import OPENAI_IMAGENET_TEMPLATES, SIMPLE_IMAGENET_TEMPLATES

    lists = {OPENAI: OPENAI_IMAGENET_TEMPLATES, ENSEMBLE: SIMPLE_IMAGENET_TEMPLATES}
    return {name: [template(SLOT) for template in templates] for name, templates in lists.items()}
