// Package data has datasets, file readers and a loader that resumes where it stopped.
//
// A [Loader]'s order is a function of its seed and the epoch, so its whole state is two
// numbers, which are saved with any struct that points to it. The dataset is neither
// saved nor moved: the trainer moves one batch at a time.
//
// There are readers for CSV, NumPy, IDX and image files. Their errors wrap [ErrFormat], and what
// they pass over or have to assume is a warning through log/slog. NumPy's files can be written too.
package data
