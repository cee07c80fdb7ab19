"""Picture files, for showing in a report."""

import io
import warnings
from pathlib import Path

THUMBNAIL_PIXELS = 160
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")


def thumbnail(path: Path) -> bytes | None:
    """A small JPEG made from the file's pixels alone. None for anything but a picture, such as a clip."""
    from PIL import Image, ImageOps

    try:
        if not (path.is_absolute() and path.is_file()):
            return None
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
            small = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    jpeg = io.BytesIO()
    flat = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small)
    flat.convert("RGB").save(jpeg, "JPEG", quality=88, subsampling=0)
    return jpeg.getvalue()
