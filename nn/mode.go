package nn

import "github.com/ferry/ferry/internal/state/walk"

// A Mode is embedded by a layer that behaves differently in training and in
// evaluation. It is saved with the layer, and its zero value is training.
type Mode struct {
	eval bool `ferry:"mode"`
}

// Training reports whether the layer is in training mode.
func (m Mode) Training() bool { return !m.eval }

// Train puts every layer that root reaches in training mode.
func Train(root any) { setMode("Train", root, false) }

// Eval puts every layer that root reaches in evaluation mode. Gradients are still
// recorded; a tensor.NoGrad scope stops that.
func Eval(root any) { setMode("Eval", root, true) }

func setMode(op string, root any, eval bool) {
	found := walk.Must(op, root)
	changed := false
	for _, slot := range found.Structs {
		if mode, ok := slot.Value.Addr().Interface().(*Mode); ok && mode.eval != eval {
			if slot.Copy {
				badArgument(op, "the root was passed by value, so its mode cannot be set; pass a pointer to it")
			}
			mode.eval = eval
			changed = true
		}
	}
	if changed {
		found.WriteBack()
	}
}

// Freeze stops gradients from reaching the parameters that root reaches. An optimizer
// still knows them, and updates them again after Unfreeze.
//
// Freeze changes no value. But a frozen parameter that is then cast to a half, or loaded as one, gets no master, and so
// takes two bytes an element in memory and in a checkpoint.
func Freeze(root any) { setFrozen("Freeze", root, true) }

// Unfreeze undoes Freeze. A half that has no master gets one, from its own values, for its first update.
func Unfreeze(root any) { setFrozen("Unfreeze", root, false) }

func setFrozen(op string, root any, frozen bool) {
	for _, p := range walk.Must(op, root).Params() {
		p.SetFrozen(frozen)
	}
}
