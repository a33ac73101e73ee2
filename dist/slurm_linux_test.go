package dist_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
)

// slurmStandIns play Slurm's commands for the guide's batch script, so that its decisions are tested without root.
// scripts/slurm-check puts it through the same events on a real Slurm.
var slurmStandIns = map[string]string{
	// It sends the script the signals in SIGNALS. After the warning it runs until the script has it stopped.
	"srun": `
		for signal in $SIGNALS; do kill -s "$signal" $PPID; done
		case $SIGNALS in *USR1*) until grep -q scancel calls; do sleep 0.01; done ;; esac
		exit "$STATUS"`,
	"squeue": `
		case $* in
		*State:) echo "$STATE" ;;
		*Reason:) echo "${REASON:-None}" ;;
		*PreemptTime:) echo "${PREEMPTED:-N/A}" ;;
		esac`,
	"scancel":  `echo scancel "$@" >>calls`,
	"scontrol": `echo scontrol "$@" >>calls`,
}

func TestTheGuidesBatchScriptRequeuesOnlyForTimeAndPreemption(t *testing.T) {
	const (
		stop    = "scancel --signal=TERM 7\n"
		requeue = "scontrol requeue 7\n"
	)
	script := scriptInGuide(t, "#!/bin/bash")
	for name, c := range map[string]struct {
		event  []string
		status int
		calls  string
	}{
		"the warning":               {[]string{"SIGNALS=USR1", "STATE=RUNNING"}, 130, stop + requeue},
		"the time limit":            {[]string{"SIGNALS=TERM", "STATE=COMPLETING", "REASON=TimeLimit"}, 130, requeue},
		"pre-emption":               {[]string{"STATE=RUNNING", "PREEMPTED=2026-01-01T00:00:00"}, 130, requeue},
		"scancel":                   {[]string{"SIGNALS=TERM", "STATE=COMPLETING"}, 130, ""},
		"scancel after the warning": {[]string{"SIGNALS=USR1 TERM", "STATE=COMPLETING"}, 130, stop},
		"scancel with a signal":     {[]string{"STATE=RUNNING"}, 130, ""},
		"a failure":                 {[]string{"STATE=RUNNING"}, 1, ""},
		"the end":                   {[]string{"STATE=RUNNING"}, 0, ""},
		"the end after the warning": {[]string{"SIGNALS=USR1", "STATE=RUNNING"}, 0, stop},
	} {
		t.Run(name, func(t *testing.T) {
			calls, status := runBatchScript(t, script, append(c.event, "STATUS="+strconv.Itoa(c.status)))
			assert.Equal(t, c.calls, calls)
			assert.Equal(t, c.status, status)
		})
	}
}

// runBatchScript runs a script as job 7, and returns its calls of scancel and scontrol, and its exit status.
func runBatchScript(t *testing.T, script string, env []string) (calls string, status int) {
	dir := t.TempDir()
	for name, body := range slurmStandIns {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	}
	callsFile := filepath.Join(dir, "calls")
	require.NoError(t, os.WriteFile(callsFile, nil, 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, findBash(t), "-c", script)
	cmd.Dir = dir
	cmd.Env = append(env, "SLURM_JOB_ID=7", "PATH="+dir+":"+os.Getenv("PATH"))
	// After the timeout a stand-in may still be waiting, so the whole group is ended.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	assert.Empty(t, string(out))
	return testkit.Read(t, callsFile), cmd.ProcessState.ExitCode()
}
