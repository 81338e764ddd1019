"""From a file's bytes to an RGB picture, and its augmented views."""

import io
import math
import random
import warnings

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")
DRAFT_MARGIN = 3  # a JPEG is decoded at reduced size while that leaves this many pixels for each one kept

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Pillow warns of damaged metadata, which is not used, and of sizes that are refused below.
warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Unreadable(Exception):
    """The bytes are no usable image. The message says why."""


def decode(data: bytes, side: int | None = None) -> Image.Image:
    """The picture as a viewer shows it, in 8-bit RGB. `side` is the size that it will be reduced to."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if side:
            image.draft(None, (side * DRAFT_MARGIN, side * DRAFT_MARGIN))
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)
    except Image.DecompressionBombError as error:
        raise Unreadable(f"more than {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable("not an image" if data else "an empty file") from error
    except Exception as error:  # decoders report damage with every kind of exception
        raise Unreadable(str(error) or type(error).__name__) from error


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # Pillow would clip these at 255, not scale them
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if ";16" in image.mode or values.max() > 255 else 255 if values.max() > 1 else 1
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")


def augment(image: Image.Image, seed: bytes) -> Image.Image:
    """A random crop of half to all of the area, flipped half of the time."""
    rng = random.Random(seed)
    area, aspect = rng.uniform(0.5, 1), math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
    wide = max(1, round(image.width * min(1, math.sqrt(area * aspect))))
    high = max(1, round(image.height * min(1, math.sqrt(area / aspect))))
    left, top = rng.randint(0, image.width - wide), rng.randint(0, image.height - high)
    image = image.crop((left, top, left + wide, top + high))
    return ImageOps.mirror(image) if rng.random() < 0.5 else image
