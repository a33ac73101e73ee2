package data

// This file finds a table's separator. It reads the first records with each one in turn, and keeps
// the one under which most lines fit the header.

import (
	"regexp"
	"slices"
	"strings"
)

// noSeparator makes each line one cell.
const noSeparator = '\n'

// sepLine is the first line with which a file can tell Excel its separator.
var sepLine = regexp.MustCompile(`^"?sep=([\t,;|])"?[\t,;|]*[\r\n]`)

// sniff returns the sample with the likeliest separator.
func sniff(text string, d dialect) *sample {
	if declared := sepLine.FindStringSubmatch(text); declared != nil {
		return newSample(text, d, declared[1][0])
	}
	if strings.HasPrefix(text, `"`) {
		spaces := newSample(text, d, ' ')
		if spaces.isWriteTable() {
			return spaces
		}
	}
	var best *sample
	bestScore := 0
	// A comma also occurs in numbers and in prose, so it loses a tie.
	for _, separator := range []byte("\t;|,") {
		s := newSample(text, d, separator)
		if !s.hasColumns() {
			continue
		}
		score := s.score()
		if best == nil || score > bestScore {
			best, bestScore = s, score
		}
	}
	if best != nil && best.separator != ',' {
		return best
	}
	lines := newSample(text, d, noSeparator)
	if lines.commasAreInNumbers() {
		return lines
	}
	return newSample(text, d, ',')
}

// isWriteTable reports whether a sample that is cut at spaces is what R's write.table writes:
// quoted names, and below a single name, rows that begin with a quoted row name.
func (s *sample) isWriteTable() bool {
	if len(s.records) == 0 || !s.records[0].allQuoted() {
		return false
	}
	rows := s.records[1:]
	hasRowName := func(r record) bool { return r.isSplit() && r.cells[0].quoted }
	return s.records[0].isSplit() || s.width == 2 && count(rows, hasRowName) == len(rows)
}

// hasColumns reports whether the separator is more than a character in the cells of a single column.
func (s *sample) hasColumns() bool {
	if len(s.records) == 0 {
		return false
	}
	first := s.records[0]
	if s.width == 1 {
		// If the first line is split, the rows may only be short.
		return first.isSplit() && (s.separator == '\t' || count(s.records, record.isSplit) > 1)
	}
	if s.separator == '\t' || s.separator == ',' || !first.isOneWord() || s.blankBelow[0] {
		return true
	}
	// Nobody quotes lists such as a;b or a|b in a file of commas, so the word above them may be their column's name.
	at, _ := s.findHeader()
	if at == 0 {
		return first.isSplit() || s.looksWrittenByR(0)
	}
	return s.judge(at) == isHeader
}

// score is higher the more of the sample is a regular table. Stray quotes weigh less than titles and
// ragged rows, and a header of several names only breaks a tie.
func (s *sample) score() int {
	at, _ := s.findHeader()
	header := s.records[at]
	least, most := header.extent(), len(header.cells)
	if s.isOneShort(header) {
		most++
	}
	fitting := count(s.records[at:], func(r record) bool { return len(r.cells) >= least && r.extent() <= most })
	strays := count(s.records, func(r record) bool { return r.strayQuotes > 0 })
	score := -4*(len(s.records)-fitting) - 2*strays
	if header.isSplit() {
		score++
	}
	return score
}

// commasAreInNumbers reports whether a sample of whole lines is one column with decimal commas or grouped thousands.
func (s *sample) commasAreInNumbers() bool {
	hasComma := func(r record) bool { return !r.cells[0].quoted && strings.Contains(r.cells[0].text, ",") }
	if !slices.ContainsFunc(s.records, hasComma) {
		return false
	}
	at, _ := s.findHeader()
	isOtherComma := func(r record) bool { return hasComma(r) && !isNumber(r.cells[0].text) }
	return !hasComma(s.records[at]) && !slices.ContainsFunc(s.records[at+1:], isOtherComma)
}
