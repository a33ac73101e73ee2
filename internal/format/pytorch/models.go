package pytorch

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
)

// ModelKeys are what people call the model in a dict, from the likeliest.
var ModelKeys = []string{"model", "model_state_dict", "state_dict", "net"}

// Models names the model, or else each dict that may be one. The root's name is "". It is for use after Match.
func (r *Run) Models() []string {
	if slices.Equal(r.weights, []string{""}) {
		return r.weights
	}
	for _, key := range ModelKeys {
		under := only(r.weights, func(name string) bool { return state.WithinAny(name, []string{key}) })
		if len(under) == 1 && hasModelKey(under[0]) {
			return under
		}
		if len(under) > 0 {
			return []string{key}
		}
	}
	for _, likely := range [][]string{only(r.weights, hasModelKey), r.trained} {
		if len(likely) == 1 {
			return likely
		}
	}
	return r.weights
}

func hasModelKey(name string) bool {
	_, last := parent(name)
	return slices.Contains(ModelKeys, last)
}

func only(names []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(name) })
}

// guess names the positions of an optimizer's state with no program to ask: after the parameters of a model in the
// file, if the models that fit agree. Otherwise it numbers them.
func (m *matcher) guess(groups []theirGroup) (members [][]member, sure bool) {
	sameKeys := func(a, b []member) bool {
		return slices.EqualFunc(a, b, func(x, y member) bool { return x.key == y.key })
	}
	agree := true
	for _, model := range m.candidateModels() {
		// The names are a convenience, so a file of very many models and groups can go without.
		m.effort += (len(m.order) + 1) * (len(groups) + 1)
		if m.effort > maxEffort {
			return byPosition(groups), false
		}
		fitted := m.fitModel(groups, m.parametersOf(model))
		if fitted == nil {
			continue
		}
		if !slices.Contains(m.trained, model) {
			m.trained = append(m.trained, model)
		}
		agree = agree && (members == nil || slices.EqualFunc(members, fitted, sameKeys))
		members = fitted
	}
	if members == nil || !agree {
		return byPosition(groups), false
	}
	return members, true
}

const maxEffort = 1 << 23

// candidateModels are a model under one of the usual keys, or else the first few dicts of weights.
func (m *matcher) candidateModels() []string {
	const most = 16
	if m.models == nil {
		m.models = m.Models()
	}
	return m.models[:min(len(m.models), most)]
}

// parametersOf lists the tensors of a model that can be parameters, in the file's order.
func (m *matcher) parametersOf(model string) (params []member) {
	seen := map[*state.Array]bool{}
	for _, name := range m.order {
		key, inside := fields.Within(name, model)
		_, last := parent(name)
		a := m.Arrays[name]
		if inside && a != nil && !seen[a] && a.DType.IsFloat() && last != "running_mean" && last != "running_var" {
			seen[a] = true
			params = append(params, member{key, name})
		}
	}
	return params
}

// fitModel goes by param_names, or by order and shapes where they leave only one reading. It gives nil for a misfit.
func (m *matcher) fitModel(groups []theirGroup, params []member) (members [][]member) {
	taken := map[member]bool{}
	for _, g := range groups {
		own := m.byName(g, params)
		if own == nil && len(groups) == 1 {
			own = params
		} else if own == nil {
			own = m.withShapesOf(g, params)
		}
		if len(own) != len(g.states) {
			return nil
		}
		for i, p := range own {
			if taken[p] || misfit(g.states[i], m.Arrays[p.param].Shape) != "" {
				return nil
			}
			taken[p] = true
		}
		members = append(members, own)
	}
	return members
}

// withShapesOf keeps the parameters that have the shape of any tensor in a group's state.
func (m *matcher) withShapesOf(g theirGroup, params []member) []member {
	shapes := map[string]bool{}
	for _, own := range g.states {
		for _, value := range own.All() {
			if a, ok := value.(*state.Array); ok {
				shapes[fmt.Sprint(a.Shape)] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(params), func(p member) bool {
		return !shapes[fmt.Sprint(m.Arrays[p.param].Shape)]
	})
}

func byPosition(groups []theirGroup) (members [][]member) {
	position := 0
	for _, g := range groups {
		own := make([]member, len(g.states))
		for i := range own {
			own[i].key = strconv.Itoa(position)
			position++
		}
		members = append(members, own)
	}
	return members
}
