package data

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var missingWords = []string{"", "na", "n/a", "nan", "null", "#n/a", "<na>", "?"}

func missing(cell string) bool {
	if len(cell) > 4 || cell != "" && cell[0] >= '0' && cell[0] <= '9' {
		return false
	}
	return slices.Contains(missingWords, strings.ToLower(cell))
}

// parseBool reads the True of pandas, the TRUE of R and spreadsheets, and their opposites.
func parseBool(cell string) (float64, bool) {
	if strings.EqualFold(cell, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(cell, "false")
}

// grouped matches the numbers that have marks between their thousands, by their decimal mark.
var grouped = map[byte]*regexp.Regexp{
	'.': regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:[,'’ \x{a0}\x{202f}]\d{3})+(?:\.\d*)?$`),
	',': regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:[.'’ \x{a0}\x{202f}]\d{3})+(?:,\d*)?$`),
}

// parseNumber reads a cell whose decimal mark is a point or a comma.
func parseNumber(cell string, mark byte) (float64, bool) {
	cell = strings.Replace(cell, "−", "-", 1)
	if cell == "" || strings.IndexByte("0123456789+-.,iInN", cell[0]) < 0 { // most text ends here, cheaply
		return 0, false
	}
	if strings.ContainsAny(cell, "_xX") { // Go's own spellings
		return 0, false
	}
	if x, err := strconv.ParseFloat(cell, 64); err == nil && (mark == '.' || !strings.Contains(cell, ".")) {
		return x, true
	}
	if grouped[mark].MatchString(cell) {
		cell = strings.Map(func(r rune) rune {
			if r == rune(mark) || r == '-' || r >= '0' && r <= '9' {
				return r
			}
			return -1
		}, cell)
	} else if mark == '.' || strings.Contains(cell, ".") {
		return 0, false
	}
	x, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return x, err == nil
}

// parseAnyNumber reads a cell with a decimal point or, failing that, with a decimal comma.
func parseAnyNumber(cell string) (float64, bool) {
	x, ok := parseNumber(cell, '.')
	if ok {
		return x, true
	}
	return parseNumber(cell, ',')
}

func isNumber(cell string) bool {
	_, ok := parseAnyNumber(cell)
	return ok
}

// provenMark is the decimal mark of the first cell that is a number with only one of the two, or else zero.
func provenMark(cells iter.Seq[string]) byte {
	for cell := range cells {
		if !strings.ContainsAny(cell, ".,") {
			continue
		}
		_, point := parseNumber(cell, '.')
		_, comma := parseNumber(cell, ',')
		switch {
		case comma && !point:
			return ','
		case point && !comma:
			return '.'
		}
	}
	return 0
}
