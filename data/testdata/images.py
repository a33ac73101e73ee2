"""Writes images/ with Pillow and tifffile. Run it in this folder.

Beside each picture that can be read is a .npy of what Pillow shows.
"""

import numpy as np
import tifffile
from PIL import Image, ImageOps


def write(name, picture, **options):
    picture.save(f"images/{name}", **options)
    shown = ImageOps.exif_transpose(Image.open(f"images/{name}"))
    channels = 1 if shown.mode in ("1", "L") else 3
    on_white = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown.convert("RGBA"))
    np.save(f"images/{name}.npy", np.ascontiguousarray(np.asarray(on_white).transpose(2, 0, 1)[:channels]))


# No turn or mirror leaves this the same. Its tint is even, since decoders differ in how they smooth chroma.
levels = np.kron([[0, 40, 80], [120, 160, 200]], np.ones((2, 2)))
colour = Image.fromarray((levels[..., None] + [55, 0, 20]).astype("u1"))
clear = colour.convert("RGBA")
clear.putalpha(128)

for ending in "bmp", "gif", "tiff":
    write(f"colour.{ending}", colour)
for ending in "bmp", "tiff":
    write(f"grey.{ending}", colour.convert("L"))
    write(f"bits.{ending}", colour.convert("1"))
write("lzw.tiff", colour, compression="tiff_lzw")
for group in "group3", "group4":
    write(f"{group}.tiff", colour.convert("1"), compression=group)
write("white_is_zero.tiff", colour.convert("1"), compression="group4", tiffinfo={0x0106: 0})
write("clear.tiff", clear)
write("lossless.webp", colour, lossless=True)
write("lossy.webp", colour, quality=100)
write("clear.webp", clear, quality=100)

for value in range(1, 9):
    exif = Image.Exif()
    exif.endian = "<" if value % 2 else ">"
    exif[0x010F] = "A maker"
    exif[0x0112] = value
    write(f"orientation{value}.jpg", colour, quality=100, exif=exif)

colour.save("images/refused_animated.webp", save_all=True, append_images=[ImageOps.mirror(colour)])
colour.convert("F").save("images/refused_float.tiff")
planes = np.asarray(colour).transpose(2, 0, 1)
tifffile.imwrite("images/refused_planar.tiff", planes, photometric="rgb", planarconfig="separate")
colour.save("images/refused.ppm")
