// Package cuda is the back end for NVIDIA GPUs. It needs only the driver, which it
// loads at run time, and uses cuBLAS too if that is found.
//
// Each GPU has one queue, so its work is in the order of the calls; queue.go and graph.go say how that reaches the
// driver. The kernels are in kernels/, and are embedded as PTX. The simple ones give the CPU's bits, and are all that
// exact mode uses. The fast path replaces some of them with features, each of which must first pass a trial.
//
// standin/ is an imitation of the driver that runs the same source on the host, for tests.
package cuda

//go:generate go run -C gen . -dir ..
