package store

import "io"

type stream struct {
	file       File
	sent, next int64
}

// Stream writes from an offset on. It has the disk start on each few megabytes at once, and not only at Sync.
func (f File) Stream(offset int64) io.Writer { return &stream{file: f, next: offset} }

func (s *stream) Write(data []byte) (int, error) {
	const stretch = 8 << 20
	n, err := s.file.WriteAt(data, s.next)
	if s.next += int64(n); s.next-s.sent >= stretch {
		whole := (s.next - s.sent) / stretch * stretch
		startWriting(s.file.os, s.sent, whole)
		s.sent += whole
	}
	return n, err
}
