package data

// This file reads the one Exif tag that says how a camera was held. A JPEG is a series of segments, each with a
// marker and a length. That of Exif holds a small TIFF file, whose first directory has the tag. A tag that is
// absent or damaged leaves the picture as it is stored, as it does in a viewer.

import (
	"bytes"
	"encoding/binary"
)

// An orientation makes the picture that is shown from the one that is stored: first the transpose, then the flips.
type orientation struct{ transpose, flipX, flipY bool }

// orientations is by the tag's value.
var orientations = map[uint16]orientation{
	2: {flipX: true},
	3: {flipX: true, flipY: true},
	4: {flipY: true},
	5: {transpose: true},
	6: {transpose: true, flipX: true},
	7: {transpose: true, flipX: true, flipY: true},
	8: {transpose: true, flipY: true},
}

// stored says where a pixel of the shown picture, which has the given size, is stored.
func (o orientation) stored(x, y, width, height int) (int, int) {
	if o.flipX {
		x = width - 1 - x
	}
	if o.flipY {
		y = height - 1 - y
	}
	if o.transpose {
		return y, x
	}
	return x, y
}

func jpegOrientation(file []byte) orientation {
	const markerBytes, lengthBytes = 2, 2
	const padding, exifMarker, scanMarker = 0xff, 0xe1, 0xda
	rest := bytes.TrimPrefix(file, []byte("\xff\xd8"))
	for len(rest) >= markerBytes+lengthBytes && rest[0] == padding && rest[1] != scanMarker {
		if rest[1] == padding {
			rest = rest[1:]
			continue
		}
		length := int(binary.BigEndian.Uint16(rest[markerBytes:]))
		if length < lengthBytes || markerBytes+length > len(rest) {
			break
		}
		exif, isExif := bytes.CutPrefix(rest[markerBytes+lengthBytes:markerBytes+length], []byte("Exif\x00\x00"))
		if rest[1] == exifMarker && isExif {
			return orientations[tiffTag(exif, tagOrientation)]
		}
		rest = rest[markerBytes+length:]
	}
	return orientation{}
}
