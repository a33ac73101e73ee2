package bucket_test

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	_ "gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/memblob"
	_ "gocloud.dev/blob/s3blob"

	_ "github.com/ferry/ferry/bucket"
	"github.com/ferry/ferry/internal/testkit"
)

const accessKey, secretKey = "made-up-user", "made-up/secret"

// TestMain keeps the SDK from any credentials and settings of the machine's. The test binary is also the program that
// is killed, with the arguments: victim DIR STEPS.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "victim" {
		os.Exit(victim(os.Args[2:]))
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
	defer server.stop()
	m.Run()
}

// A minio has one bucket, named runs. The tests share it.
type minio struct {
	once          sync.Once
	err           error
	process       *exec.Cmd
	data, address string
}

var server minio

// endsWithParent is set where the system can end the server after a test binary that has crashed.
var endsWithParent *syscall.SysProcAttr

func startedMinIO(tb testing.TB) *minio {
	tb.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("FERRY_MINIO"), "minio"))
	if err != nil {
		testkit.Lack(tb, "MinIO's server, as minio or in FERRY_MINIO")
	}
	server.once.Do(func() { server.err = server.start(program) })
	require.NoError(tb, server.err)
	return &server
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (m *minio) start(program string) (err error) {
	m.data, err = os.MkdirTemp("", "ferry-minio-")
	if err != nil {
		return err
	}
	m.address, err = freeAddress()
	if err := cmp.Or(err, os.MkdirAll(m.path(""), 0o777)); err != nil {
		return err
	}
	m.process = exec.Command(program, "server", "--quiet", "--address", m.address, filepath.Join(m.data, "drive"))
	m.process.Env = []string{
		"HOME=" + m.data, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "AWS_EC2_METADATA_DISABLED=true",
	}
	m.process.Stderr = os.Stderr
	m.process.SysProcAttr = endsWithParent
	if err := m.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		answer, err := http.Get("http://" + m.address + "/minio/health/cluster")
		if err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK {
			return nil
		}
	}
	return fmt.Errorf("%s has not started", program)
}

func (m *minio) stop() {
	if m.process != nil && m.process.Process != nil {
		_ = m.process.Process.Kill()
		_ = m.process.Wait()
	}
	_ = os.RemoveAll(m.data)
}

// path is where the server keeps an object.
func (m *minio) path(key string) string { return filepath.Join(m.data, "drive", "runs", key) }

var folderCount atomic.Int64

func newFolder() string { return fmt.Sprint("run-", folderCount.Add(1)) }

func s3URL(address, key string) string {
	return "s3://runs/" + key + "?endpoint=http://" + address + "&use_path_style=true&region=us-east-1"
}

// places each give a new folder.
var places = map[string]func(testing.TB) string{
	"disk":  testing.TB.TempDir,
	"mem":   func(testing.TB) string { return "mem://runs/" + newFolder() },
	"file":  func(tb testing.TB) string { return fileURL(tb.TempDir()) },
	"MinIO": func(tb testing.TB) string { return s3URL(startedMinIO(tb).address, newFolder()) },
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

func in(t *testing.T, names []string, test func(t *testing.T, dir string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(t, places[name](t)) })
	}
}

var (
	everywhere = []string{"disk", "mem", "file", "MinIO"}
	buckets    = everywhere[1:]
)
