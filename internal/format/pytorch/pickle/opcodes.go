package pickle

// The opcodes, by their names in pickletools.
const (
	opProto   = 0x80
	opFrame   = 0x95
	opStop    = '.'
	opMark    = '('
	opPop     = '0'
	opPopMark = '1'
	opDup     = '2'

	opNone     = 'N'
	opNewTrue  = 0x88
	opNewFalse = 0x89
	opInt      = 'I'
	opLong     = 'L'
	opBinInt   = 'J'
	opBinInt1  = 'K'
	opBinInt2  = 'M'
	opLong1    = 0x8a
	opLong4    = 0x8b
	opBinFloat = 'G'

	opShortBinUnicode = 0x8c
	opBinUnicode      = 'X'
	opBinUnicode8     = 0x8d
	opShortBinString  = 'U'
	opBinString       = 'T'
	opShortBinBytes   = 'C'
	opBinBytes        = 'B'
	opBinBytes8       = 0x8e
	opByteArray8      = 0x96

	opEmptyTuple = ')'
	opTuple      = 't'
	opTuple1     = 0x85
	opTuple2     = 0x86
	opTuple3     = 0x87
	opEmptyList  = ']'
	opAppend     = 'a'
	opAppends    = 'e'
	opEmptySet   = 0x8f
	opAddItems   = 0x90
	opFrozenSet  = 0x91
	opEmptyDict  = '}'
	opSetItem    = 's'
	opSetItems   = 'u'

	opBinPut     = 'q'
	opLongBinPut = 'r'
	opMemoize    = 0x94
	opBinGet     = 'h'
	opLongBinGet = 'j'

	opGlobal       = 'c'
	opStackGlobal  = 0x93
	opReduce       = 'R'
	opNewObj       = 0x81
	opNewObjEx     = 0x92
	opInst         = 'i'
	opObj          = 'o'
	opBuild        = 'b'
	opBinPersistID = 'Q'
)
