package ferry_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/testkit"
)

func TestAModuleMayHaveANameFromTheStandardLibrary(t *testing.T) {
	const layer = `package layers
import "github.com/ferry/ferry/tensor"
type Scale struct{ Gain *tensor.Tensor }`
	for _, name := range []string{"text", "image"} {
		dir := outsideModule(t, name, map[string]string{"layers/scale.go": layer, "cmd/main.go": `package main
import ("fmt"; "` + name + `/layers"; "github.com/ferry/ferry"; "github.com/ferry/ferry/tensor")
func main() { fmt.Println(len(ferry.Params(&layers.Scale{tensor.Param(tensor.Ones(2))})), "found") }`})
		assert.Contains(t, testkit.Go(t, dir, nil, "run", "-mod=mod", "./cmd"), "1 found", name)
	}
}
