package metrics

// The lines are the truth, and the events are a copy of them for TensorBoard. Each start writes all of them to a new
// file, whose header tells a TensorBoard that is watching to forget what it has read. The earlier files are emptied and
// not removed: TensorBoard's Python loader never moves on from a file that has gone.

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/store"
)

const eventsName = "events.out.tfevents.%d.%09d.ferry"

func (l *Log) appendEvents(events []byte) error {
	if sizeOf(l.events) == 0 {
		return l.rewriteEvents()
	}
	err := appendTo(l.events, events)
	if err != nil {
		l.events = "" // nothing can be read after a torn event
	}
	return err
}

func appendTo(path string, data []byte) error {
	f, err := store.Create(path, os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func (l *Log) rewriteEvents() error {
	text, err := l.text()
	if err != nil {
		return err
	}
	events := eventsHeader(Now())
	_ = Scan(bytes.NewReader(slices.Concat(text, newline, l.backlog)), func(r Record) {
		events, l.Placement = appendScalars(events, r), r.Placement
	})

	earlier, next := eventFiles(l.dir)
	if err := appendTo(next, events); err != nil {
		_ = store.Remove(next)
		return err
	}
	l.events = next
	for _, path := range earlier {
		if sizeOf(path) > 0 {
			err = errors.Join(err, empty(path))
		}
	}
	return err
}

func empty(path string) error {
	f, err := store.Create(path, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(0), f.Close())
}

// eventFiles lists ferry's, and names a new one. TensorBoard reads files in the order of their names, so that comes
// last even if another machine's clock was ahead.
func eventFiles(dir string) (earlier []string, next string) {
	stamp := time.Now()
	entries, _ := os.ReadDir(dir) // writing will report what is wrong with it
	for _, entry := range entries {
		var seconds, nanoseconds int64
		if _, err := fmt.Sscanf(entry.Name(), eventsName, &seconds, &nanoseconds); err != nil {
			continue
		}
		earlier = append(earlier, filepath.Join(dir, entry.Name()))
		if theirs := time.Unix(seconds, nanoseconds); !stamp.After(theirs) {
			stamp = theirs.Add(time.Nanosecond)
		}
	}
	return earlier, filepath.Join(dir, fmt.Sprintf(eventsName, stamp.Unix(), stamp.Nanosecond()))
}
