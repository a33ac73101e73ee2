package train_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// NFS turns a flock into a lock on a range of bytes, which a file that is open only for reading cannot have.
func TestTheLockIsOnAFileThatIsOpenForWriting(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)

	var writable []bool
	fit(t, onStep(newRun(dir), 1, func() {
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == filepath.Join(dir, ".ferry.lock") {
				link, err := os.Lstat(descriptor) // whose mode is how the file was opened
				require.NoError(t, err)
				writable = append(writable, link.Mode()&0o200 != 0)
			}
		}
	}), 1)
	assert.Equal(t, []bool{true}, writable)
}
