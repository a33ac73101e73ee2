package cuda

// A chain of element-wise functions is one launch of a kernel that goes through a list of links. Each link calls the
// function that a Map would, so the bits are the same.

import (
	"cmp"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// Cost implements device.Fuser. On a GPU nearly any function takes less time than a trip through memory.
func (b *Backend) Cost(f device.Func, _ device.DType) int {
	if !b.Uses(Chains) || functions.Find(f) == nil {
		return 0
	}
	return 1
}

func init() { implement((*job).chain) }

func (j *job) chain(spec *device.Chain) {
	last := len(spec.Links) - 1
	results := make([]*device.View, len(spec.Links))
	for i, link := range spec.Links {
		if link.Out != nil {
			results[i] = rowMajor(&device.Buffer{Memory: link.Out, DType: link.DType}, 0, []int{spec.Len})
		}
	}
	if results[last] == nil {
		results[last] = j.temporary(spec.Links[last].DType, spec.Len)
	}

	slots, count := assignSlots(spec.Links)
	sharedBytes := count * threads * quad * spec.Compute.Size()
	if k := (kernel{"chain", spec.Compute}); sharedBytes <= unaskedSharedBytes && j.trusts(Chains, k) {
		links := j.linksOf(spec, slots, results)
		args := &chainArgs{count: int64(spec.Len), links: int64(len(links))}
		size := gridFor(ceilDiv(spec.Len, quad))
		size.sharedBytes = sharedBytes
		j.launch(k, size, bytesOf(args), bytesOfList(links))
	} else {
		j.linkByLink(spec, results)
	}
	if spec.Reduce != nil {
		reduce := *spec.Reduce
		reduce.In = reshaped(results[last], reduce.In.Shape...)
		j.reduce(&reduce)
	}
}

// assignSlots gives each link's result a slot until its last reader, or -1 if it has none.
func assignSlots(links []device.Link) (slots []int, count int) {
	lastReaders := make([]int, len(links))
	for i, link := range links {
		for _, source := range link.In[:link.Func.Arity()] {
			if source.View == nil {
				lastReaders[source.Link] = i
			}
		}
	}
	slots = make([]int, len(links))
	var busyUntil []int
	for i, until := range lastReaders {
		slots[i] = -1
		if until == 0 {
			continue
		}
		slots[i] = slices.IndexFunc(busyUntil, func(reader int) bool { return reader <= i })
		if slots[i] < 0 {
			slots[i], busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[slots[i]] = until
	}
	return slots, len(busyUntil)
}

func (j *job) linksOf(spec *device.Chain, slots []int, results []*device.View) []chainLink {
	links := make([]chainLink, len(spec.Links))
	for i, link := range spec.Links {
		own := &links[i]
		own.fn, own.arity, own.slot = functions.Find(link.Func).number, int64(link.Func.Arity()), int64(slots[i])
		own.out = array{addressOf(results[i]), int64(link.DType)}
		for o, source := range link.In[:own.arity] {
			if source.View == nil {
				own.sources[o].slot = int64(slots[source.Link])
			} else {
				own.sources[o] = j.sourceOf(source.View)
			}
		}
	}
	return links
}

func (j *job) sourceOf(v *device.View) chainSource {
	if v.Buffer == nil {
		return chainSource{slot: -1, value: v.Value}
	}
	if !isWalkable(axesOf(v)) {
		v = j.contiguous(v)
	}
	elements := walkOf(axesOf(v))
	inQuads := elements.rank == 1 || elements.counters[0].size.value%quad == 0
	return chainSource{slot: -1, data: arrayOf(v), elements: elements, inQuads: boolToInt(inQuads)}
}

// linkByLink computes a chain by a Map for each link. It takes all its memory first, since a link may overwrite an input.
func (j *job) linkByLink(spec *device.Chain, results []*device.View) {
	maps := make([]device.Map, len(spec.Links))
	for i, link := range spec.Links {
		maps[i] = device.Map{Func: link.Func, Out: results[i]}
		if results[i] == nil {
			maps[i].Out = j.temporary(link.DType, spec.Len)
		}
		for o, source := range link.In[:link.Func.Arity()] {
			maps[i].In[o] = cmp.Or(source.View, maps[source.Link].Out)
			if v := source.View; v != nil && v.Buffer != nil {
				maps[i].In[o] = reshaped(j.contiguous(v), spec.Len)
			}
		}
	}
	for i := range maps {
		j.apply(&maps[i])
	}
}
