package bucket

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/store/remote"
)

// The other tests meet only S3's errors. These have the forms that the SDKs of Google and Azure print.
func TestTheErrorsOfOtherClouds(t *testing.T) {
	t.Setenv("AZURE_STORAGE_KEY", "hunter2+key==")
	const request = "PUT https://account.example/runs/a?sig=hunter2\n-----\n"
	unresolved := &net.DNSError{Err: "no such host"}
	refused := &url.Error{Op: "Get", URL: "https://account.example/a?sig=hunter2", Err: unresolved}
	for failure, kind := range map[error]error{
		errors.New("googleapi: Error 403: no storage.objects.list access, forbidden"): fs.ErrPermission,
		errors.New("googleapi: Error 412: conditionNotMet"):                           fs.ErrExist,
		errors.New("googleapi: Error 429: rateLimitExceeded"):                         remote.ErrUnavailable,
		errors.New("googleapi: got HTTP response code 502 with body: "):               remote.ErrUnavailable,
		errors.New(request + "RESPONSE 403: 403 the key hunter2+key== is refused"):    fs.ErrPermission,
		errors.New(request + "RESPONSE 404: 404 The specified blob does not exist."):  fs.ErrNotExist,
		errors.New(request + "RESPONSE 503: 503 The server is busy."):                 remote.ErrUnavailable,
		fmt.Errorf("blob: %w", refused):                                               remote.ErrUnavailable,
	} {
		d := &driver{secrets: secretsOf(&url.URL{})}
		err := d.explain(failure)
		assert.ErrorIs(t, err, kind, failure)
		assert.NotRegexp(t, "hunter2|\n", err.Error())
	}
}
