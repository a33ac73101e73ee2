package serialize

import (
	"context"
	"slices"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/pytorch"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/nn"
)

// SaveTorch is Save in the format of torch.save, for torch.load(path, weights_only=True). A module becomes its
// state_dict, and a trainer or another struct a dict with those of its model, optimizer and scheduler.
//
// Random streams, the position in the data and a module's plain values have no place in a state_dict. They go
// in a record of the file that Load reads and PyTorch passes over, and the option Report lists them. An optimizer
// that PyTorch lacks is a Mismatch, and nothing is written. It also takes the options Skip and Flat.
func SaveTorch(path string, root any, opts ...Option) (err error) {
	files, path, err := store.Resolve(context.Background(), path)
	defer func() { err = checkpoint.Blame("save", path, err) }()
	if err != nil {
		return err
	}
	s := configure("SaveTorch", opts)
	if err := s.allow("Skip", "Report", "Flat"); err != nil {
		return err
	}
	snapshot, err := s.take(path, root)
	if err != nil {
		return err
	}
	layout := pytorch.ByContents
	if _, isModule := root.(nn.Module); isModule {
		layout = pytorch.AsModule
	}
	if slices.Contains(s.given, "Flat") {
		layout = pytorch.Flat
	}
	return pytorch.Write(files, path, snapshot, layout, s.report)
}

// Flat has SaveTorch write one state_dict, whatever root is. It is for a model with a field Model that is no
// nn.Module, which would else be taken for a run: its keys are then "model.weight" and so on.
func Flat() Option { return Option{"Flat", func(*settings) {}} }
