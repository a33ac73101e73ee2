package fields

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A module's path need not have a dot, and may be the name of one of the standard library's folders, such as text or
// image. So the standard library is known by its packages' whole paths.
var standardPackages = strings.Fields(`
	archive/tar archive/zip bufio bytes cmp compress/bzip2 compress/flate compress/gzip compress/lzw compress/zlib
	container/heap container/list container/ring context crypto crypto/aes crypto/cipher crypto/des crypto/dsa
	crypto/ecdh crypto/ecdsa crypto/ed25519 crypto/elliptic crypto/fips140 crypto/hkdf crypto/hmac crypto/hpke
	crypto/md5 crypto/mlkem crypto/mlkem/mlkemtest crypto/pbkdf2 crypto/rand crypto/rc4 crypto/rsa crypto/sha1
	crypto/sha256 crypto/sha3 crypto/sha512 crypto/subtle crypto/tls crypto/tls/internal/fips140tls crypto/x509
	crypto/x509/pkix database/sql database/sql/driver debug/buildinfo debug/dwarf debug/elf debug/gosym debug/macho
	debug/pe debug/plan9obj embed embed/internal/embedtest encoding encoding/ascii85 encoding/asn1 encoding/base32
	encoding/base64 encoding/binary encoding/csv encoding/gob encoding/hex encoding/json encoding/pem encoding/xml
	errors expvar flag fmt go/ast go/build go/build/constraint go/constant go/doc go/doc/comment go/format
	go/importer go/internal/gccgoimporter go/internal/gcimporter go/internal/scannerhooks go/internal/srcimporter
	go/parser go/printer go/scanner go/token go/types go/version hash hash/adler32 hash/crc32 hash/crc64 hash/fnv
	hash/maphash html html/template image image/color image/color/palette image/draw image/gif
	image/internal/imageutil image/jpeg image/png index/suffixarray io io/fs io/ioutil iter log log/internal
	log/slog log/slog/internal log/slog/internal/benchmarks log/slog/internal/buffer log/syslog maps math math/big
	math/big/internal/asmgen math/bits math/cmplx math/rand math/rand/v2 mime mime/multipart mime/quotedprintable
	net net/http net/http/cgi net/http/cookiejar net/http/fcgi net/http/httptest net/http/httptrace
	net/http/httputil net/http/internal net/http/internal/ascii net/http/internal/httpcommon
	net/http/internal/testcert net/http/pprof net/internal/cgotest net/internal/socktest net/mail net/netip net/rpc
	net/rpc/jsonrpc net/smtp net/textproto net/url os os/exec os/exec/internal/fdtest os/signal os/user path
	path/filepath plugin reflect reflect/internal/example1 reflect/internal/example2 regexp regexp/syntax runtime
	runtime/cgo runtime/coverage runtime/debug runtime/metrics runtime/pprof runtime/race
	runtime/race/internal/amd64v1 runtime/trace slices sort strconv strings structs sync sync/atomic syscall
	testing testing/cryptotest testing/fstest testing/internal/testdeps testing/iotest testing/quick
	testing/slogtest testing/synctest text/scanner text/tabwriter text/template text/template/parse time
	time/tzdata unicode unicode/utf16 unicode/utf8 unique unsafe weak`)

// These folders of the standard library change with each release of Go, and no module is named after them.
var standardFolders = []string{"internal/", "vendor/", "crypto/internal/"}

var standardByPath = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for _, path := range standardPackages {
		set[path] = true
	}
	return set
})

// Standard reports whether t is declared in the standard library.
func Standard(t reflect.Type) bool { return isStandard(t.PkgPath()) }

func isStandard(path string) bool {
	inFolder := func(folder string) bool { return strings.HasPrefix(path, folder) }
	return standardByPath()[path] || slices.ContainsFunc(standardFolders, inFolder)
}

// Hides reports whether t is a type of the standard library that can hold state
// where reflection does not find it.
func Hides(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	switch t.PkgPath() {
	case "container/list", "container/ring", "math/rand", "math/rand/v2", "weak":
		return true
	case "sync":
		return name == "Map"
	case "sync/atomic":
		return name == "Pointer" || name == "Value"
	case "reflect":
		return name == "Value"
	}
	return false
}

// IsLock reports whether t only coordinates goroutines, and has no state to keep.
func IsLock(t reflect.Type) bool { return t.PkgPath() == "sync" && t.Name() != "Map" }
