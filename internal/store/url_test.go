package store_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/store"
)

func TestURLs(t *testing.T) {
	for _, c := range []struct{ location, key, shown string }{
		{"s3://runs", "", "s3://runs"},
		{"s3://runs/?region=a", "", "s3://runs"},
		{"S3://runs//a/./b/?region=a/b", "a/b", "s3://runs/a/b/"},
		{" gs://runs/run #2 ü", "run #2 ü", "gs://runs/run #2 ü"},
		{"gs://runs/a%20b", "a b", "gs://runs/a b"},
		{"gs://runs/50%", "50%", "gs://runs/50%25"},
		{"gs://runs/a@2", "a@2", "gs://runs/a%402"},
		{"azblob://runs/a?sig=secret", "a", "azblob://runs/a"},
		{"s3://id:secret@runs/a", "a", "s3://runs/a"},
		{"s3://id:1/secret+x@runs/a?endpoint=http://id:secret@host", "a", "s3://runs/a"},
		{"file:///tmp/a", "tmp/a", "file:///tmp/a"},
		{"file://./../a", "../a", "file://./../a"},
	} {
		u, isURL := store.ParseURL(c.location)
		require.True(t, isURL, c.location)
		assert.Equal(t, c.key, u.Key, c.location)
		assert.Equal(t, c.shown, store.Shown(c.location))
	}
	assert.Equal(t, "s3://runs/a/b%3F?region=x", store.Join("s3://runs/a/?region=x", "b?"))
	assert.Equal(t, "s3://runs?region=x", store.Dir("s3://runs/a?region=x"))
	assert.Equal(t, `Get "https://host/a": EOF`, store.WithoutSecrets(`Get "https://id:secret@host/a?sig=secret": EOF`))
}

func TestPathsThatOnlyLookLikeURLsStayOnTheDisk(t *testing.T) {
	for _, path := range []string{"", "runs/a?b", "C://runs", "12:30/a", "run:/a", "./s3://a", "s3:a", "/a/s3://b"} {
		files, resolved, err := store.Resolve(t.Context(), path)
		require.NoError(t, err, path)
		assert.Equal(t, store.Disk{}, files, path)
		assert.Equal(t, path, resolved)
	}
}

func TestAURLNeverBecomesAFolderOnTheDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	const url = "s3://id:secret@runs/a?token=secret"
	for location, advice := range map[string]string{
		url:                     `ferry/bucket", and import _ "gocloud.dev/blob/s3blob"`,
		filepath.Join(url, "b"): "url.JoinPath",
	} {
		err := store.MakeFolder(location)
		require.ErrorIs(t, err, fault.ErrArgument)
		assert.Contains(t, err.Error(), advice)
		assert.NotContains(t, err.Error(), "secret")
		require.ErrorIs(t, store.Disk{}.MakeFolder(location), fault.ErrArgument)
	}
	entries, err := store.Disk{}.List(".")
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"s3://a:b/c@d/e%20f/?g=h", "file://./../50%", "gs://a/b@c#d", "s3:/a?b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, location string) {
		u, isURL := store.ParseURL(location)
		if !isURL || strings.Contains(u.Host, "@") {
			return
		}
		shown, isURL := store.ParseURL(store.Shown(location))
		require.True(t, isURL)
		require.Equal(t, store.URL{Scheme: u.Scheme, Host: u.Host, Key: u.Key, Folder: u.Folder}, shown)
	})
}
