//go:build !ferry_noclouds

// The SDKs of the clouds take most of the time of a first build, and most of the program's size.

package main

import (
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"
)
