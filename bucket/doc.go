// Package bucket lets ferry keep its files in object storage. Import it for its effect, with a driver of
// gocloud.dev/blob:
//
//	import (
//		_ "github.com/ferry/ferry/bucket"
//		_ "gocloud.dev/blob/s3blob" // or gcsblob, azureblob, fileblob, memblob
//	)
//
// A trainer's or a synthesis's Dir, and the paths of serialize.Save, Load and Open, may then be that driver's URLs,
// such as s3://runs/first?region=eu-west-1. The URL's path is the folder or the file, and its query has the driver's
// options. Credentials come from the cloud's usual places. Messages show a URL without its query.
//
// A request that fails is tried again, with a warning, for five minutes. The one option that is ferry's own sets
// that time: retry_for=30m.
//
// A run that starts in a folder takes it over. If an earlier one is still alive, it stops with train.ErrLocked.
//
// docs/preemptible.md has the rest.
package bucket
