package serialize

import (
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/format/peft"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// An adapterSite is a layer that can have an adapter. An attention's is that of its in_proj, as in PEFT.
type adapterSite struct {
	name    string
	layer   nn.Module
	weight  *tensor.Tensor
	adapter **nn.LoRA
	// weightField and adapterField are the names of those two within the layer.
	weightField, adapterField string
	// isOutProj is set within an attention, which PEFT adapts only as a whole.
	isOutProj bool
	byValue   bool
}

func adapterSites(found *walk.Found) map[string]adapterSite {
	sites := map[string]adapterSite{}
	outProjs := map[*nn.Linear]bool{}
	for _, slot := range found.Structs {
		site := adapterSite{name: slot.Name, byValue: slot.Copy}
		switch m := slot.Value.Addr().Interface().(type) {
		case *nn.Linear:
			site.layer, site.weight, site.adapter = m, m.Weight, &m.LoRA
			site.weightField, site.adapterField = "weight", "lora"
			site.isOutProj = outProjs[m]
		case *nn.MultiheadAttention:
			site.layer, site.weight, site.adapter = m, m.InProjWeight, &m.InProjLoRA
			site.weightField, site.adapterField = "in_proj_weight", "in_proj_lora"
			outProjs[m.OutProj] = true
		default:
			continue
		}
		sites[site.name] = site
	}
	return sites
}

func (s adapterSite) isAdapted() bool { return *s.adapter != nil }

// nameOf is the model's name for peft.A or peft.B.
func (s adapterSite) nameOf(part string) string {
	field := "a"
	if part == peft.B {
		field = "b"
	}
	return fields.Join(s.name, s.adapterField+"."+field)
}

// peftFolder takes the path of either of PEFT's files for that of its folder.
func peftFolder(path string) string {
	if slices.Contains([]string{peft.ConfigFile, peft.WeightsFile, peft.OlderWeightsFile}, filepath.Base(path)) {
		return store.Dir(path)
	}
	return path
}
