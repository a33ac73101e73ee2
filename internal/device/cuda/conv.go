package cuda

import "github.com/ferry/ferry/internal/device"

// fewChannels is the most in a group for which patches cost more than the product saves.
const fewChannels = 4

func convArgsOf(op *device.Conv, x, y, bias, patches *device.View, count int) *convArgs {
	return &convArgs{
		x: imageOf(x), w: imageOf(op.W), y: imageOf(y), bias: arrayOf(bias), patches: arrayOf(patches),
		stride: pair(op.Stride), padding: pair(op.Padding), dilation: pair(op.Dilation), groups: int64(op.Groups), count: int64(count),
	}
}

func (j *job) conv(op *device.Conv) {
	dtype, bias := op.Y.DType, j.dense(op.Bias)
	switch {
	case op.Pass == device.Forward && op.W.Shape[0]/op.Groups <= fewChannels:
		launch(j, "convForward", dtype, blocksFor(op.Y.Len()), convArgsOf(op, op.X, op.Y, bias, nil, op.Y.Len()))
	case op.Pass == device.InputGradient && op.W.Shape[1] <= fewChannels:
		launch(j, "convInputGradient", dtype, blocksFor(op.X.Len()), convArgsOf(op, op.X, op.Y, bias, nil, op.X.Len()))
	case op.Y.Len() > 0:
		j.convByProducts(op, bias)
	case op.Pass == device.WeightGradient:
		j.copy(op.W, &device.View{})
	}
}

// convByProducts takes some images at a time. For each group, y [pixels, out] is patches
// [pixels, depth] times the turned weight [out, depth].
func (j *job) convByProducts(op *device.Conv, bias *device.View) {
	dtype, groups, images := op.Y.DType, op.Groups, op.Y.Shape[0]
	out, depth, area := op.W.Shape[0]/groups, op.W.Len()/op.W.Shape[0], op.Y.Shape[2]*op.Y.Shape[3]
	atOnce := min(images, max(1, scratchElements/(area*groups*depth)))
	if op.Pass == device.InputGradient { // these patches are terms of a sum
		dtype = dtype.Compute()
	}
	patches, yLast, wLast := j.temporary(dtype, atOnce*area*groups*depth), op.Y.ChannelsLast(), op.W.ChannelsLast()
	y, w := j.room(yLast), j.room(wLast)
	if op.Pass != device.Forward {
		j.copy(y, yLast)
	}
	if op.Pass != device.WeightGradient {
		j.copy(w, wLast)
	} else if w.DType.IsHalf() {
		w = j.temporary(device.Float32, w.Shape...)
	}
	weight := reshaped(w, groups, out, depth)
	var start *device.View
	if bias != nil {
		start = reshaped(bias, groups, 1, out)
		start.Strides[1] = 0
	}
	for first := 0; first < images; first += atOnce {
		x := part(op.X, first, atOnce)
		pixels := x.Shape[0] * area
		rows := reshaped(part(y, first, atOnce), pixels, groups, out).Permute(1, 0, 2)
		columns := reshaped(patches, pixels, groups, depth).Permute(1, 0, 2)
		if op.Pass == device.InputGradient {
			j.product(columns, rows, weight, nil)
			launch(j, "convInputGradient", dtype, blocksFor(x.Len()), convArgsOf(op, x, op.Y, bias, patches, x.Len()))
			continue
		}
		launch(j, "convPatches", dtype, blocksFor(columns.Len()), convArgsOf(op, x, op.Y, nil, patches, columns.Len()))
		if op.Pass == device.Forward {
			j.product(rows, columns, weight.Turned(), start)
		} else {
			j.product(weight, rows.Turned(), columns, start)
			start = weight
		}
	}
	switch op.Pass {
	case device.Forward:
		j.copy(yLast, y)
	case device.WeightGradient:
		j.copy(wLast, w)
	}
}
