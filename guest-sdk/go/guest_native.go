//go:build !wasip1

package windlass

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing/fstest"

	"windlass.dev/windlass/internal/wire"
)

const native = true

// Outside WebAssembly there is no host, and tests call the plugin through a Fake.
func export(Source) {}

var noDiscovery = &wire.Problem{Reason: "NotGranted", Message: "a webhook cannot use discovery"}

func serverVersion(ctx *Context) (string, *wire.Problem) {
	if ctx.host.(fakeHost).inWebhook {
		return "", noDiscovery
	}
	version := cmp.Or(ctx.host.(fakeHost).Fake.Version, Version{Major: 1, Minor: 34})
	version.GitVersion = cmp.Or(version.GitVersion, fmt.Sprintf("v%d.%d.0", version.Major, version.Minor))
	return encode(version), nil
}

func servedKinds(ctx *Context, apiVersion string) (texts []string, _ *wire.Problem) {
	if ctx.host.(fakeHost).inWebhook {
		return nil, noDiscovery
	}
	for _, kind := range ctx.host.(fakeHost).Fake.Kinds {
		if apiVersion == "" || kind.APIVersion == apiVersion {
			texts = append(texts, encode(kind))
		}
	}
	return texts, nil
}

func renew(request renewal) (string, *wire.Problem) {
	if request.Days < 7 || request.Days > 36500 {
		return "", &wire.Problem{Reason: "CertificateInvalid", Message: "days must be from 7 to 36500"}
	}
	if len(request.Current) > 0 {
		return encode(request.Current), nil
	}
	data := secretData{}
	for _, key := range []string{"tls.crt", "tls.key", "ca.crt"} {
		data[key] = base64.StdEncoding.EncodeToString([]byte("placeholder " + key))
	}
	return encode(data), nil
}

// Packed files are read with no Context, so a Fake that has its own runs alone.
var (
	packedLock  sync.RWMutex
	packedFiles = os.DirFS("packed")
)

func usePacked(files map[string]string) (restore func()) {
	if files == nil {
		packedLock.RLock()
		return packedLock.RUnlock
	}
	packedLock.Lock()
	folder, own := packedFiles, fstest.MapFS{}
	for path, contents := range files {
		own[path] = &fstest.MapFile{Data: []byte(contents)}
	}
	packedFiles = own
	return func() {
		packedFiles = folder
		packedLock.Unlock()
	}
}

func packedPaths() []string {
	paths := []string{}
	// A project need not have the folder.
	_ = fs.WalkDir(packedFiles, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	slices.Sort(paths)
	return paths
}

func readPacked(path string) ([]byte, bool) {
	contents, err := fs.ReadFile(packedFiles, path)
	return contents, err == nil
}

func randomize(bytes []byte) error {
	_, err := rand.Read(bytes)
	return err
}
