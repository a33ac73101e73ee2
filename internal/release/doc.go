// Package release holds ferry to its two promises: programs keep working, and files keep opening.
//
// Its testdata was written by a release, through scripts/record-release, and is never rewritten: the release's
// exported API, which scripts/api-check compares with today's, and golden checkpoints, which the test here resumes.
package release
