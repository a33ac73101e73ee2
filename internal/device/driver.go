package device

import (
	"maps"
	"slices"
)

// A Driver finds and opens the devices of one kind.
type Driver struct {
	// Name is what the names of its devices begin with.
	Name string
	// Count is how many devices the machine shows.
	Count func() (int, error)
	// Open prepares one, whose kernels take their temporaries from lend. After an error it may be tried again.
	Open func(index int, lend Lender) (Backend, error)
	// Asynchronous is set if reading a value makes the program wait for queued work.
	Asynchronous bool
	// Exact is the kind of the same devices in exact mode, if their back end is Approximate.
	Exact Kind
	// Ordinary is the reverse. Register sets it.
	Ordinary Kind
}

// A Kind is the number of a driver. A checkpoint has it if a program's config holds a device, so it never changes.
type Kind uint8

// The kinds that have no back end of their own to declare them. Zero is none, and 2 and 4 are package cuda's.
const (
	// HostKind has one device, whose back end is a Host.
	HostKind Kind = 1
	// TestKind is for back ends that no driver finds.
	TestKind Kind = 3
)

var drivers = map[Kind]Driver{TestKind: {Name: "test"}}

// Register is for the init function of a back end.
func Register(kind Kind, driver Driver) {
	if taken, found := drivers[kind]; found {
		panic("device: " + driver.Name + " has the kind of " + taken.Name)
	}
	drivers[kind] = driver
	if driver.Exact != 0 {
		Register(driver.Exact, Driver{Name: driver.Name, Asynchronous: driver.Asynchronous, Ordinary: kind})
	}
}

// Driver is the zero value if none is registered.
func (k Kind) Driver() Driver { return drivers[k] }

// Kinds lists those that are registered, in order.
func Kinds() []Kind { return slices.Sorted(maps.Keys(drivers)) }
