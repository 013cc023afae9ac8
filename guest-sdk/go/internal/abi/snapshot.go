//go:build wasip1

package abi

import (
	"runtime"
	"runtime/debug"
	"syscall"
	"unsafe"
)

// `windlass build` runs the init functions and then prepareSnapshot, and every call starts from the memory that is left.

var (
	isSnapshot bool
	gcPercent  int
)

// Clocks that only `windlass build` has. Asking for the second tells it that the packages that use the SDK come next.
const (
	snapshotClock = 100 + iota
	ownInitClock
)

//go:wasmimport wasi_snapshot_preview1 clock_res_get
func clockResolution(clock uint32, result unsafe.Pointer) (errno uint32)

// BeginOwnInit lets the build see whether the plugin's own init functions read the time.
func BeginOwnInit() {
	if clockResolution(snapshotClock, resultArea()) == 0 {
		// The collector reads it too.
		gcPercent = debug.SetGCPercent(-1)
		clockResolution(ownInitClock, resultArea())
	}
}

//go:wasmexport windlass-prepare-snapshot
func prepareSnapshot() {
	// Another release of Go may lay out its generator differently. Then there is no snapshot.
	draw := func(seed byte) uint64 {
		reseed([32]byte{seed})
		return runtimeRand()
	}
	if first, other, again := draw(1), draw(2), draw(1); first != again || first == other {
		panic("the runtime cannot be seeded again")
	}
	debug.SetGCPercent(gcPercent)
	warm()
	// So that a small call never has to.
	runtime.GC()
	isSnapshot = true
}

// resume comes first in every call.
func resume() {
	if !isSnapshot {
		return
	}
	isSnapshot = false
	var seed [32]byte
	if err := syscall.RandomGet(seed[:]); err != nil {
		panic(err)
	}
	reseed(seed)
	// The WASI adapter has now allocated its stack and state.
	arena.kept = arena.used
}

// reseed renews the source of math/rand, of map seeds and of the order of maps.
func reseed(seed [32]byte) {
	initGenerator(unsafe.Pointer(&globalRand.state), seed)
	seedThread(unsafe.Pointer(&onlyThread))
}

//go:linkname globalRand runtime.globalRand
var globalRand struct {
	_     uintptr
	_     [32]byte
	state uint64
}

//go:linkname onlyThread runtime.m0
var onlyThread uint64

//go:linkname initGenerator internal/chacha8rand.(*State).Init
func initGenerator(state unsafe.Pointer, seed [32]byte)

//go:linkname seedThread runtime.mrandinit
func seedThread(thread unsafe.Pointer)

//go:linkname runtimeRand runtime.rand
func runtimeRand() uint64
