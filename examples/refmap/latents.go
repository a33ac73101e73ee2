package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

const latentsUsage = "CSV `file` for the cells' latents (default: latents.csv in -dir)"

// prepareLatents makes the folder for the file of latents, if one is named, and sees that it is none of the others,
// which need not exist yet.
func prepareLatents(path string, others ...string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return program.Misuse("-latents %s is a folder, and must name a file", path)
	}
	if slices.ContainsFunc(others, func(other string) bool { return other != "" && sameFile(path, other) }) {
		return program.Misuse("the latents would replace %s: give -latents another file", path)
	}
	return store.MakeFolder(store.Dir(path))
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	a, errA = filepath.Abs(a)
	b, errB = filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

// writeLatents writes each cell's place in the latent space, with the digits of a float32.
func writeLatents(path string, names, batches []string, latents *tensor.Tensor) error {
	header := []string{"cell", "batch"}
	for i := range latentWidth {
		header = append(header, fmt.Sprint("latent_", i+1))
	}
	rows := [][]string{header}
	values := tensor.Values[float64](latents)
	for i, name := range names {
		row := []string{name, batches[i]}
		for _, value := range values[i*latentWidth:][:latentWidth] {
			row = append(row, strconv.FormatFloat(value, 'g', -1, 32))
		}
		rows = append(rows, row)
	}
	return writeTable(path, rows)
}

func writeTable(path string, rows [][]string) error {
	var file bytes.Buffer
	if err := program.WriteCSV(&file, rows); err != nil {
		return err
	}
	return store.WriteFile(path, file.Bytes())
}
