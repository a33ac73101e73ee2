//go:build unix

package store

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives f the owner and group of another file, or only the group, as far as the process may.
func keepOwner(f *os.File, like fs.FileInfo) {
	stat, ok := like.Sys().(*syscall.Stat_t)
	if ok && f.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = f.Chown(-1, int(stat.Gid))
	}
}
