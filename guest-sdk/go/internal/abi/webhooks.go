//go:build wasip1

package abi

import "windlass.dev/windlass/internal/wire"

//go:wasmexport windlass:plugin/webhooks@1.1.0#validate
func validate(at, length uint32) uint32 { return webhook(wire.Validate, at, length) }

//go:wasmexport windlass:plugin/webhooks@1.1.0#default
func setDefaults(at, length uint32) uint32 { return webhook(wire.Default, at, length) }

//go:wasmexport windlass:plugin/webhooks@1.1.0#convert
func convert(at, length uint32) uint32 { return webhook(wire.Convert, at, length) }

func webhook(export wire.Webhook, requestAt, requestLength uint32) uint32 {
	resume()
	request := liftString([]uint32{requestAt, requestLength})
	release()
	return lowerDocument(Guest.Webhook(export, request, host{}))
}
