package data

// This file finds quotes that swallow rows. One that is never closed is easy to see. But a stray quote at the
// start of a cell and another at the end of a later one make a valid cell with line breaks, and only
// its lines give it away: read one by one, each is a row of the table.

import (
	"fmt"
	"slices"
	"strings"
)

// A quoteCheck has what is needed of a table's header to check each record.
type quoteCheck struct {
	dialect
	width, extent     int
	spaced, allQuoted bool
}

func newQuoteCheck(d dialect, header record) quoteCheck {
	return quoteCheck{
		dialect: d, width: len(header.cells), extent: header.extent(),
		spaced: header.spaced, allQuoted: header.allQuoted(),
	}
}

// check returns an error if a quote of r is surely out of place, and a warning if it may be.
func (q quoteCheck) check(r record) (warning string, err error) {
	const advice = "close it, or if it is text, double it and put the cell in quotes"
	if r.unclosed != (place{}) {
		return "", badFile("%v: the quote that opens the cell is never closed; %s", r.unclosed, advice)
	}
	if r.multiline == (place{}) || q.width == 1 {
		return "", nil
	}
	rows := q.linesAsRows(r)
	if rows == nil {
		return "", nil
	}
	doubt := fmt.Sprintf("%v: the quote that opens the cell is not closed on its line, "+
		"and the lines up to the next quote look like rows, such as %.40q", r.multiline, rows[1].source)
	// Prose has commas, but hardly tabs, or a number at the same place in each line.
	surelyRows := q.separator == '\t' || shareAColumnOfNumbers(rows)
	if surelyRows && !q.allQuoted {
		return "", badFile("%s; close the quote, or if they are one cell, put each name of the header in quotes", doubt)
	}
	return doubt + "; they are read as one cell", nil
}

func (p place) String() string { return fmt.Sprintf("line %d, column %d", p.line, p.column) }

// linesAsRows reads each line of r by itself. It returns nil unless there are several, and all could be rows.
func (q quoteCheck) linesAsRows(r record) (rows []record) {
	isLineEnd := func(c rune) bool { return c == '\n' || c == '\r' }
	for line := range strings.FieldsFuncSeq(r.source, isLineEnd) {
		for row := range q.records(line) {
			fits := len(row.cells) >= q.extent && row.extent() <= max(q.width, len(r.cells))
			if !fits || row.spaced && !q.spaced {
				return nil
			}
			rows = append(rows, row)
		}
	}
	if len(rows) < 2 {
		return nil
	}
	return rows
}

func shareAColumnOfNumbers(rows []record) bool {
	for column := range rows[0].cells {
		lacksNumber := func(r record) bool { return column >= len(r.cells) || !isNumber(r.cells[column].text) }
		if !slices.ContainsFunc(rows, lacksNumber) {
			return true
		}
	}
	return false
}
