package parallel

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachIndexRunsOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for n := range 200 {
				counts := make([]int, n)
				Range(n, 3, func(from, to int) {
					For(to-from, func(i int) { counts[from+i]++ })
				})
				assert.Equal(t, slices.Repeat([]int{1}, n), counts)
				if n%50 == 0 {
					time.Sleep(5 * patience) // the workers go to sleep
				}
			}
		})
	}
	callers.Wait()
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	assert.PanicsWithValue(t, "task 7", func() {
		For(8, func(task int) {
			if task == 7 {
				panic("task 7")
			}
		})
	})
	assert.False(t, busy.Load())
}
