package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/gpucheck"
	"github.com/ferry/ferry/tensor"
)

func devicesCommand() *cobra.Command {
	var check bool
	var family string
	cmd := &cobra.Command{
		Use: "devices", Short: "List the devices of this machine, or say why there is no GPU", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			if family != "" {
				return checkOneFamily(out, family)
			}
			gpu := listDevices(out)
			if !check {
				return nil
			}
			if gpu == tensor.CPU {
				return errors.New("there is no GPU to check")
			}
			return checkFamilies(out, gpu)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false,
		"compare each family of kernels on the first GPU with the CPU; CUDA_VISIBLE_DEVICES chooses another")
	cmd.Flags().StringVar(&family, "family", "", "check only this family, for a process of --check's own")
	_ = cmd.Flags().MarkHidden("family") // the flag is there
	return cmd
}

// listDevices returns the best.
func listDevices(out io.Writer) tensor.Device {
	gpus, _ := cuda.Count() // cuda:0 gives the reason
	devices := []tensor.Device{tensor.CPU}
	for i := range max(1, gpus) {
		devices = append(devices, tensor.CUDA(i))
	}
	for _, device := range devices {
		about, err := device.Describe()
		if err != nil {
			about = err.Error()
		}
		fmt.Fprintf(out, "%-7s %s\n", device, about)
	}
	return tensor.Best()
}

// checkFamilies works in this process until something fails. That may have ruined the GPU for the process, so all later
// tries have processes of their own.
func checkFamilies(out io.Writer, gpu tensor.Device) (found error) {
	fmt.Fprintf(out, "\n%s beside the CPU: the same bits in exact mode, and near them otherwise\n", gpu)
	var remedies []string
	for _, family := range gpucheck.Families {
		start := time.Now()
		var err error
		if found == nil {
			err = family.Check(gpu)
		} else {
			err = checkApart(family, remedies)
		}
		if err == nil {
			fmt.Fprintf(out, "%-13s ok     %.1f s\n", family.Name, time.Since(start).Seconds())
			continue
		}
		found = errFound
		fmt.Fprintf(out, "%-13s FAILED %s\n", family.Name, printable(err.Error()))
		works := func(f cuda.Feature) bool { return checkApart(family, withSetting(remedies, f.Setting())) == nil }
		suspects := family.Suspects()
		if at := slices.IndexFunc(suspects, works); at >= 0 {
			remedies = withSetting(remedies, suspects[at].Setting())
			fmt.Fprintf(out, "%-13s it passes with %s, as the rest are checked\n", "", strings.Join(remedies, " "))
		} else {
			fmt.Fprintf(out, "%-13s no setting avoids this; compute such operations on the CPU\n", "")
		}
	}
	return found
}

// withSetting adds to a list of variables. A feature to avoid joins those that are avoided already.
func withSetting(settings []string, added string) []string {
	const list = "FERRY_GPU_AVOID"
	if !strings.HasPrefix(added, list+"=") {
		return append(slices.Clone(settings), added)
	}
	avoided := os.Getenv(list)
	settings = slices.DeleteFunc(slices.Clone(settings), func(setting string) bool {
		words, isList := strings.CutPrefix(setting, list+"=")
		if isList {
			avoided = words
		}
		return isList
	})
	return append(settings, strings.TrimSuffix(added+","+avoided, ","))
}

func checkApart(family gpucheck.Family, settings []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, "devices", "--family", family.Name)
	child.Env = append(os.Environ(), settings...)
	out, err := child.Output()
	if err != nil && len(out) > 0 {
		return errors.New(strings.TrimSpace(string(out)))
	}
	return err
}

func checkOneFamily(out io.Writer, name string) error {
	at := slices.IndexFunc(gpucheck.Families, func(f gpucheck.Family) bool { return f.Name == name })
	if at < 0 {
		return fmt.Errorf("%w: there is no family %q", tensor.ErrArgument, name)
	}
	if err := gpucheck.Families[at].Check(tensor.Best()); err != nil {
		fmt.Fprintln(out, err)
		return errFound
	}
	return nil
}
