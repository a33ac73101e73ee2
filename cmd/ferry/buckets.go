package main

import (
	_ "gocloud.dev/blob/fileblob"

	_ "github.com/ferry/ferry/bucket"
)
