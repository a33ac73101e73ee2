package bucket_test

import (
	"context"
	"fmt"

	_ "gocloud.dev/blob/memblob" // s3blob for s3://, gcsblob for gs://, azureblob for azblob://

	_ "github.com/ferry/ferry/bucket"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func Example() {
	// Each machine runs the same program, and goes on from where the last one was stopped.
	for _, stoppedAt := range []int{20, 30} {
		x := tensor.Param(tensor.Ones(3))
		run := &train.Trainer{
			Model:     x,
			Optimizer: optim.NewAdam(x, 0.1),
			Loss:      func(data.Batch) *tensor.Tensor { return x.Square().Sum() },
			Dir:       "mem://runs/first",
			SaveEvery: 10,
			AfterSave: func(step int, path string) error {
				fmt.Println("durable:", path)
				return nil
			},
		}
		if err := run.Fit(context.Background(), stoppedAt); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// durable: mem://runs/first/step-000000010.safetensors
	// durable: mem://runs/first/step-000000020.safetensors
	// durable: mem://runs/first/step-000000030.safetensors
}
