//go:build wasip1

package abi

import (
	"encoding/json"
	"reflect"
	"unsafe"
)

// warm has encoding/json study its types now, which takes longer than a call's own work. A plugin may first name one
// in its setup, which cannot run without a config, so they are taken from the linker's list.
func warm() {
	sections, offsets := linkedTypes()
	for index, section := range sections {
		for _, offset := range offsets[index] {
			if linked := toType(unsafe.Add(section, offset)); pointsToDocument(linked) {
				// A type that JSON cannot hold fails the call that uses it.
				_, _ = json.Marshal(reflect.Zero(linked).Interface())
			}
		}
	}
	_, _ = json.Marshal(map[string]any{"": []any{"", 0, false, []string{}}})
}

func pointsToDocument(linked reflect.Type) bool {
	if linked.Kind() != reflect.Pointer || linked.Elem().Kind() != reflect.Struct {
		return false
	}
	for _, field := range reflect.VisibleFields(linked.Elem()) {
		if field.Tag.Get("json") != "" {
			return true
		}
	}
	return false
}

//go:linkname linkedTypes reflect.typelinks
func linkedTypes() (sections []unsafe.Pointer, offsets [][]int32)

//go:linkname toType reflect.toType
func toType(description unsafe.Pointer) reflect.Type
