//go:build !ferry_noclouds

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gocloud.dev/blob"
)

func TestTheCommandHasTheDriversOfTheClouds(t *testing.T) {
	assert.Subset(t, blob.DefaultURLMux().BucketSchemes(), []string{"s3", "gs", "azblob"})
}
