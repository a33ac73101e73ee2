// Command gen writes the assembly of package kernel. Each routine is
// described once, and emitted for AVX2, AVX-512 and NEON in float32 and float64.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

// asm is the file being built.
var asm = build.NewContext()

func main() {
	flags := flag.NewFlagSet("gen", flag.ExitOnError)
	dir := flags.String("dir", ".", "folder of package kernel")
	_ = flags.Parse(os.Args[1:]) // exits on error
	if err := write(*dir, emit()); err != nil {
		log.Fatal(err)
	}
}

// emit builds every routine and returns the Go source that installs them in a Set.
func emit() []byte {
	var wiring bytes.Buffer
	for _, t := range []target{{32, 4}, {32, 8}, {64, 4}, {64, 8}} {
		fmt.Fprintf(&wiring, "\nfunc use%s(s *Set[%s]) {\n", t.suffix(), goType(t))
		fmt.Fprintf(&wiring, "s.Lanes = %d\n", t.lanes())
		fmt.Fprintf(&wiring, "s.Tiles = []Tile[%s]{%s}\n", goType(t), strings.Join(t.tiles(), ", "))
		for _, r := range routines {
			if t.elem == 4 || !r.only32 {
				fmt.Fprintf(&wiring, "s.%s = %s\n", r.field, t.elementwise(r))
			}
		}
		for _, r := range reductions {
			fmt.Fprintf(&wiring, "s.%s = %s\n", r.field, t.reduce(r))
		}
		fmt.Fprintf(&wiring, "s.Peak = %s\n}\n", t.peak())
		if t.elem == 4 {
			t.philox()
			t.halves()
		}
		t.transpose()
	}

	asm.Function("Pause")
	asm.Doc("Pause tells the processor that the caller is spinning.")
	asm.SignatureExpr("func()")
	asm.PAUSE()
	asm.RET()
	return wiring.Bytes()
}

func write(dir string, wiring []byte) error {
	file, err := asm.Result()
	if err != nil {
		return err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	if err := checkAVX2(file); err != nil {
		return err
	}
	config := printer.Config{Name: "internal/device/cpu/gen", Pkg: "kernel"}
	assembly, err := printer.NewGoAsm(config).Print(file)
	if err != nil {
		return err
	}
	stubs, err := printer.NewStubs(config).Print(file)
	if err != nil {
		return err
	}
	armAssembly, armSource := emitNEON()
	return errors.Join(save(filepath.Join(dir, "vector_amd64"), assembly, append(stubs, wiring...)), save(filepath.Join(dir, "vector_arm64"), armAssembly, armSource))
}

func save(stem string, assembly, source []byte) error {
	source, err := format.Source(source)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(stem+".s", assembly, 0o644), os.WriteFile(stem+".go", source, 0o644))
}

var wideRegister = regexp.MustCompile(`^([XY](1[6-9]|[23]\d)|[ZK]\d+)$`)

// checkAVX2 fails if an AVX2 routine was given a register that only AVX-512 has.
// The allocator hands those out without complaint once the first sixteen are taken.
func checkAVX2(file *ir.File) error {
	for _, fn := range file.Functions() {
		if !strings.Contains(fn.Name, "AVX2") {
			continue
		}
		for _, instruction := range fn.Instructions() {
			for _, o := range instruction.Operands {
				if wideRegister.MatchString(o.Asm()) {
					return fmt.Errorf("%s: %s uses %s, which needs AVX-512", fn.Name, instruction.Opcode, o.Asm())
				}
			}
		}
	}
	return nil
}
