package bucket_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/internal/testkit/runs"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// A mishap is what a proxy does with a request. minio passes that on.
type mishap func(w http.ResponseWriter, r *http.Request, minio http.Handler)

// proxied returns the URLs of a new folder, through a proxy and directly.
func proxied(t *testing.T, handle mishap) (through, direct string) {
	address := startedMinIO(t).address
	minio := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	minio.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, minio) }))
	t.Cleanup(proxy.Close)
	folder := newFolder()
	return s3URL(proxy.Listener.Addr().String(), folder), s3URL(address, folder)
}

func pass(w http.ResponseWriter, r *http.Request, minio http.Handler) { minio.ServeHTTP(w, r) }

func drop(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func delay(w http.ResponseWriter, r *http.Request, minio http.Handler) {
	time.Sleep(200 * time.Millisecond)
	minio.ServeHTTP(w, r)
}

func loseAnswer(_ http.ResponseWriter, r *http.Request, minio http.Handler) {
	minio.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func cutRequest(w http.ResponseWriter, r *http.Request, minio http.Handler) {
	r.Body = io.NopCloser(io.LimitReader(r.Body, r.ContentLength/2))
	loseAnswer(w, r, minio)
}

func cutAnswer(w http.ResponseWriter, r *http.Request, minio http.Handler) {
	answer := httptest.NewRecorder()
	minio.ServeHTTP(answer, r)
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func refuse(status int, code, message string) mishap {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	}
}

// kindOf tells the requests of S3 apart.
func kindOf(r *http.Request) string {
	query := r.URL.Query()
	switch {
	case query.Has("list-type"):
		return "list"
	case query.Has("partNumber"):
		return "part"
	case query.Has("uploadId") && r.Method == http.MethodPost:
		return "complete"
	case r.Header.Get("X-Amz-Copy-Source") != "":
		return "copy"
	case r.Method == http.MethodPut && strings.Contains(r.URL.Path, "step-"):
		return "checkpoint"
	}
	return r.Method
}

// A plan has the mishaps that are yet to befall each kind of request.
type plan struct {
	mu  sync.Mutex
	due map[string][]mishap
}

func (p *plan) handle(w http.ResponseWriter, r *http.Request, minio http.Handler) {
	next, kind := pass, kindOf(r)
	p.mu.Lock()
	if due := p.due[kind]; len(due) > 0 {
		next, p.due[kind] = due[0], due[1:]
	}
	p.mu.Unlock()
	next(w, r, minio)
}

func (p *plan) requireDone(t *testing.T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for kind, due := range p.due {
		require.Empty(t, due, kind)
	}
}

// together runs subtests side by side however few the cores are, since the SDK sleeps for seconds between its tries.
func together[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	t.Parallel()
	var group sync.WaitGroup
	for name, c := range cases {
		group.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	group.Wait()
}

func TestARunGoesThroughAProxyThatDropsDelaysAndCuts(t *testing.T) {
	slowDown := refuse(http.StatusServiceUnavailable, "SlowDown", "Reduce your request rate.")
	together(t, map[string]map[string][]mishap{
		"reads":       {"GET": {cutAnswer, cutAnswer, delay, drop}, "HEAD": {delay, loseAnswer}},
		"listings":    {"list": {cutAnswer, delay, pass, slowDown}},
		"checkpoints": {"checkpoint": {loseAnswer, pass, delay}, "DELETE": {pass, pass, loseAnswer}},
		"uploads":     {"checkpoint": {cutRequest, pass, drop}},
		"metrics":     {"copy": {loseAnswer, pass, cutAnswer}, "PUT": {loseAnswer}},
		// The SDK gives up after three tries.
		"an outage": {"checkpoint": {drop, slowDown, drop}},
	}, func(t *testing.T, due map[string][]mishap) {
		p := &plan{due: due}
		through, direct := proxied(t, p.handle)
		runs.Fit(t, runs.New(through, 1), 2)
		runs.Fit(t, runs.New(through, 1), 6)
		p.requireDone(t)
		runs.RequireUnbroken(t, direct, 6)
		assert.Equal(t, []int{6, 4}, runs.Saved(t, direct))
	})
}

func TestALargeCheckpointGoesInPartsAndComesInRanges(t *testing.T) {
	t.Parallel()
	p := &plan{due: map[string][]mishap{"part": {pass, cutRequest}, "complete": {loseAnswer}, "GET": {}}}
	var served atomic.Int64
	through, direct := proxied(t, func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		p.handle(counting{w, &served}, r, minio)
	})
	run := runs.New(through, 1)
	run.State = tensor.Arange(2_200_000)
	runs.Fit(t, run, 1)
	p.requireDone(t)
	var want bytes.Buffer
	require.NoError(t, serialize.SaveTo(&want, run))
	require.True(t, bytes.Equal(want.Bytes(), runs.Read(t, store.Folder{Dir: direct}.Checkpoint(1))))

	served.Store(0)
	model := runs.New("", 2).Model
	require.NoError(t, serialize.Load(run.Checkpoint(1), model, serialize.Subtree("model")))
	testkit.Same(t, run.Model, model)
	assert.Less(t, served.Load(), int64(10_000), "bytes read of %d", want.Len())
}

type counting struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counting) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return c.ResponseWriter.Write(data)
}

func TestKeysThatOnlyReadAreRefusedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	through, direct := proxied(t, func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			minio.ServeHTTP(w, r)
			return
		}
		refuse(http.StatusForbidden, "AccessDenied", "The key "+accessKey+" may not write.")(w, r, minio)
	})
	runs.Fit(t, runs.New(direct, 1), 2)
	assert.Equal(t, 2, runs.Fit(t, runs.New(through, 1), 2).Steps())
	run := runs.New(through, 1)
	err := run.Fit(t.Context(), 4)
	require.ErrorIs(t, err, fs.ErrPermission)
	assert.Contains(t, err.Error(), "The key [hidden] may not write")
	assert.Zero(t, run.Steps())
}

func TestAStoreWithoutCreateOnlyWritesGetsAWarning(t *testing.T) {
	together(t, map[string]mishap{
		"refuses them": refuse(http.StatusNotImplemented, "NotImplemented", "A header is not implemented."),
		"ignores them": func(http.ResponseWriter, *http.Request, http.Handler) {},
	}, func(t *testing.T, answer mishap) {
		through, direct := proxied(t, func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
			if r.Header.Get("If-None-Match") != "" {
				answer(w, r, minio)
				return
			}
			minio.ServeHTTP(w, r)
		})
		assert.Contains(t, runs.Said(runs.Fit(t, runs.New(through, 1), 2)), "has no create-only writes")
		runs.RequireUnbroken(t, direct, 2)
	})
}

func TestAStoreThatIsDownIsGivenUpOn(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { drop(w, r, nil) }))
	defer proxy.Close()
	url := s3URL("id:hunter2@"+proxy.Listener.Addr().String(), "run") + "&retry_for=1ms"
	err := runs.New(url, 1).Fit(t.Context(), 1)
	require.ErrorContains(t, err, "fit: s3://runs/run: the store is unavailable")
	require.ErrorContains(t, err, "gave up after 1ms")
	assert.NotContains(t, err.Error(), "hunter2")
}
