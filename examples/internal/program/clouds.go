//go:build ferry_clouds

// With this tag -dir may be a URL. The SDKs take minutes to compile, so the examples leave them out otherwise.

package program

import (
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	_ "github.com/ferry/ferry/bucket"
)
