//go:build !linux || !(amd64 || arm64)

package mpi

// saveHandlers has nothing to do on Windows, which has no such handlers, or where no library loads.
func saveHandlers() (restore func()) { return func() {} }
