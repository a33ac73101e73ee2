//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ebitengine/purego"
)

func cString(text string) *byte { return &append([]byte(text), 0)[0] }

// compileModules returns the Go source that says which module has each kernel.
func compileModules() []byte {
	sources, err := filepath.Glob(filepath.Join("kernels", "*.cu"))
	must(err)
	must(os.RemoveAll("ptx"))
	must(os.Mkdir("ptx", 0o777))
	table := bytes.NewBufferString(generated + "\npackage cuda\n\nvar moduleOf = map[string]string{\n")
	entry := regexp.MustCompile(`\.entry (\w+)`)
	for _, source := range sources {
		module := strings.TrimSuffix(filepath.Base(source), ".cu")
		ptx := compile(module)
		must(os.WriteFile(filepath.Join("ptx", module+".ptx"), ptx, 0o666))
		for _, match := range entry.FindAllSubmatch(ptx, -1) {
			fmt.Fprintf(table, "%q: %q,\n", match[1], module)
		}
	}
	table.WriteString("}\n")
	formatted, err := format.Source(table.Bytes())
	must(err)
	return formatted
}

// optionsFor lets only the modules for tensor cores contract a product and a sum. The others then have a rounding mode
// on each, which keeps the driver's compiler from doing so.
func optionsFor(module string) (options []*byte) {
	own := "--gpu-architecture=compute_70 --fmad=false"
	if strings.HasPrefix(module, "tensor_") {
		own = "--gpu-architecture=compute_80"
	}
	const unusedFunction = "177"
	const common = " --std=c++17 --include-path=kernels --device-as-default-execution-space --diag-suppress="
	for option := range strings.FieldsSeq(own + common + unusedFunction) {
		options = append(options, cString(option))
	}
	return options
}

func compile(module string) []byte {
	nvrtc, err := purego.Dlopen(cmp.Or(os.Getenv("FERRY_NVRTC"), "libnvrtc.so.12"), purego.RTLD_NOW)
	if err != nil {
		log.Fatalf("%v; docs/gpu.md says how to get NVRTC", err)
	}
	var (
		version func(major, minor *int32) int32
		create  func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32
		build   func(program uintptr, count int32, options []*byte) int32
	)
	purego.RegisterLibFunc(&version, nvrtc, "nvrtcVersion")
	purego.RegisterLibFunc(&create, nvrtc, "nvrtcCreateProgram")
	purego.RegisterLibFunc(&build, nvrtc, "nvrtcCompileProgram")

	var major, minor int32
	version(&major, &minor)
	if major != 12 || minor != 0 {
		log.Fatalf("NVRTC is %d.%d, and must be 12.0", major, minor)
	}
	var program uintptr
	status := create(&program, `#include "`+module+`.cu"`, "ferry.cu", 0, 0, 0)
	if status != 0 {
		log.Fatalf("nvrtcCreateProgram: status %d", status)
	}
	fetch := func(what string) []byte {
		var (
			size func(program uintptr, size *uint64) int32
			get  func(program uintptr, text []byte) int32
			n    uint64
		)
		purego.RegisterLibFunc(&size, nvrtc, "nvrtcGet"+what+"Size")
		purego.RegisterLibFunc(&get, nvrtc, "nvrtcGet"+what)
		size(program, &n)
		text := make([]byte, n+1)
		get(program, text)
		return bytes.TrimRight(text, "\x00")
	}
	options := optionsFor(module)
	status = build(program, int32(len(options)), options)
	messages := fetch("ProgramLog")
	if status != 0 || len(messages) > 0 {
		log.Fatalf("%s", messages)
	}
	return fmt.Appendf(nil, "%s\n%s", generated, callNumber.ReplaceAll(fetch("PTX"), nil))
}

// NVRTC numbers the calls of all that a process has compiled, so these comments would tie each module to the others.
var callNumber = regexp.MustCompile(` // callseq .*`)
