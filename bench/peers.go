package main

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

//go:embed peers/*.py
var peerScripts embed.FS

// A peer is an engine that ferry is meant to beat. It runs in Python, and peers/child.py says how it is spoken to.
type peer struct {
	engine, python, script string
	flags                  []string
}

// peers are those that the flags ask for, eager PyTorch first.
func (s session) peers() (all []peer) {
	if s.python != "" {
		all = append(all, peer{"pytorch", s.python, "torch_bench.py", nil})
	}
	if s.compile {
		all = append(all, peer{"compile", s.python, "torch_bench.py", []string{"--compile"}})
	}
	if s.graph {
		all = append(all, peer{"graph", s.python, "torch_bench.py", []string{"--graph"}})
	}
	if s.jaxPython != "" {
		all = append(all, peer{"jax", s.jaxPython, "jax_bench.py", nil})
	}
	return all
}

// peerTitles are for the table and the chart.
var peerTitles = map[string]string{
	"pytorch": "PyTorch", "compile": "torch.compile", "graph": "CUDA graph", "jax": "JAX",
}

// unpackPeers puts their scripts in the session's folder.
func (s session) unpackPeers() error { return os.CopyFS(s.dir, peerScripts) }

// peerArgs start a trial's peer. They are nil if the trial is not a peer's.
func (s session) peerArgs(t trial) []string {
	peers := s.peers()
	at := slices.IndexFunc(peers, func(p peer) bool { return p.engine == t.engine })
	if at < 0 {
		return nil
	}
	p := peers[at]
	return append([]string{
		p.python, filepath.Join(s.dir, "peers", p.script),
		"--start", t.start,
		"--threads", strconv.Itoa(runtime.GOMAXPROCS(0)),
		"--seconds", fmt.Sprint(s.period.Seconds() / turns),
	}, p.flags...)
}

// keepFreedMemory stops glibc from handing memory back to the system, which would have to clear it again in every step.
// That makes PyTorch up to a third faster, and larger.
var keepFreedMemory = []string{"MALLOC_MMAP_THRESHOLD_=4000000000", "MALLOC_TRIM_THRESHOLD_=4000000000"}

// environment is this process's, but for the allocator's settings, which are each trial's own.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(keepFreedMemory, func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
}
