// Package parallel spreads the tasks of one operation over the cores.
//
// Operations last from microseconds to milliseconds, and waking a sleeping thread
// takes tens of microseconds, so idle workers spin briefly before they sleep. One
// operation at a time has the workers; any other runs on its caller alone.
package parallel

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/device/cpu/kernel"
)

const patience = 200 * time.Microsecond

// A job gives each thread a lane of neighbouring tasks, so that consecutive
// operations find their data in the same core's cache. Threads that finish early
// take from the other lanes.
type job struct {
	run     func(task int)
	lanes   []lane
	pending atomic.Int64
	failure atomic.Pointer[any]
	done    chan struct{}
}

type lane struct {
	next atomic.Int64
	end  int64
	_    [48]byte // a cache line to itself
}

type worker struct {
	mail   atomic.Pointer[job]
	asleep atomic.Bool
	wake   chan struct{}
}

var (
	busy    atomic.Bool
	workers []*worker // guarded by busy
)

// Threads is how many tasks can run at once.
func Threads() int { return runtime.GOMAXPROCS(0) }

// For calls run for each task in [0, tasks), and returns when all are done.
func For(tasks int, run func(task int)) {
	threads := 1
	if tasks > 1 {
		threads = min(tasks, Threads())
	}
	if threads == 1 || !busy.CompareAndSwap(false, true) {
		for task := range tasks {
			run(task)
		}
		return
	}
	j := &job{run: run, lanes: make([]lane, threads), done: make(chan struct{})}
	j.pending.Store(int64(tasks))
	for i := range j.lanes {
		j.lanes[i].next.Store(int64(i * tasks / threads))
		j.lanes[i].end = int64((i + 1) * tasks / threads)
	}
	for len(workers) < threads-1 {
		w := &worker{wake: make(chan struct{}, 1)}
		workers = append(workers, w)
		go w.serve(len(workers))
	}
	for _, w := range workers[:threads-1] {
		w.mail.Store(j)
		if w.asleep.CompareAndSwap(true, false) {
			w.wake <- struct{}{}
		}
	}
	j.work(0)
	if !spin(func() bool { return j.pending.Load() == 0 }) {
		<-j.done
	}
	for _, w := range workers[:threads-1] {
		w.mail.Store(nil)
	}
	busy.Store(false)
	if failure := j.failure.Load(); failure != nil {
		panic(*failure)
	}
}

// Range splits [0, n) into pieces of at least grain. Where it cuts depends on the
// number of threads, so a result must not depend on it.
func Range(n, grain int, run func(from, to int)) {
	tasks := n / max(grain, 1)
	if tasks < 2 {
		if n > 0 {
			run(0, n)
		}
		return
	}
	threads := Threads()
	if tasks = min(tasks, 4*threads); tasks > threads {
		tasks -= tasks % threads
	}
	For(tasks, func(task int) { run(task*n/tasks, (task+1)*n/tasks) })
}

func (j *job) work(home int) {
	for i := range j.lanes {
		l := &j.lanes[(home+i)%len(j.lanes)]
		for task := l.next.Add(1) - 1; task < l.end; task = l.next.Add(1) - 1 {
			j.do(int(task))
		}
	}
}

// do hands a panic to the caller of For, who may recover from it.
func (j *job) do(task int) {
	defer func() {
		if r := recover(); r != nil {
			failure := r
			j.failure.CompareAndSwap(nil, &failure)
		}
		if j.pending.Add(-1) == 0 {
			close(j.done)
		}
	}()
	j.run(task)
}

func (w *worker) serve(home int) {
	hasMail := func() bool { return w.mail.Load() != nil }
	for {
		if !spin(hasMail) {
			w.asleep.Store(true)
			if !hasMail() || !w.asleep.CompareAndSwap(true, false) {
				<-w.wake
			}
		}
		if j := w.mail.Swap(nil); j != nil {
			j.work(home)
		}
	}
}

// spin reports whether ready became true before patience ran out.
func spin(ready func() bool) bool {
	var start time.Time
	for i := 1; !ready(); i++ {
		kernel.Pause()
		switch {
		case i == 64:
			start = time.Now()
		case i%64 == 0 && time.Since(start) > patience:
			return false
		case i%64 == 0:
			yield()
		}
	}
	return true
}
