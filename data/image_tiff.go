package data

import (
	"encoding/binary"
	"image"
)

const (
	tagCompression         = 0x0103
	tagPhotometric         = 0x0106
	tagOrientation         = 0x0112
	tagSamplesPerPixel     = 0x0115
	tagPlanarConfiguration = 0x011c
)

// tiffTag returns the low 16 bits of a tag in the first directory of a TIFF file, or zero if there is none.
func tiffTag(file []byte, tag uint16) uint16 {
	const headerBytes, directoryOffsetAt, countBytes = 8, 4, 2
	const entryBytes, typeAt, valueAt = 12, 2, 8
	const typeLong = 4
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
		entry := entries[:entryBytes]
		entries = entries[entryBytes:]
		if order.Uint16(entry) != tag {
			continue
		}
		if order.Uint16(entry[typeAt:]) == typeLong {
			return uint16(order.Uint32(entry[valueAt:]))
		}
		return order.Uint16(entry[valueAt:])
	}
	return 0
}

// isPlanarTIFF finds the files that store one channel after another. Package tiff ignores that tag, and
// would call them damaged.
func isPlanarTIFF(file []byte) bool {
	const separatePlanes = 2
	return tiffTag(file, tagPlanarConfiguration) == separatePlanes && tiffTag(file, tagSamplesPerPixel) > 1
}

// correctFaxTIFF corrects a picture in one of the compressions of fax machines. Package tiff takes their zeros for
// white whatever the file says, so a scan that Pillow has saved would come out as its negative.
func correctFaxTIFF(file []byte, picture image.Image) {
	const group3, group4, blackIsZero = 3, 4, 1
	compression := tiffTag(file, tagCompression)
	isFax := compression == group3 || compression == group4
	grey, ok := picture.(*image.Gray)
	if !ok || !isFax || tiffTag(file, tagPhotometric) != blackIsZero {
		return
	}
	for i, level := range grey.Pix {
		grey.Pix[i] = 255 - level
	}
}
