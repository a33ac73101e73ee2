package cuda

import "github.com/ferry/ferry/internal/device"

// These are the numbers under which this back end and its exact mode register.
const (
	Kind      device.Kind = 2
	exactKind device.Kind = 4
)

func init() {
	device.Register(Kind, device.Driver{
		Name:         "cuda",
		Count:        Count,
		Open:         func(index int, lend device.Lender) (device.Backend, error) { return Open(index, lend) },
		Asynchronous: true,
		Exact:        exactKind,
	})
}

// implementations has an entry from the file of each kernel.
var implementations = device.Table[*job]{}

func implement[K device.Kernel](run func(*job, K)) {
	device.Implement(implementations, func(j *job, spec K) error {
		run(j, spec)
		return j.err
	})
}
