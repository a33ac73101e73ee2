package metrics

// The lines are the truth, and the events are a copy of them for TensorBoard. Each start writes all of them to a new
// file, whose header tells a TensorBoard that is watching to forget what it has read. The earlier files are emptied and
// not removed: TensorBoard's Python loader never moves on from a file that has gone.

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/store"
)

const eventsName = "events.out.tfevents.%d.%09d.ferry"

func (l *Log) appendEvents(events []byte) error {
	if l.events == "" || l.sizeOf(l.events) == 0 {
		return l.rewriteEvents()
	}
	_, err := l.folder.Store.Append(l.events, events)
	if err != nil {
		l.events = "" // nothing can be read after a torn event
	}
	return err
}

func (l *Log) rewriteEvents() error {
	text, err := l.text()
	if err != nil {
		return err
	}
	events := eventsHeader(Now())
	_ = Scan(bytes.NewReader(slices.Concat(text, newline, l.backlog)), func(r Record) {
		events = appendScalars(events, r)
		l.Placement = r.Placement
	})

	earlier, next := eventFiles(l.folder)
	if _, err := l.folder.Store.Append(next, events); err != nil {
		_ = l.folder.Store.Remove(next)
		return err
	}
	l.events = next
	for _, path := range earlier {
		err = errors.Join(err, l.folder.Store.Empty(path))
	}
	return err
}

// eventFiles lists those of ferry's that are not empty, and names a new one. TensorBoard reads files in the order of
// their names, so that comes last even if another machine's clock was ahead.
func eventFiles(folder store.Folder) (earlier []string, next string) {
	stamp := time.Now()
	entries, _ := folder.Store.List(folder.Dir) // writing will report what is wrong with it
	for _, entry := range entries {
		var seconds, nanoseconds int64
		if _, err := fmt.Sscanf(entry.Name(), eventsName, &seconds, &nanoseconds); err != nil {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Size() > 0 {
			earlier = append(earlier, folder.Path(entry.Name()))
		}
		if theirs := time.Unix(seconds, nanoseconds); !stamp.After(theirs) {
			stamp = theirs.Add(time.Nanosecond)
		}
	}
	return earlier, folder.Path(fmt.Sprintf(eventsName, stamp.Unix(), stamp.Nanosecond()))
}
