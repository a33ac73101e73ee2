package state

import (
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/state/walk"
)

// A flagKind has the words for a flag that is set, and for one that is not.
type flagKind struct{ set, unset string }

var (
	frozenFlag = flagKind{"frozen", "trainable"}
	evalFlag   = flagKind{"in evaluation mode", "in training mode"}
	otherFlag  = flagKind{"true", "false"}
)

func (k flagKind) word(value bool) string {
	if value {
		return k.set
	}
	return k.unset
}

func modeKind(slot walk.Slot) flagKind {
	if strings.HasSuffix("."+slot.Name, ".eval") {
		return evalFlag
	}
	return otherFlag
}

// settleFlag decides whether a parameter is frozen, or what a mode is, from its value in the destination and in the
// snapshot. Both the program and the run set flags, and declaration.go has the rule.
func (r *restoration) settleFlag(name, stored string, kind flagKind, ours, theirs bool) bool {
	began, recorded := r.Declared[stored]
	declared, covered := r.declared[name]
	if !covered {
		declared = ours
	}
	left, handedBack := r.left[name]
	r.recordUsed = r.recordUsed || recorded || ours != theirs

	value := theirs
	switch {
	case r.Mirror:
	case !r.resumes && ours:
		// Weights are being loaded, into what the program has frozen or put in evaluation mode.
		value = true
	case handedBack && left != ours:
		value = ours
	case recorded && began != declared:
		value = declared
	}

	originKnown := recorded && covered
	switch {
	case value != theirs:
		r.changed[name] = true
		note(&r.account.Overridden, name, "%s; %s has it %s", kind.word(value), r.source, kind.word(theirs))
	case value != ours && r.resumes && !originKnown:
		detail := fmt.Sprintf("now %s, as in the file, which does not say whether its program or its run made it so",
			kind.word(value))
		note(&r.account.Warnings, name, "%s", detail)
	case value != ours:
		note(&r.account.Restored, name, "%s, as the run left it", kind.word(value))
	}
	return value
}
