// Package nn has layers and losses, with PyTorch's parameter names, layouts and
// default initialisation.
//
// A layer is a plain struct with a Forward method, and so is a model of your own:
// ferry finds its tensors by reflection. Layers that need random numbers take a
// *tensor.RNG, and start in float32 on its device. Images are [batch, channels,
// height, width], and sequences are [batch, time, features].
//
// The Init functions, such as [InitKaimingNormal], replace a layer's first weights.
// [Summary] describes any model as a tree of layers, shapes and counts. [AddLoRA] gives any model low-rank adapters.
//
// Dropout and batch normalisation have a [Mode], which [Train] and [Eval] switch. In
// evaluation mode no layer writes anything, so many goroutines may share a model.
package nn
