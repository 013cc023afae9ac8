//go:build wasip1

// Package abi speaks the component model's canonical ABI for windlass:plugin. A released
// contract never changes, and every value in this one is a run of 32-bit words.
package abi

import "unsafe"

// The host allocates in the guest while the Go runtime is still starting, and at moments when the
// guest may not call out. The collector does call out, to read the clock, so these allocations come
// from an arena that it does not manage.
var arena struct {
	chunk            unsafe.Pointer
	kept, used, size uintptr
}

const pageSize = 64 << 10

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// What was allocated during start-up is the WASI adapter's stack and state.
func init() { arena.kept = arena.used }

//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old unsafe.Pointer, oldSize, align, size uintptr) unsafe.Pointer {
	start := (arena.used + align - 1) &^ (align - 1)
	if start+size >= arena.size {
		// Growing by half keeps both the number of chunks and the unused tail small.
		arena.size = max(size, arena.size+arena.size/2)&^(pageSize-1) + pageSize
		arena.chunk, arena.kept, start = sbrk(arena.size), 0, 0
	}
	arena.used = start + size
	block := unsafe.Add(arena.chunk, start)
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(block), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return block
}

// release frees what the host allocated, once it has been copied to Go's heap.
func release() { arena.used = arena.kept }

// result receives what an import returns. It is not on a stack, which may move during the call.
var result struct {
	_     [0]uint64
	words [16]uint32
}

func resultArea() unsafe.Pointer { return unsafe.Pointer(&result) }

func pointer(address uint32) unsafe.Pointer { return unsafe.Add(nil, address) }

// liftString copies the string or list<u8> whose address and length start words.
func liftString(words []uint32) string {
	return string(unsafe.Slice((*byte)(pointer(words[0])), words[1]))
}

// liftStrings copies a list whose items each hold perItem strings.
func liftStrings(words []uint32, perItem uint32) []string {
	texts := make([]string, words[1]*perItem)
	items := unsafe.Slice((*uint32)(pointer(words[0])), 2*len(texts))
	for i := range texts {
		texts[i] = liftString(items[2*i:])
	}
	return texts
}

// lowered keeps memory on the heap and alive until the host has read it.
var lowered []unsafe.Pointer

func pin(memory unsafe.Pointer) uint32 {
	lowered = append(lowered, memory)
	return uint32(uintptr(memory))
}

// record is a value being laid out for the host.
type record []uint32

func (r record) word(value uint32) record { return append(r, value) }

func (r record) flag(value bool) record {
	if value {
		return r.word(1)
	}
	return r.word(0)
}

func (r record) text(value string) record {
	return append(r, pin(unsafe.Pointer(unsafe.StringData(value))), uint32(len(value)))
}

// optionalText lowers an option<string>, with none for the empty string.
func (r record) optionalText(value string) record { return r.flag(value != "").text(value) }

func (r record) address() uint32 { return pin(unsafe.Pointer(unsafe.SliceData(r))) }

func list[T any](r record, items []T, lower func(record, T) record) record {
	var body record
	for _, item := range items {
		body = lower(body, item)
	}
	return append(r, body.address(), uint32(len(items)))
}
