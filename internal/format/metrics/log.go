package metrics

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/ferry/ferry/internal/store"
)

// A Log appends to a folder's lines and events. It holds no file open between calls, and assumes nothing about what
// is in them, since people edit and delete them while a run goes on. After an error it is still of use.
type Log struct {
	folder store.Folder
	// Placement is that of the last record that Open found.
	Placement string
	// backlog has the lines that could not be written yet.
	backlog []byte
	// size is that of the lines' file after the last call.
	size int64
	// events is the path of the present file of events, or is empty if a new one is due.
	events string
}

// Now is the time as records have it.
func Now() float64 { return float64(time.Now().UnixMilli()) / 1e3 }

// Open takes the log back to a step, since the run will make the later ones again. Their lines are added to the log
// in the folder aside.
func Open(folder store.Folder, step int, aside store.Folder) (*Log, error) {
	l := &Log{folder: folder}
	err := errors.Join(l.rewind(step, aside), l.rewriteEvents())
	l.size = l.sizeOf(l.path())
	return l, err
}

func (l *Log) path() string { return l.folder.Path(FileName) }

// IsCurrent reports whether l is the log of a folder, and nothing else has written to that. l may be nil.
func (l *Log) IsCurrent(folder store.Folder) bool {
	return l != nil && l.folder == folder && l.size == l.sizeOf(l.path())
}

// Prepare has a bucket fetch the files now, so that no Append has to wait for it.
func (l *Log) Prepare() error {
	if _, isRemote := l.folder.Store.(store.Remote); !isRemote {
		return nil
	}
	_, err := l.folder.Store.Append(l.path(), nil)
	if err == nil && l.events != "" {
		_, err = l.folder.Store.Append(l.events, nil)
	}
	return err
}

// sizeOf is zero if there is no file.
func (l *Log) sizeOf(path string) int64 {
	info, err := l.folder.Store.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// text is empty if there is no file.
func (l *Log) text() ([]byte, error) {
	f, err := l.folder.Store.Open(l.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(decoded(f))
}

func (l *Log) rewind(step int, aside store.Folder) error {
	text, err := l.text()
	if err != nil {
		return err
	}
	kept, later := split(text, step)
	if len(later) > 0 {
		if err := aside.Make(); err != nil {
			return err
		}
		if _, err := appendLines(aside, later); err != nil {
			return err
		}
		if err := errors.Join(Sync(aside), aside.Sync()); err != nil {
			return err
		}
	}
	// The sizes also differ if the file is in another encoding than the one in which it is added to.
	if len(later) == 0 && int64(len(kept)) == l.sizeOf(l.path()) {
		return nil
	}
	return l.folder.Store.Put(l.path(), store.Contents(kept))
}

// split parts the records after a step, and a last line that a crash has torn, from all the other lines.
func split(text []byte, step int) (kept, later []byte) {
	for line := range bytes.Lines(text) {
		record, sound := parse(line)
		torn := !sound && !bytes.HasSuffix(line, newline)
		if torn || sound && record.Step > step {
			later = append(later, line...)
		} else {
			kept = append(kept, line...)
		}
	}
	return kept, later
}

var newline = []byte("\n")

// Append adds records, after any that an earlier call could not.
func (l *Log) Append(records []Record) error {
	var events []byte
	for _, r := range records {
		line, err := json.Marshal(r)
		if err != nil {
			return err
		}
		l.backlog = append(append(l.backlog, line...), '\n')
		events = appendScalars(events, r)
	}
	if len(l.backlog) == 0 {
		return nil
	}
	written, err := appendLines(l.folder, l.backlog)
	l.backlog = l.backlog[written:]
	l.size = l.sizeOf(l.path())
	return errors.Join(err, l.appendEvents(events))
}

// appendLines starts on a line of its own. It returns the length of the lines that it has written whole.
func appendLines(folder store.Folder, lines []byte) (written int, err error) {
	path := folder.Path(FileName)
	if endsWithinLine(folder.Store, path) {
		if _, err := folder.Store.Append(path, newline); err != nil {
			return 0, err
		}
	}
	n, err := folder.Store.Append(path, lines)
	return bytes.LastIndexByte(lines[:n], '\n') + 1, err
}

func endsWithinLine(s store.Store, path string) bool {
	f, err := store.OpenReader(s, path)
	if err != nil {
		return false
	}
	defer f.Close()
	last := []byte{'\n'}
	_, _ = f.ReadAt(last, f.Size-1) // an empty file has no last byte
	return last[0] != '\n'
}

// Sync makes the lines in a folder durable. It may run beside Append.
func Sync(folder store.Folder) error { return folder.Store.Sync(folder.Path(FileName)) }
