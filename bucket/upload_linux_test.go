package bucket_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/internal/testkit/runs"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

var megabytes = flag.Int("megabytes", 1000, "size of the state that the benchmarks upload")

// largeRun has a state of random tensors of 10 MB each.
func largeRun(dir string) *train.Trainer {
	run, rng := runs.New(dir, 1), tensor.NewRNG(1)
	var state []*tensor.Tensor
	for range *megabytes / 10 {
		state = append(state, rng.Uniform(2_500_000))
	}
	run.State = state
	return run
}

// BenchmarkUpload takes turns at Save and at uploading the same bytes with gocloud alone, to MinIO.
func BenchmarkUpload(b *testing.B) {
	dir := places["MinIO"](b)
	run := largeRun("")
	var file bytes.Buffer
	require.NoError(b, serialize.SaveTo(&file, run))
	u, _ := store.ParseURL(dir)
	bucket, err := blob.OpenBucket(b.Context(), "s3://runs?"+u.Query)
	require.NoError(b, err)
	defer bucket.Close()

	var plain, ours, loading time.Duration
	timed := func(total *time.Duration, call func() error) {
		start := time.Now()
		require.NoError(b, call())
		*total += time.Since(start)
	}
	for b.Loop() {
		timed(&plain, func() error {
			options := &blob.WriterOptions{ContentType: "application/octet-stream"}
			return bucket.Upload(b.Context(), u.Key+"/plain", bytes.NewReader(file.Bytes()), options)
		})
		require.NoError(b, bucket.Delete(b.Context(), u.Key+"/plain"))
		timed(&ours, func() error { return serialize.Save(store.Join(dir, "saved"), run) })
		timed(&loading, func() error { return serialize.Load(store.Join(dir, "saved"), run) })
		require.NoError(b, bucket.Delete(b.Context(), u.Key+"/saved"))
	}
	sent := float64(b.N) * float64(file.Len()) / 1e6
	b.ReportMetric(sent/plain.Seconds(), "plain-MB/s")
	b.ReportMetric(sent/ours.Seconds(), "save-MB/s")
	b.ReportMetric(sent/loading.Seconds(), "load-MB/s")
	b.ReportMetric(100*plain.Seconds()/ours.Seconds(), "%-of-plain")
}

// BenchmarkUploadMemory gives the peak of five background saves, beyond the state and its snapshot.
func BenchmarkUploadMemory(b *testing.B) {
	run := largeRun(places["MinIO"](b))
	run.SaveEvery = 1
	run.Keep = 1
	size := float64(*megabytes) * 1e6
	debug.FreeOSMemory()
	const resetPeak = "5"
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
	before := peakBytes(b)
	for b.Loop() {
		runs.Fit(b, run, run.Steps()+5)
	}
	beyond := peakBytes(b) - before - size
	b.ReportMetric(beyond/1e6, "MB-beyond-snapshot")
	b.ReportMetric(100*beyond/size, "%-of-state")
}

func peakBytes(b *testing.B) (kibibytes float64) {
	_, line, _ := strings.Cut(testkit.Read(b, "/proc/self/status"), "VmHWM:")
	_, err := fmt.Sscan(line, &kibibytes)
	require.NoError(b, err)
	return kibibytes * 1024
}
