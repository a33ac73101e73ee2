package peft

import "fmt"

// OutProjFactor is how many times PEFT adds the adapter of an adapted attention's out_proj to its weight, in the
// forward pass and in a merge alike. Adapters are trained under that, so B is multiplied by it on the way from a file,
// and divided on the way to one. Both are exact.
const OutProjFactor = 2

// KnowsOutProjFactor is false for the files of a PEFT that is later than any that has been tried, since the factor is a
// fault which it may have lost (huggingface/peft, pull request 3774).
func (c *Config) KnowsOutProjFactor() bool {
	const latestMinor = 18
	var major, minor int
	_, _ = fmt.Sscanf(c.Version, "%d.%d", &major, &minor) // older files, and ferry's, have no version
	return major == 0 && minor <= latestMinor
}
