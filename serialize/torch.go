package serialize

import (
	"github.com/ferry/ferry/internal/checkpoint"
	"github.com/ferry/ferry/internal/pytorch"
	"github.com/ferry/ferry/nn"
)

// SaveTorch is Save in the format of torch.save, for torch.load(path, weights_only=True). A module becomes its
// state_dict, and a trainer or another struct a dict with those of its model, optimizer and scheduler.
//
// Random streams, the position in the data and a module's plain values have no place in a state_dict. They go
// in a record of the file that Load reads and PyTorch passes over, and the option Report lists them. An optimizer
// that PyTorch lacks is a Mismatch, and nothing is written. It also takes the option Skip.
func SaveTorch(path string, root any, opts ...Option) (err error) {
	defer func() { err = checkpoint.Blame("save", path, err) }()
	s := configure("SaveTorch", opts)
	if err := s.allow("Skip", "Report"); err != nil {
		return err
	}
	snapshot, err := s.take(path, root)
	if err != nil {
		return err
	}
	_, isModule := root.(nn.Module)
	return pytorch.Write(path, snapshot, isModule, s.report)
}
