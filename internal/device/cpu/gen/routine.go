package main

import "strings"

// A routine is an element-wise loop.
type routine struct {
	field  string // in kernel.Set
	slices string // their names, separated by spaces
	extra  string // further parameters, in Go syntax
	rows   bool   // adds n, rows and a step for each slice, and loops over the rows
	only32 bool
	body   func(l loop)
}

// A loop is one pass of a routine's body: over a whole vector, or the tail.
type loop struct {
	formula
	operands
}

type operands interface {
	in(name string) vector
	out(name string, v vector)
	scalar(name string) vector
	// term is element i of the array that a parameter points to.
	term(name string, i int) vector
}

func (r routine) signature() string {
	names := strings.Fields(r.slices)
	parameters := []string{strings.Join(names, ", ") + " []T"}
	if r.extra != "" {
		parameters = append(parameters, r.extra)
	}
	if r.rows {
		parameters = append(parameters, "n, rows, "+strings.Join(names, "Step, ")+"Step int")
	}
	return "func(" + strings.Join(parameters, ", ") + ")"
}
