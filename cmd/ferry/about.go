package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/tensor"
)

func devicesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "devices", Short: "List the devices of this machine, or say why there is no GPU", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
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
				fmt.Fprintf(cmd.OutOrStdout(), "%-7s %s\n", device, about)
			}
		},
	}
}

func version() string {
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s, %s, %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "ferry version", version()) },
	}
}
