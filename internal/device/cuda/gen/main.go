//go:build linux

// Gen writes kernels/arguments.cuh from the Go declarations, and kernels/functions.cuh, kernels/butterflies.cuh and
// functions.go from the formulas. It then compiles each module of kernels into the folder ptx, and lists their kernels
// in modules.go. It needs NVRTC 12.0, on the loader's path or named by FERRY_NVRTC; a later one would write PTX that
// the 525 drivers refuse.
package main

import (
	"flag"
	"log"
	"os"
	"path/filepath"
)

func main() {
	log.SetFlags(0)
	dir := flag.String("dir", "..", "the folder of package cuda")
	flag.Parse()
	must(os.Chdir(*dir))
	must(os.WriteFile(filepath.Join("kernels", "arguments.cuh"), header(), 0o666))
	must(os.WriteFile(filepath.Join("kernels", "functions.cuh"), functionsHeader(), 0o666))
	must(os.WriteFile("functions.go", functionsTable(), 0o666))
	must(os.WriteFile(filepath.Join("kernels", "butterflies.cuh"), butterfliesHeader(), 0o666))
	must(os.WriteFile("modules.go", compileModules(), 0o666))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
