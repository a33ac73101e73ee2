package bucket_test

import "syscall"

func init() { endsWithParent = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
