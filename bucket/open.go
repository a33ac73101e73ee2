package bucket

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/store/remote"
)

const (
	patienceOption   = "retry_for"
	validationOption = "response_checksum_validation"
	defaultPatience  = 5 * time.Minute
)

func init() { store.OpenRemote = open }

func misuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", fault.ErrArgument, fmt.Sprintf(format, args...))
}

func open(ctx context.Context, u store.URL) (store.Remote, error) {
	if !blob.DefaultURLMux().ValidBucketScheme(u.Scheme) {
		return nil, misuse("the program has no driver for this URL; it needs %s", store.DriverImport(u.Scheme))
	}
	if u.User != "" {
		return nil, misuse("the URL has a name or a key before its host, which drivers ignore; " +
			"give credentials in the cloud's usual places, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	options, err := url.ParseQuery(u.Query)
	if err != nil {
		return nil, misuse("the URL's options are not of the form ?name=value&name=value")
	}
	patience, err := takePatience(options)
	if err != nil {
		return nil, err
	}
	if u.Scheme == "s3" && !options.Has(validationOption) {
		// A range comes with no checksum, of which the SDK would print a line for each.
		options.Set(validationOption, "when_required")
	}
	var objects remote.Objects
	if u.Scheme == "file" {
		objects, err = openFolders(u, options)
	} else {
		objects, err = openDriver(&url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: options.Encode()})
	}
	if err != nil {
		return nil, err
	}
	return remote.New(ctx, objects, u, patience), nil
}

// takePatience takes ferry's own option out of the driver's.
func takePatience(options url.Values) (time.Duration, error) {
	if !options.Has(patienceOption) {
		return defaultPatience, nil
	}
	patience, err := time.ParseDuration(options.Get(patienceOption))
	if err != nil || patience < 0 {
		return 0, misuse("the URL's %s must be a time such as 90s or 30m", patienceOption)
	}
	options.Del(patienceOption)
	return patience, nil
}

// drivers has the buckets that are open, so that their connections and tokens are used again, and so that a mem://
// URL means the same bucket each time. A program has few, and they are never closed.
var drivers = struct {
	sync.Mutex
	open map[driverKey]*driver
}{open: map[driverKey]*driver{}}

type driverKey struct {
	url string
	// environment is a digest of the variables that a driver reads when it is opened.
	environment [sha256.Size]byte
}

func keyOf(u *url.URL) driverKey {
	if u.Scheme == "mem" {
		return driverKey{url: u.String()}
	}
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		prefix, _, _ := strings.Cut(variable, "_")
		return !slices.Contains([]string{"AWS", "AZURE", "GOOGLE"}, prefix)
	})
	slices.Sort(variables)
	return driverKey{url: u.String(), environment: sha256.Sum256([]byte(strings.Join(variables, "\x00")))}
}

func openDriver(u *url.URL) (*driver, error) {
	key := keyOf(u)
	drivers.Lock()
	defer drivers.Unlock()
	if d := drivers.open[key]; d != nil {
		return d, nil
	}
	secrets := secretsOf(u)
	// A driver may keep the context, to renew its tokens.
	bucket, err := blob.DefaultURLMux().OpenBucketURL(context.Background(), u)
	if err != nil {
		return nil, misuse("%s", secrets.hide(err.Error()))
	}
	drivers.open[key] = &driver{bucket: bucket, scheme: u.Scheme, key: key, secrets: secrets}
	return drivers.open[key], nil
}

// retire has the next use of the URL open it again, and so read the credentials again.
func (d *driver) retire() {
	drivers.Lock()
	defer drivers.Unlock()
	if drivers.open[d.key] == d {
		delete(drivers.open, d.key)
	}
}
