"""The commands that load a model to fill a cache."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

import promptsieve

from ..encoder.options import Compute, Layout, Model, Sources, Spread
from .commands import Output, cache_option, command

if TYPE_CHECKING:
    from ..encoder.job import Encoded


def _output(result: "Encoded") -> Output:
    splits = ", ".join(f"{name} {count:,}" for name, count in result.splits.items())
    lines = [
        f"{result.cache}: {result.classes} classes, encoder {result.encoder}",
        f"Images: {splits or 'no split'} ({result.images_encoded:,} newly encoded, {len(result.skipped)} skipped)",
        f"Prompts: {result.prompts:,} ({result.prompts_encoded:,} newly encoded, {result.prompts_cut} cut)",
    ]
    return Output(asdict(result), lambda: "\n".join(lines))


@command("encode")
@click.argument("data", required=False)
@cache_option
@click.option("--from-run", metavar="RUN", help="Embed this run's prompts in place of the library.")
@click.option("--compose", is_flag=True, help="With --from-run: join its templates to every description.")
def encode(
    data: str | None,
    cache: str,
    from_run: str | None,
    compose: bool,
    model: Model,
    layout: Layout,
    sources: Sources,
    compute: Compute,
    spread: Spread,
) -> Output:
    """Embed images and prompts into a cache.

    DATA is a folder, a table, a split file, WebDataset tars, hf:NAME or torchvision:NAME. Without it, only
    prompts are added. Whatever the cache already has is not computed again.
    """
    return _output(
        promptsieve.encode(
            data,
            cache,
            sources,
            model=model,
            layout=layout,
            compute=compute,
            spread=spread,
            from_run=from_run,
            compose=compose,
        )
    )


@command("import")
@click.argument("file")
@cache_option
@click.option("--split", default="train", show_default=True, help="The split that the features become.")
@click.option("--classes", metavar="PATH", help="Class names, one a line in label order.")
@click.option("--labels", metavar="PATH", help="The labels, if FILE does not hold them.")
def import_features(
    file: str,
    cache: str,
    split: str,
    classes: str | None,
    labels: str | None,
    model: Model,
    sources: Sources,
    compute: Compute,
) -> Output:
    """Add image features that were made elsewhere.

    FILE is .npz, .npy, .safetensors, .pt or a folder of clip-retrieval's. --model declares what made them.
    """
    return _output(
        promptsieve.import_features(
            file, cache, split, classes, labels=labels, sources=sources, model=model, compute=compute
        )
    )
