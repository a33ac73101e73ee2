package state

import (
	"fmt"
	"strings"
)

// An Account says what a load did.
type Account struct {
	// Restored has the parts that were taken from the file, and what the run had changed in them since it began.
	Restored []Note
	// Overridden is where the program has changed, and was followed.
	Overridden []Note
	// Fresh is what keeps the value that the program gave it: it was skipped, is not in the file, or was computed
	// from something that has changed.
	Fresh []Note
	// Warnings are what may not be as the program means it.
	Warnings []Note
}

// A Note is one entry of an Account.
type Note struct {
	// Name is such as "optimizer.groups.0.lr". Detail may be empty.
	Name, Detail string
}

func (n Note) String() string { return summarise([]Note{n}) }

// String has a line for each of the four lists that is not empty.
func (a Account) String() string {
	var lines []string
	add := func(label string, notes []Note) {
		if len(notes) > 0 {
			lines = append(lines, label+": "+summarise(notes))
		}
	}
	add("restored", a.Restored)
	add("overridden by the program", a.Overridden)
	add("started afresh", a.Fresh)
	add("warning", a.Warnings)
	return strings.Join(lines, "\n")
}

// summarise joins the notes that have one detail, and leaves out what would make the line long.
func summarise(notes []Note) string {
	const mostDetails = 6
	var details []string
	names := map[string][]string{}
	for _, n := range notes {
		if names[n.Detail] == nil {
			details = append(details, n.Detail)
		}
		names[n.Detail] = append(names[n.Detail], n.Name)
	}
	var parts []string
	for i, detail := range details {
		switch {
		case i == mostDetails:
			return strings.Join(parts, "; ") + "; and more"
		case detail == "":
			parts = append(parts, Enumerate(names[detail], 10))
		default:
			parts = append(parts, Enumerate(names[detail], 3)+" ("+Printable(detail)+")")
		}
	}
	return strings.Join(parts, "; ")
}

// Enumerate lists so many of the names, and counts the rest.
func Enumerate(names []string, most int) string {
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, Printable(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}

func note(list *[]Note, name, format string, args ...any) {
	*list = append(*list, Note{name, fmt.Sprintf(format, args...)})
}
