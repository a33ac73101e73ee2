package train

import (
	"github.com/ferry/ferry/internal/cluster"
	"github.com/ferry/ferry/tensor"
)

// logged has the values of Log, by name. While it is nil, Log does nothing.
type logged map[string]*tensor.Tensor

// Log adds one value to the metrics of the step in hand, if that is one that gets a line. Call it from Loss, Update or
// a hook. The line has the mean over the step's batches and ranks. Calls during a validation are ignored.
func (t *Trainer) Log(name string, value *tensor.Tensor) {
	if t.at.logged != nil {
		t.at.logged[name] = value.Detach().Reshape().As(tensor.SameDevice, tensor.Float64).Keep()
	}
}

func (f *fitting) beginLogged() {
	f.at.logged = nil
	if (f.dir() != "" || f.ranks() != nil) && f.logs(f.at.step+1) {
		f.at.logged = logged{}
	}
}

// loggedBy returns what call logs, apart from the step's other values.
func (t *Trainer) loggedBy(call func()) (values logged) {
	others := t.at.logged
	if others != nil {
		values = logged{}
	}
	t.at.logged = values
	defer func() { t.at.logged = others }()
	call()
	return values
}

// A loggedMean has the values of several batches.
type loggedMean map[string][]weighted

type weighted struct {
	value  *tensor.Tensor
	weight float64
}

// add passes over a share without samples.
func (m *loggedMean) add(values logged, weight float64) {
	if weight == 0 {
		return
	}
	for name, value := range values {
		if *m == nil {
			*m = loggedMean{}
		}
		(*m)[name] = append((*m)[name], weighted{value, weight})
	}
}

// addTo takes each mean over the batches that have logged the name.
func (m loggedMean) addTo(values logged) {
	for name, terms := range m {
		if len(terms) == 1 {
			values[name] = terms[0].value
			continue
		}
		var sum *tensor.Tensor
		total := 0.0
		for _, term := range terms {
			sum = add(sum, term.value.MulScalar(term.weight))
			total += term.weight
		}
		values[name] = sum.DivScalar(total)
	}
}

// averageLogged weighs each rank's values by its samples.
func (f *fitting) averageLogged() {
	if f.ranks() == nil || f.at.logged == nil {
		return
	}
	own := cluster.Tally{}
	for name, value := range f.at.logged {
		own.Add(name, value.Item(), f.ownPortion)
	}
	for name, mean := range f.ranks().Means("Log", own) {
		f.at.logged[name] = tensor.Of([]float64{mean})
	}
}
