package main

import (
	"strconv"
	"strings"
	"unicode"
)

// escaped spells out the control characters of text, such as \x1b, so that a file cannot give orders to a terminal.
func escaped(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.IsControl(c) {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}

// An escapedError may quote a file's name or contents.
type escapedError struct{ error }

func (e escapedError) Error() string { return escaped(strings.ReplaceAll(e.error.Error(), "\n", ";")) }

func (e escapedError) Unwrap() error { return e.error }
