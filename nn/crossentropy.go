package nn

import (
	"errors"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/op"
	"github.com/ferry/ferry/tensor"
)

// ClassWeights scales each term of CrossEntropy by the weight of its class. The mean is
// then a weighted one.
func ClassWeights(w *tensor.Tensor) Option {
	return Option{"ClassWeights", func(s *settings) { s.classWeights = w }}
}

// LabelSmoothing spreads this share of each label evenly over all the classes.
func LabelSmoothing(share float64) Option {
	return Option{"LabelSmoothing", func(s *settings) { s.smoothing = share }}
}

const defaultIgnored = -100

// IgnoreLabel is the label whose terms CrossEntropy leaves out. The default is -100.
func IgnoreLabel(label int) Option {
	return Option{"IgnoreLabel", func(s *settings) { s.ignore = label }}
}

// CrossEntropy is the mean of -log softmax(logits) at the labels, for logits
// [batch, classes, ...] and integer labels [batch, ...]. It takes the options
// ClassWeights, LabelSmoothing, IgnoreLabel and Reduce.
//
// Labels that are floats in the shape of the logits give each class a probability. None of those can be ignored, and
// their mean divides by their number, with ClassWeights too.
func CrossEntropy(logits, labels *tensor.Tensor, opts ...Option) *tensor.Tensor {
	const op = "CrossEntropy"
	defer fault.Claim(op)
	s := configure(op, settings{ignore: defaultIgnored}, opts, "ClassWeights LabelSmoothing IgnoreLabel Reduce")
	probability(op, "LabelSmoothing", s.smoothing)
	checkAlike(op, logits, labels)
	if labels.DType().IsFloat() && slices.Equal(labels.Shape(), logits.Shape()) {
		return softCrossEntropy(op, s, logits, labels)
	}
	checkLabels(op, logits, labels)
	checkClassWeights(op, logits, s.classWeights)

	// What is computed from the labels alone goes back to the pool with the rest.
	call := memory.Begin(op, (*memory.Tensor)(logits))
	if call.Scope() != nil && memory.Begin(op, (*memory.Tensor)(labels)).Scope() == nil {
		labels = (*tensor.Tensor)(call.Scope().View((*memory.Tensor)(labels), nil))
	}
	labels = cast(labels, tensor.Int64)
	mean := labelMean{call, logits, labels}
	plain := s.classWeights == nil && s.smoothing == 0 && s.reduction == Mean
	if plain && mean.call.Share() == nil && allCount(labels, s.ignore) {
		terms := logLikelihood(op, logits, labels, 0)
		return mean.overCount(terms.Sum(), -1, float64(terms.Len()))
	}
	counted := labels.NotEqual(labels.NewFull(float64(s.ignore)))
	classes := tensor.Where(counted, labels, labels.NewFull(0))
	var terms, weights *tensor.Tensor
	if s.classWeights == nil {
		terms = logLikelihood(op, logits, classes, s.smoothing)
		weights = cast(counted, terms.DType())
	} else {
		terms, weights = weightedLikelihood(op, s, logits, classes)
		weights = weights.Mul(cast(counted, terms.DType()))
	}
	terms = tensor.Where(counted, terms.Neg(), terms.NewFull(0))
	if s.reduction == Mean {
		return mean.overWeights(terms.Sum(), weights.Sum())
	}
	return s.reduce(op, terms, logits)
}

// allCount reports that no label is ignored, if that can be seen without waiting for a device.
func allCount(labels *tensor.Tensor, ignored int) bool {
	return !memory.Device(labels.Device()).Asynchronous() &&
		!slices.Contains(tensor.Values[int64](labels), int64(ignored))
}

func checkLabels(op string, logits, labels *tensor.Tensor) {
	if labels.DType() != tensor.Int64 && labels.DType() != tensor.Uint8 {
		badArgument(op, "labels must be integers, or probabilities in the shape of the logits %v, and these are %s%v",
			logits.Shape(), labels.DType(), labels.Shape())
	}
	if logits.Rank() < 2 || !slices.Equal(slices.Delete(logits.Shape(), 1, 2), labels.Shape()) {
		fault.Fail(op, fault.ErrShape, "the logits are %v and the labels are %v, "+
			"and they must be [batch, classes, ...] and [batch, ...]", logits.Shape(), labels.Shape())
	}
}

func checkClassWeights(op string, logits, weights *tensor.Tensor) {
	if weights == nil {
		return
	}
	together(op, widened(logits), widened(weights))
	if weights.Rank() != 1 || weights.Len() != logits.Size(1) {
		fault.Fail(op, fault.ErrShape, "the class weights are %v for %d classes", weights.Shape(), logits.Size(1))
	}
}

// logLikelihood is minus the cross-entropy at each label.
func logLikelihood(name string, logits, labels *tensor.Tensor, smoothing float64) (terms *tensor.Tensor) {
	blameLabels(name, labels, logits.Size(1), func() {
		terms = (*tensor.Tensor)(op.LogLikelihood((*op.Tensor)(logits), (*op.Tensor)(labels), smoothing))
	})
	return terms
}

// weightedLikelihood is logLikelihood with ClassWeights. It also returns the weight of each label.
func weightedLikelihood(op string, s settings, logits, labels *tensor.Tensor) (terms, weights *tensor.Tensor) {
	blameLabels(op, labels, logits.Size(1), func() {
		weights = widened(s.classWeights).IndexSelect(0, labels.Reshape(labels.Len())).Reshape(labels.Shape()...)
	})
	if s.smoothing == 0 {
		return logLikelihood(op, logits, labels, 0).Mul(weights), weights
	}
	logProbs := widened(logits).LogSoftmax(1).Mul(byChannel(widened(s.classWeights), logits))
	terms = logProbs.Gather(1, labels.Unsqueeze(1)).Squeeze(1)
	return terms.MulScalar(1 - s.smoothing).Add(logProbs.Mean(1).MulScalar(s.smoothing)), weights
}

// blameLabels calls pick, and says which labels there are if one is out of range.
func blameLabels(op string, labels *tensor.Tensor, classes int, pick func()) {
	err := tensor.Try(pick)
	if errors.Is(err, tensor.ErrIndex) {
		fault.Fail(op, fault.ErrIndex, "the labels run from %g to %g, and there are %d classes",
			labels.Min().Item(), labels.Max().Item(), classes)
	}
	fault.Must(op, errors.Unwrap(err))
}
