"""What the language model is asked. The five styles follow the ProAPO supplement's Table 2."""

from collections.abc import Sequence

from ...cache.messages import some

DESCRIPTIONS = {
    "dclip": [
        'Name {count} visible features that show that a picture is of "{name}" ({domain}). '
        "Give short phrases, not sentences."
    ],
    "cupl-base": [
        'Write {count} short sentences on the appearance of "{name}" ({domain}). Use its name in each.',
        'Write {count} short sentences on the visible traits that mark out "{name}" ({domain}). Use its name in each.',
    ],
    "cupl-full": [
        'Write {count} captions that a picture of "{name}" ({domain}) might have on the web. Use its name in each.',
        'Write {count} short sentences on how to recognise "{name}" ({domain}) by sight. Use its name in each.',
        'Imagine {count} different pictures of "{name}" ({domain}). Say in a sentence what each shows, with its name.',
    ],
    "gpt4vis": [
        'You catalogue photos. Write {count} factual, detailed and varied sentences about a photograph of "{name}" '
        "({domain}): its colour, shape, texture, parts and surroundings. Use its name in each."
    ],
    "adaptclip": [
        'Going by a picture alone, what sets "{name}" apart from any other {domain}? '
        'Give {count} traits, each in the form "{name}, a {domain} with ...".'
    ],
}
FORM = " Put each on its own line, and write nothing else."


def domains(names: Sequence[str]) -> str:
    sample = names[:: max(1, len(names) // 30)]
    return (
        f"An image classifier has these classes: {some(sample, 30)}. "
        f"Give 3 words or short phrases for the kind of thing that they all are, such as 'bird' or 'vehicle'.{FORM}"
    )


def templates(domain: str, count: int) -> str:
    return (
        f"Write {count} different short captions for pictures of any {domain}, with {{}} in place of its name. "
        f"Two examples: 'a close-up photo of a {{}}.' and 'a {{}} in dim light.'{FORM}"
    )


def synonyms(name: str, domain: str, count: int) -> str:
    return f'Give up to {count} other names for "{name}" ({domain}), or for its main kinds.{FORM}'


def descriptions(style: str, name: str, domain: str, count: int) -> list[str]:
    return [query.format(name=name, domain=domain, count=count) + FORM for query in DESCRIPTIONS[style]]
