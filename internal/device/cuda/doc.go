// Package cuda is the back end for NVIDIA GPUs. It needs only the driver, which it
// loads at run time, and uses cuBLAS too if that is found.
//
// Each GPU has one stream, so its work is in the order of the calls. The kernels are in
// kernels/, and are embedded as PTX. standin/ is an imitation of the driver that runs
// the same source on the host, for tests.
package cuda

//go:generate go run -C gen . -dir ..
