package data

import "encoding/binary"

const (
	tagOrientation         = 0x0112
	tagSamplesPerPixel     = 0x0115
	tagPlanarConfiguration = 0x011c
)

// tiffTag returns the 16-bit value of a tag in the first directory of a TIFF file, or zero if there is none.
func tiffTag(file []byte, tag uint16) uint16 {
	const headerBytes, directoryOffsetAt, countBytes = 8, 4, 2
	const entryBytes, valueAt = 12, 8
	if len(file) < headerBytes {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if string(file[:2]) == "II" {
		order = binary.LittleEndian
	}
	offset := order.Uint32(file[directoryOffsetAt:])
	if int64(offset) > int64(len(file)-countBytes) {
		return 0
	}
	directory := file[offset:]
	entries := directory[countBytes:]
	for range min(int(order.Uint16(directory)), len(entries)/entryBytes) {
		if order.Uint16(entries) == tag {
			return order.Uint16(entries[valueAt:])
		}
		entries = entries[entryBytes:]
	}
	return 0
}

// isPlanarTIFF finds the files that store one channel after another. Package tiff ignores that tag, and
// would call them damaged.
func isPlanarTIFF(file []byte) bool {
	const separatePlanes = 2
	return tiffTag(file, tagPlanarConfiguration) == separatePlanes && tiffTag(file, tagSamplesPerPixel) > 1
}
