package data

import (
	"slices"
)

// A sample ends after sampleRecords, or sooner if it has leastSampleRecords and sampleCells.
const sampleRecords, leastSampleRecords, sampleCells = 1000, 20, 100_000

// A sample is the first records of a text that are not blank, in one dialect. It decides the separator and the header.
type sample struct {
	dialect
	records []record
	// blankBelow has, for each record, whether a blank line sets it off from the next.
	blankBelow []bool
	// width is the commonest number of cells. Of the records that have it, used tells which columns
	// any fills, extent is the greatest extent, and spaced tells whether most are spaced.
	width  int
	used   []bool
	extent int
	spaced bool
}

func newSample(text string, d dialect, separator byte) *sample {
	d.separator = separator
	s := &sample{dialect: d}
	cells := 0
	for r := range d.records(text) {
		if len(s.records) == sampleRecords || len(s.records) >= leastSampleRecords && cells >= sampleCells {
			break
		}
		switch {
		case r.line == 1 && sepLine.MatchString(text):
		case r.extent() > 0:
			r.cells = slices.Clone(r.cells)
			s.records = append(s.records, r)
			s.blankBelow = append(s.blankBelow, false)
			cells += len(r.cells)
		case len(s.records) > 0 && !r.isLoneMissingCell():
			s.blankBelow[len(s.records)-1] = true
		}
	}
	// Where most lines have a blank one below, that sets nothing off.
	if 2*count(s.blankBelow, func(blank bool) bool { return blank }) > len(s.records)+1 {
		clear(s.blankBelow)
	}
	s.measure()
	return s
}

// isLoneMissingCell reports whether r is the "" that pandas writes for a missing cell in a table of one column.
func (r record) isLoneMissingCell() bool {
	return len(r.cells) == 1 && r.cells[0] == cell{quoted: true}
}

func (s *sample) measure() {
	body := s.body()
	counts := map[int]int{}
	for _, r := range body {
		width := len(r.cells)
		counts[width]++
		if counts[width] > counts[s.width] || counts[width] == counts[s.width] && width > s.width {
			s.width = width
		}
	}
	s.used = make([]bool, s.width)
	spaced := 0
	for _, r := range body {
		if len(r.cells) != s.width {
			continue
		}
		for i, c := range r.cells {
			s.used[i] = s.used[i] || c.text != ""
		}
		s.extent = max(s.extent, r.extent())
		if r.spaced {
			spaced++
		}
	}
	s.spaced = 2*spaced > counts[s.width]
}

// body is the records without those leading comments and lines of one cell that could outnumber a short table.
func (s *sample) body() []record {
	afterComments := slices.IndexFunc(s.records, func(r record) bool { return !r.isComment() })
	body := s.records[max(0, afterComments):]
	split := body[max(0, slices.IndexFunc(body, record.isSplit)):]
	if len(split) > 1 && count(split, record.isSplit) == len(split) {
		return split
	}
	return body
}
