package data

// This file tells a table's header from the titles above it.
//
// The first line that has the form of a row is the anchor: it fills each column, and is neither a comment nor
// prose. The header is never below the anchor, so no line of that form is ever passed over. Mostly the anchor
// is the first line, and is the header. Otherwise its cells are compared with those below (see csv_names.go)
// to tell whether it is the header under a title, or the first row under an unusual header.

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// findHeader returns the header's place among the records. With an error, that is the best guess.
func (s *sample) findHeader() (int, error) {
	anchor := 0
	for anchor < len(s.records) && !s.hasRowForm(anchor) {
		anchor++
	}
	if anchor == 0 {
		return 0, nil
	}
	if anchor == len(s.records) {
		return s.fullestAbove(anchor), nil
	}
	anchorVerdict := s.judge(anchor)
	if anchorVerdict == isRow {
		return s.fullestAbove(anchor), nil
	}
	for at, r := range s.records[:anchor] {
		switch s.roleOf(at, anchor, anchorVerdict) {
		case roleHeader:
			return at, nil
		case roleUnclear:
			next := s.records[anchor]
			return at, badFile("line %d could be a title or the header: it fills %d of the cells, and line %d "+
				"fills %d; put an empty line below a title, or give each column a name",
				r.line, r.filled(), next.line, next.filled())
		}
	}
	return anchor, nil
}

func (s *sample) hasRowForm(at int) bool {
	r := s.records[at]
	if s.width == 1 && s.blankBelow[at] {
		return false // in one column, nothing else shows a title
	}
	return s.fillsEachColumn(r) && !s.isRemark(r)
}

// fits reports whether r is as wide as the rows, but for trailing separators.
func (s *sample) fits(r record) bool { return len(r.cells) >= s.extent && r.extent() <= s.width }

// fillsEachColumn excuses the columns that nothing uses, and those at the left, where pandas and R put an index.
func (s *sample) fillsEachColumn(r record) bool {
	if !s.fits(r) {
		return false
	}
	inIndex := true
	for i, c := range r.cells[:s.extent] {
		inIndex = inIndex && c.text == ""
		if c.text == "" && s.used[i] && !inIndex {
			return false
		}
	}
	return true
}

func (s *sample) fillsMostColumns(r record) bool { return s.fits(r) && 2*r.filled() > s.extent }

// isOneShort reports whether r could be a header that leaves out the column of row names, as R's does.
func (s *sample) isOneShort(r record) bool {
	return len(r.cells) == s.width-1 && s.extent == s.width && r.extent() == len(r.cells)
}

// looksWrittenByR reports whether a line has quoted names, and the next a quoted row name as well.
func (s *sample) looksWrittenByR(at int) bool {
	r := s.records[at]
	return s.isOneShort(r) && r.allQuoted() && at+1 < len(s.records) && s.records[at+1].cells[0].quoted
}

// isRemark reports whether r is a comment, or a sentence that happens to have separators in it.
func (s *sample) isRemark(r record) bool { return r.isComment() || r.spaced && !s.spaced }

func (r record) isOneWord() bool {
	return r.filled() == 1 && !r.isComment() && !strings.ContainsFunc(r.cells[r.extent()-1].text, unicode.IsSpace)
}

type role int

const (
	roleTitle role = iota
	roleHeader
	roleUnclear
)

// roleOf says what a line above the anchor is, given a verdict that allows the anchor to be the header.
func (s *sample) roleOf(at, anchor int, anchorVerdict verdict) role {
	r := s.records[at]
	setOff := slices.Contains(s.blankBelow[at:anchor], true)
	switch {
	case s.looksWrittenByR(at) && (r.isSplit() || anchorVerdict != isHeader):
		return roleHeader
	case anchorVerdict == isHeader && r.cells[0].text != "":
		return roleTitle
	case s.fits(r) && r.extent() >= s.extent:
		// It names the last column. Two signs of a title are needed against that.
		if setOff && s.isRemark(r) {
			return roleTitle
		}
		return roleHeader
	case setOff || s.isRemark(r) || anchorVerdict == isHeader:
		return roleTitle
	case r.isOneWord() && s.isOneShort(r):
		// The word may name a single column, whose cells have separators in them.
		return roleUnclear
	case r.filled() == 1:
		return roleTitle
	case s.isOneShort(r) || s.fillsMostColumns(r):
		return roleHeader
	}
	return roleUnclear
}

// fullestAbove chooses a header among the lines above a row. On a tie the first wins, which leaves the most rows.
func (s *sample) fullestAbove(end int) (best int) {
	most := 0
	for at, r := range s.records[:end] {
		if r.isSplit() && !s.fits(r) && !s.isOneShort(r) && s.isRemark(r) {
			continue
		}
		namesLastColumn := s.fits(r) && r.extent() >= s.extent && !s.isRemark(r)
		if !namesLastColumn && r.filled() <= most {
			continue
		}
		// Below a line that would do as the header, one with gaps is a row unless it plainly has names.
		if most > 0 && s.fillsMostColumns(s.records[best]) && s.judge(at) != isHeader {
			return best
		}
		if namesLastColumn {
			return at
		}
		best, most = at, r.filled()
	}
	return best
}

// checkTitles refuses to pass over a line that begins like a row, and warns of any that is not plainly a title.
func (s *sample) checkTitles(header int) (warning string, err error) {
	var doubtful []string
	plainHeader := header > 0 && (s.blankBelow[header-1] || s.judge(header) == isHeader)
	for _, r := range s.records[:header] {
		couldBeNames := r.filled() > 1 && s.fits(r) && !r.spaced
		if r.isComment() && !couldBeNames {
			continue
		}
		if isNumber(r.cells[0].text) && r.filled() > 1 && !s.isRemark(r) {
			return "", badFile("line %d looks like a row, but the header seems to be on line %d; "+
				"keep one table in the file, with its header first", r.line, s.records[header].line)
		}
		plainTitle := r.filled() == 1 && s.width > 1 || s.isRemark(r) && s.blankBelow[header-1]
		if !plainTitle || !plainHeader {
			doubtful = append(doubtful, fmt.Sprintf("line %d (%.40q)", r.line, r.source))
		}
	}
	if doubtful == nil {
		return "", nil
	}
	return fmt.Sprintf("passed over as a title above the header on line %d: %s",
		s.records[header].line, listed(doubtful)), nil
}
