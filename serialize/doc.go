// Package serialize saves and loads the state of any Go value: a model, an optimizer,
// a whole trainer, or a struct of your own that points to them.
//
// A checkpoint is one safetensors file that Python's safetensors opens. It holds no
// device, time or code, so equal states give equal bytes, and it loads anywhere.
//
// [Load] fills an object that the program has built, and is strict: what is missing,
// unexpected or misshapen, and config that differs, come back together in one
// [Mismatch], and nothing has changed. Options relax that explicitly. [Open] builds the
// model too, from the config that was saved with it.
//
// [SavePEFT] and [LoadPEFT] exchange low-rank adapters with Hugging Face's PEFT.
//
// With package bucket, a path may be the URL of an object in S3, Google Cloud Storage or Azure.
//
// docs/checkpoints.md describes the file.
package serialize
