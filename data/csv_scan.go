package data

// This file cuts text into records. It is not encoding/csv because that package either refuses a
// quote in the middle of a cell or, with LazyQuotes, lets one quote swallow the rest of the file.
//
// Text that follows RFC 4180 is cut as that says. Any other quote is a stray: it is ordinary text, and
// never joins lines. The scanner refuses nothing, since it also runs with separators that are wrong for
// the file. It notes what was irregular, and leaves the verdict to its callers.

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// A dialect is the way in which a file marks off its cells.
type dialect struct {
	separator byte
	// backslash has a quote within quotes written as \" and not as "", as in R's write.table.
	backslash bool
	// crIsText has only a line feed end a line.
	crIsText bool
}

type cell struct {
	// text is without the quotes and the spaces around it.
	text   string
	quoted bool
}

// A record is a line of the file, or several if a quoted cell has line breaks.
type record struct {
	line int
	// source is the record as the file has it, without its line end.
	source string
	cells  []cell
	// spaced is set if there is a separator, and each is followed by a space.
	spaced bool
	// strayQuotes counts the cells that have one.
	strayQuotes int
	// unclosed is the first quote that opens a cell and is never closed, and multiline the first
	// that is closed on a later line. Each is zero if there is none.
	unclosed, multiline place
}

// A place counts from 1.
type place struct{ line, column int }

// filled counts the cells that are not empty.
func (r record) filled() int { return count(r.cells, func(c cell) bool { return c.text != "" }) }

// extent counts the cells up to the last that is not empty.
func (r record) extent() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1].text == "" {
		n--
	}
	return n
}

func (r record) isSplit() bool { return len(r.cells) > 1 }

func (r record) isComment() bool { return strings.HasPrefix(r.cells[0].text, "#") }

func (r record) allQuoted() bool {
	return !slices.ContainsFunc(r.cells, func(c cell) bool { return !c.quoted })
}

func count[T any](items []T, holds func(T) bool) (n int) {
	for _, item := range items {
		if holds(item) {
			n++
		}
	}
	return n
}

// records yields every record of text, blank ones too. The next record reuses the cells of the last.
func (d dialect) records(text string) iter.Seq[record] {
	return func(yield func(record) bool) {
		s := scanner{dialect: d, text: text, line: 1}
		var cells []cell
		for s.at < len(text) {
			r := s.record(cells[:0])
			if !yield(r) {
				return
			}
			cells = r.cells
		}
	}
}

type scanner struct {
	dialect
	text     string
	at, line int
}

func (s *scanner) record(cells []cell) record {
	r := record{line: s.line, cells: cells}
	start, spaces := s.at, 0
	for {
		r.cells = append(r.cells, s.cell(&r))
		if s.endsLine(s.at) {
			break
		}
		s.at++
		if strings.HasPrefix(s.text[s.at:], " ") {
			spaces++
		}
	}
	r.source = s.text[start:s.at]
	r.spaced = spaces > 0 && spaces == len(r.cells)-1
	s.at += lineEndLength(s.text[s.at:])
	s.line++
	return r
}

// lineEndLength takes CR CR LF, which comes of translating line ends twice, for one line end.
func lineEndLength(text string) int {
	switch {
	case strings.HasPrefix(text, "\r\r\n"):
		return 3
	case strings.HasPrefix(text, "\r\n"):
		return 2
	}
	return min(1, len(text))
}

func lineBreaks(text string) (n int) {
	for {
		ahead := strings.IndexAny(text, "\r\n")
		if ahead < 0 {
			return n
		}
		text = text[ahead+lineEndLength(text[ahead:]):]
		n++
	}
}

func (s *scanner) endsLine(at int) bool {
	return at == len(s.text) || s.text[at] == '\n' || s.text[at] == '\r' && !s.crIsText
}

func (s *scanner) endsCell(at int) bool { return s.endsLine(at) || s.text[at] == s.separator }

func (s *scanner) cellEnd(at int) int {
	for !s.endsCell(at) {
		at++
	}
	return at
}

func (s *scanner) skipSpaces(at int) int {
	for !s.endsCell(at) && strings.IndexByte(" \t\r", s.text[at]) >= 0 {
		at++
	}
	return at
}

// cell reads the next cell of r, and stops at the separator or the line end after it.
func (s *scanner) cell(r *record) cell {
	start := s.skipSpaces(s.at)
	if !strings.HasPrefix(s.text[start:], `"`) {
		return s.bareCell(r, start, s.cellEnd(start))
	}
	here := place{s.line, len(r.cells) + 1}
	closing := s.closingQuote(start + 1)
	closed := closing < len(s.text)
	inside := s.text[start+1 : closing]
	breaks := lineBreaks(inside)
	if closed && s.endsCell(s.skipSpaces(closing+1)) {
		if breaks > 0 {
			r.multiline = cmp.Or(r.multiline, here)
		}
		s.line += breaks
		s.at = s.skipSpaces(closing + 1)
		return cell{text: s.unescape(inside), quoted: true}
	}
	if closed && breaks == 0 {
		return s.cellWithInnerQuotes(r, start, closing)
	}
	r.unclosed = cmp.Or(r.unclosed, here)
	return s.bareCell(r, start, s.cellEnd(start))
}

func (s *scanner) bareCell(r *record, start, end int) cell {
	s.at = end
	text := strings.TrimSpace(s.text[start:end])
	if strings.Contains(text, `"`) {
		r.strayQuotes++
	}
	return cell{text: text}
}

// closingQuote finds the next quote that is not escaped, or else the end of the text.
func (s *scanner) closingQuote(at int) int {
	for {
		ahead := strings.IndexByte(s.text[at:], '"')
		if ahead < 0 {
			return len(s.text)
		}
		at += ahead
		switch {
		case s.backslash && s.text[at-1] == '\\':
			at++
		case !s.backslash && strings.HasPrefix(s.text[at:], `""`):
			at += 2
		default:
			return at
		}
	}
}

func (s *scanner) unescape(inside string) string {
	escaped := `""`
	if s.backslash {
		escaped = `\"`
	}
	inside = strings.ReplaceAll(inside, escaped, `"`)
	return strings.TrimSpace(strings.ReplaceAll(inside, "\r\n", "\n"))
}

// cellWithInnerQuotes reads a cell that goes on after its second quote. That is either text which happens
// to begin with a quote ("Up" was long), or a quoted cell with no escapes ("she said "no" twice").
func (s *scanner) cellWithInnerQuotes(r *record, start, second int) cell {
	end := s.cellEnd(second)
	secondOpens := s.text[second-1] == ' '
	if secondOpens {
		end = s.endOfPairedQuotes(second+1, end)
	}
	c := s.bareCell(r, start, end)
	if secondOpens && strings.HasSuffix(c.text, `"`) {
		c.text = strings.TrimSpace(c.text[1 : len(c.text)-1])
	}
	return c
}

// endOfPairedQuotes finds the first cell end outside each pair of quotes. If the line's quotes do not pair,
// it returns otherwise.
func (s *scanner) endOfPairedQuotes(at, otherwise int) int {
	for inPair := false; inPair || !s.endsCell(at); at++ {
		if s.endsLine(at) {
			return otherwise
		}
		if s.text[at] == '"' {
			inPair = !inPair
		}
	}
	return at
}
